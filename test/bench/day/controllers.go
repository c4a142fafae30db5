package main

import (
	"context"
	"fmt"
	"os"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/test/bench/internal/rig"
	"joiner.dev/joiner/test/karpenter"
)

// controller is an autoscaler that is up in a sandbox.
type controller struct {
	sandbox   *sandbox.Sandbox
	replicas  int
	processes rig.Processes
}

func runningIn(s *sandbox.Sandbox) *controller {
	return &controller{s, len(s.Controllers.Processes()), rig.Processes{}}
}

func (o options) installJoiner(ctx context.Context, s *sandbox.Sandbox) error {
	return rig.Install(ctx, s, o.settings)
}

func installKarpenter(ctx context.Context, s *sandbox.Sandbox) error {
	resource := map[string]any{"this": map[string]string{"cluster_name": s.Name}}
	err := rig.Apply(ctx, s, map[string]any{
		"terraform": map[string]any{"required_providers": map[string]any{"joiner": map[string]string{"source": "terraform.local/joiner/joiner"}}},
		"resource":  map[string]any{"joiner_crds": resource, "joiner_node_role": resource},
	})
	if err != nil {
		return err
	}
	return karpenter.Install(ctx, s)
}

// usage counts from the controller's start. It leaves out Joiner's standby, as Karpenter runs without one.
func (c *controller) usage() rig.Usage {
	c.processes.Measure(c.sandbox)
	active, _ := c.processes.Split()
	return active
}

func (c *controller) warnOfRestarts() {
	if len(c.processes) > c.replicas {
		fmt.Fprintln(os.Stderr, "Warning: a controller restarted, as it does when it loses its lease on busy cores. Discard this run.")
	}
}
