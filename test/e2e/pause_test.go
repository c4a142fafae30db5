package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/sandbox"
)

func TestStoppingDisruption(t *testing.T) {
	const noPools = "node_pools = {}\n"
	c := private(t, sandbox.Options{}, noPools+"controller = { replicas = 1 }")
	s := c.scenario(t)
	pool := s.pool("main", onLargeNodes)
	s.serve("solo", 1, oneNodeCPU, 45*time.Second)
	pods, old := s.watchAvailability(1), s.claims()
	awaitDetached := func() {
		eventually(t, "a pod to be detached", func() error {
			if s.Kubectl(t, "", "get", "pods", "-n", s.name, "-l", model.LabelDetached, "-o", "name") == "" {
				return errors.New("none is")
			}
			return nil
		})
	}
	requireUndone := func() {
		t.Helper()
		eventually(t, "the move to be undone", func() error {
			for _, node := range s.nodes() {
				if len(node.Spec.Taints) != 1 || node.Labels[v1.LabelRegistered] != "true" {
					return fmt.Errorf("node %s has the taints %v and the labels %v", node.Name, node.Spec.Taints, node.Labels)
				}
			}
			return s.kept(old...)
		})
	}
	plan := func() string { return c.Run(t, c.workspace, "terraform", "plan", "-no-color", "-detailed-exitcode") }

	s.patch(pool, relabel)
	awaitDetached()
	s.awaitRollout(pool, v1.ReasonCanary)
	if shown := plan(); !strings.Contains(shown, "0 of 1 nodes replaced") {
		t.Errorf("the plan does not show the rollout:\n%s", shown)
	}
	c.Run(t, "", "joiner", "pause", "--reason", "checkout incident")
	s.awaitReady(1)
	requireUndone()
	other := s.deploy("other", 2, oneNodeCPU, "1Gi")
	s.awaitReady(3)
	c.apply(t, noPools+"controller = { replicas = 1 }")
	if shown := plan(); !strings.Contains(shown, "by joiner pause") || !strings.Contains(shown, "checkout") {
		t.Errorf("after an apply the plan does not mention the pause:\n%s", shown)
	}

	c.apply(t, noPools+"controller = { replicas = 1 }\npause_disruption = true")
	if out, err := c.Command(t, "", "joiner", "resume").CombinedOutput(); err == nil || !strings.Contains(string(out), "pause_disruption") {
		t.Errorf("joiner resume says %q (%v) while Terraform keeps the pause", out, err)
	}
	consistently(t, 8*time.Second, "no move", func() error { return s.running(3) })
	requireUndone()

	// The controller is killed in the middle of a move, with a node still booting, and an observer takes its place.
	c.apply(t, noPools+"controller = { replicas = 1 }")
	awaitDetached()
	c.Nodes.WithholdJoins(true)
	launched := len(s.claims())
	s.scale(other, 4)
	eventually(t, "another instance", func() error {
		if claims := s.claims(); len(claims) == launched || slices.ContainsFunc(claims, func(claim v1.NodeClaim) bool { return claim.Status.ProviderID == "" }) {
			return fmt.Errorf("there are %d claims", len(claims))
		}
		return nil
	})
	c.Controllers.HoldDown(true)
	time.AfterFunc(15*time.Second, func() {
		c.Nodes.WithholdJoins(false)
		c.Controllers.HoldDown(false)
	})
	c.apply(t, noPools+`controller = { replicas = 1, mode = "observe" }`)
	requireUndone()
	if nodes, claims := len(s.nodes()), len(s.claims()); nodes != claims {
		t.Errorf("the apply ended with %d nodes for %d claims", nodes, claims)
	}
	s.awaitReady(5)
	pods.require(t, map[string]int{"solo": 1})
}
