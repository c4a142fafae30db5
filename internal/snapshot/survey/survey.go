// Package survey reads a live cluster once, with list and get calls only, into what the engine decides on. It needs no
// AWS credentials, and works whether Joiner, Karpenter or neither runs the cluster.
package survey

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/v1alpha1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/overlay"
	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/internal/settings"
	"joiner.dev/joiner/internal/snapshot"
)

// Survey is a cluster at one moment. To ask "what if", copy it, replace a list, and take another Snapshot.
type Survey struct {
	snapshot.Objects
	Overlays []*v1alpha1.NodeOverlay
	// Buffered are the imaginary pods of the CapacityBuffers.
	Buffered []*corev1.Pod
	// Settings are those of the cluster's controller, or the defaults. They are never nil.
	Settings *settings.Settings
	// Scoring is kube-scheduler's. Read takes it from what the controller has stored on the pools.
	Scoring model.Scoring
	// Market is what the controller has Published, or what LookUpPrices found, or nil.
	Market    *instancetype.Market
	Published bool
	// Given has the user's own catalog, price table and terms, which come first. It is not saved.
	Given instancetype.Market
	Now   time.Time
	// Gaps are sentences about what could not be read.
	Gaps []string
	// Runner is what acts on the cluster.
	Runner Runner
	// Release is that of Joiner's controller, or empty. It is not saved.
	Release string
	// Events are the autoscaler's. Only ReadEvents and Load fill them.
	Events []*corev1.Event
	// Usage is what pods use, under "namespace/name". Only ReadUsage and Load fill it.
	Usage map[string]corev1.ResourceList

	// environ holds the variables behind Settings.
	environ []string
}

// Runner says which autoscaler acts on a cluster. It is empty when none was found.
type Runner string

// The runners. Nothing acts on a cluster whose Joiner is paused: in observe mode, or with no ready pod.
const (
	RunnerJoiner    Runner = "Joiner"
	RunnerKarpenter Runner = "Karpenter"
	RunnerPaused    Runner = "Paused"
)

// Snapshot is what the controller would decide on, less what only its memory knows: nominations and shortages of capacity.
func (s *Survey) Snapshot() *model.Snapshot {
	byClass := map[string]model.Pool{}
	snapshot := snapshot.Build(s.Objects, func(class *awsv1.EC2NodeClass) model.Pool {
		if _, known := byClass[class.Name]; !known {
			byClass[class.Name] = s.Machines(class)
		}
		return byClass[class.Name]
	}, s.Now)
	snapshot.Scoring = s.Scoring
	snapshot.Commit(s.market().Prices.Terms.Commitments())
	if s.Settings.Gates.NodeOverlay {
		snapshot.Pools, _ = overlay.Apply(s.Overlays, snapshot.Pools)
	}
	s.markUnknownPrices(snapshot)
	if s.Settings.Gates.CapacityBuffer {
		snapshot.Pending = append(snapshot.Pending, s.Buffered...)
	}
	return snapshot
}

// Machines is a snapshot.Machines that keeps to the zones, images and observed nodes recorded on the class.
func (s *Survey) Machines(class *awsv1.EC2NodeClass) model.Pool {
	types, err := instancetype.Offline(class, instancetype.OfflineOptions{
		Market: s.market(), VMMemoryOverhead: &s.Settings.VMMemoryOverheadPercent, ReservedENIs: s.Settings.ReservedENIs,
	})
	if err != nil {
		return model.Pool{Unusable: err.Error()}
	}
	return model.Pool{InstanceTypes: types, Choices: instancetype.OfflineChoices(), Cache: &model.Cache{}}
}
