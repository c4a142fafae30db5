package solver_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

func TestNoNodeIsBoughtForAPodWhoseVolumeIsPinned(t *testing.T) {
	for name, pin := range map[string]corev1.NodeSelectorTerm{
		"hostname": term(hostKey, "In", "node"),
		"name":     {MatchFields: term("metadata.name", "In", "node").MatchExpressions},
	} {
		t.Run(name, func(t *testing.T) {
			pool := defaultPool()
			s := snapshot(pool)
			s.Pending = one(mounting(s.Storage, "data", "a"))
			volume := s.Storage.Volumes["data"]
			volume.Spec.CSI, volume.Spec.Local = nil, &corev1.LocalVolumeSource{}
			volume.Spec.NodeAffinity.Required.NodeSelectorTerms[0] = pin
			s.Nodes = []model.Node{running("node", pool, "c.2", "a"), running("other", pool, "c.8", "a")}
			expect(t, s, model.Settings{}, "node: 1")

			stranded := func(when, says string) {
				t.Helper()
				plan := solver.Provision(s, model.Settings{})
				if len(plan.Unschedulable) != 1 || !strings.Contains(plan.Unschedulable[0].Reason.Message, says) {
					t.Errorf("with its node %s: the plan is %v, and leaves %+v", when, summary(plan), plan.Unschedulable)
				}
			}
			s.Nodes[0].Node.Spec.Unschedulable = true
			stranded("cordoned", hostKey)
			s.Nodes[0].Removing = true
			stranded("leaving", "on node node, which is gone or being removed")
			s.Nodes = nil
			stranded("gone", "on node node, which is gone or being removed")

			// The successor of a pod that has to move gets a new ephemeral volume.
			pod := s.Pending[0]
			pod.Spec.NodeName = "node"
			pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}
			for key, claim := range s.Storage.Claims {
				key.Name = pod.Name + "-data"
				s.Storage.Claims[key], volume.Spec.ClaimRef = claim, &corev1.ObjectReference{Namespace: key.Namespace, Name: key.Name}
			}
			if plan := solver.Provision(s, model.Settings{}); len(plan.NewNodes) != 1 {
				t.Errorf("with an ephemeral volume the plan is %v", summary(plan))
			}
		})
	}
}
