package main

import (
	"context"
	"fmt"
	"os"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/test/bench/internal/rig"
)

// joiner is the controller as the module installs it. Its usage leaves out the standby, as Karpenter runs without one.
type joiner struct {
	sandbox   *sandbox.Sandbox
	replicas  int
	processes rig.Processes
}

func (o options) installJoiner(ctx context.Context, s *sandbox.Sandbox) (controller, error) {
	if err := rig.Install(ctx, s, o.settings); err != nil {
		return nil, err
	}
	return &joiner{s, len(s.Controllers.Processes()), rig.Processes{}}, nil
}

func (j *joiner) usage() (rig.Usage, error) {
	j.processes.Measure(j.sandbox)
	active, _ := j.processes.Split()
	return active, nil
}

func (j *joiner) logs() string { return j.sandbox.Controllers.Logs() }

func (j *joiner) stop() {
	if len(j.processes) > j.replicas {
		fmt.Fprintln(os.Stderr, "Warning: a controller restarted, as it does when it loses its lease on busy cores. Discard this run.")
	}
}
