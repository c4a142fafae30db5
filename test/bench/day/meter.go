package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/test/bench/check"
	"joiner.dev/joiner/test/bench/scenario"
)

// meter measures a day from pods and NodeClaims alone, so it treats Joiner and Karpenter alike.
type meter struct {
	now func() time.Time

	mu sync.Mutex
	// pods leaves out those of DaemonSets, and those that have finished or are being deleted.
	pods map[types.UID]*meteredPod
	// prices holds each NodeClaim from its launch until it is gone.
	prices   map[string]float64
	launched sets.Set[string]
	evicted  sets.Set[types.UID]
	outages  int
	// waits has the time from creation to readiness of each pod, in the order in which they became ready.
	waits   []time.Duration
	samples []sample
}

type meteredPod struct {
	workload              string
	created               time.Time
	ready                 bool
	milliCPU, memoryBytes int64
}

// sample is the cluster at one second after the warm-up. Its last four fields count from the start of the warm-up.
type sample struct {
	Second    int     `json:"second"`
	Cost      float64 `json:"cost"`
	Nodes     int     `json:"nodes"`
	Running   int     `json:"running"`
	Waiting   int     `json:"waiting"`
	Floor     float64 `json:"floor"`
	Evictions int     `json:"evictions"`
	Launches  int     `json:"launches"`
	Outages   int     `json:"outages"`
	Started   int     `json:"started"`
}

// summary is explained key by key in contributing/benchmarks.md.
type summary struct {
	HourlyCost        float64 `json:"hourlyCost"`
	Floor             float64 `json:"floor"`
	OverFloor         float64 `json:"overFloor"`
	Nodes             float64 `json:"nodes"`
	Evictions         int     `json:"evictions"`
	Launches          int     `json:"launches"`
	Outages           int     `json:"outages"`
	WaitingPodMinutes float64 `json:"waitingPodMinutes"`
	P99WaitSeconds    float64 `json:"p99WaitSeconds"`
}

func newMeter() *meter {
	return &meter{now: time.Now, pods: map[types.UID]*meteredPod{}, prices: map[string]float64{}, launched: sets.New[string](), evicted: sets.New[types.UID]()}
}

func (m *meter) seeClaim(claim *v1.NodeClaim, gone bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	instanceType := claim.Labels[corev1.LabelInstanceTypeStable]
	if gone {
		delete(m.prices, claim.Name)
	} else if instanceType != "" && claim.Status.ProviderID != "" {
		price, known := check.Price(instanceType)
		if !known {
			return fmt.Errorf("NodeClaim %s is a %s, which has no list price", claim.Name, instanceType)
		}
		m.prices[claim.Name] = price
		m.launched.Insert(claim.Name)
	}
	return nil
}

func (m *meter) seePod(pod *corev1.Pod, gone bool) error {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "DaemonSet" {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if holds(pod, corev1.DisruptionTarget) {
		m.evicted.Insert(pod.UID)
	}
	if gone || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		m.removePod(pod.UID)
		return nil
	}
	p := m.pods[pod.UID]
	if p == nil {
		requests := pod.Spec.Containers[0].Resources.Requests
		// The pod's own timestamp has only whole seconds.
		p = &meteredPod{workload: pod.Labels[scenario.LabelApp], created: m.now(), milliCPU: requests.Cpu().MilliValue(), memoryBytes: requests.Memory().Value()}
		m.pods[pod.UID] = p
	}
	ready := holds(pod, corev1.PodReady)
	if ready && !p.ready {
		m.waits = append(m.waits, m.now().Sub(p.created))
	}
	p.ready = ready
	return nil
}

// removePod counts an outage if the pod was the last ready one of a service.
func (m *meter) removePod(uid types.UID) {
	removed := m.pods[uid]
	delete(m.pods, uid)
	if removed == nil || !removed.ready || !strings.HasPrefix(removed.workload, scenario.ServicePrefix) {
		return
	}
	for _, other := range m.pods {
		if other.ready && other.workload == removed.workload {
			return
		}
	}
	m.outages++
}

func holds(pod *corev1.Pod, condition corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == condition && c.Status == corev1.ConditionTrue })
}

// sample records the cluster as it is now.
func (m *meter) sample(elapsed time.Duration) sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := sample{Second: int(elapsed.Seconds()), Nodes: len(m.prices), Evictions: len(m.evicted), Launches: len(m.launched), Outages: m.outages, Started: len(m.waits)}
	for _, price := range m.prices {
		s.Cost += price
	}
	var milliCPU, memoryBytes int64
	for _, pod := range m.pods {
		if pod.ready {
			s.Running++
			milliCPU += pod.milliCPU
			memoryBytes += pod.memoryBytes
		}
	}
	s.Waiting, s.Cost, s.Floor = len(m.pods)-s.Running, round(s.Cost, 3), round(check.Floor(milliCPU, memoryBytes), 3)
	m.samples = append(m.samples, s)
	return s
}

// summarize covers the time from the first sample to the last.
func (m *meter) summarize() summary {
	m.mu.Lock()
	defer m.mu.Unlock()
	mean := func(of func(sample) float64) float64 {
		sum := 0.0
		for _, s := range m.samples {
			sum += of(s)
		}
		return sum / float64(len(m.samples))
	}
	cost, floor := mean(func(s sample) float64 { return s.Cost }), mean(func(s sample) float64 { return s.Floor })
	first, last := m.samples[0], m.samples[len(m.samples)-1]
	minutes := float64(last.Second-first.Second) / 60
	result := summary{
		HourlyCost: round(cost, 2), Floor: round(floor, 2), Nodes: round(mean(func(s sample) float64 { return float64(s.Nodes) }), 1),
		Evictions: last.Evictions - first.Evictions, Launches: last.Launches - first.Launches, Outages: last.Outages - first.Outages,
		WaitingPodMinutes: round(minutes*mean(func(s sample) float64 { return float64(s.Waiting) }), 0),
	}
	if floor > 0 {
		result.OverFloor = round(cost/floor, 3)
	}
	if waits := slices.Sorted(slices.Values(m.waits[first.Started:last.Started])); len(waits) > 0 {
		result.P99WaitSeconds = round(waits[len(waits)*99/100].Seconds(), 0)
	}
	return result
}

func round(value float64, decimals int) float64 {
	scale := math.Pow10(decimals)
	return math.RoundToEven(value*scale) / scale
}
