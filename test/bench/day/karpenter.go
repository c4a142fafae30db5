package main

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/process"
	"joiner.dev/joiner/test/bench/internal/rig"
)

// karpenter is Karpenter's AWS controller, as a child process that cannot outlive this one.
type karpenter struct {
	group     *process.Group
	process   *process.Process
	ports     []process.Port
	processes rig.Processes
}

func (o options) installKarpenter(ctx context.Context, s *sandbox.Sandbox) (controller, error) {
	resource := map[string]any{"this": map[string]string{"cluster_name": s.Name}}
	err := rig.Apply(ctx, s, map[string]any{
		"terraform": map[string]any{"required_providers": map[string]any{"joiner": map[string]string{"source": "terraform.local/joiner/joiner"}}},
		"resource":  map[string]any{"joiner_crds": resource, "joiner_node_role": resource},
	})
	if err != nil {
		return nil, err
	}
	return startKarpenter(ctx, o.karpenter, s.Name, s.Variables())
}

// startKarpenter returns when the controller is ready. Karpenter reads every setting from its environment too,
// so it gets the variables and inherits none.
func startKarpenter(ctx context.Context, path, cluster string, variables map[string]string) (_ controller, err error) {
	dir, group, err := process.NewScratchGroup()
	if err != nil {
		return nil, err
	}
	k := &karpenter{group: group, processes: rig.Processes{}}
	defer func() {
		if err != nil {
			k.stop()
		}
	}()
	// No setting turns either listener off or chooses its address: port 0 is any port, and a negative one is an error.
	if k.ports, err = process.ReservePorts(2); err != nil {
		return nil, err
	}
	metrics, health := k.ports[0], k.ports[1]
	cmd := exec.CommandContext(ctx, path)
	cmd.Env = []string{"CLUSTER_NAME=" + cluster, "DISABLE_LEADER_ELECTION=true", "METRICS_PORT=" + metrics.String(), "HEALTH_PROBE_PORT=" + health.String()}
	for name, value := range variables {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	if k.process, err = group.Start(cmd, filepath.Join(dir, "karpenter.log")); err != nil {
		return nil, err
	}
	err = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		return answers(ctx, "http://"+health.Address()+"/readyz"), k.exited()
	})
	if wait.Interrupted(err) {
		return nil, fmt.Errorf("the controller did not become ready: %w; its log ends:\n%s", err, k.process.Tail(2000))
	}
	if err != nil {
		return nil, err
	}
	return k, nil
}

func answers(ctx context.Context, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (k *karpenter) exited() error {
	select {
	case <-k.process.Done():
		return fmt.Errorf("the controller exited with status %d; its log ends:\n%s", k.process.ExitCode(), k.process.Tail(2000))
	default:
		return nil
	}
}

func (k *karpenter) usage() (rig.Usage, error) {
	k.processes.Read(k.process.PID())
	return k.processes[k.process.PID()], k.exited()
}

func (k *karpenter) logs() string { return k.process.Tail(math.MaxInt64) }

func (k *karpenter) stop() {
	k.group.Close()
	process.ReleasePorts(k.ports)
}
