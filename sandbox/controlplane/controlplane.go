// Package controlplane runs a real etcd, kube-apiserver, kube-scheduler and kube-controller-manager on loopback.
package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"joiner.dev/joiner/sandbox/process"
	"joiner.dev/joiner/sandbox/programs"
)

// DefaultServiceCIDR is the range that EKS usually gives to Services.
const DefaultServiceCIDR = "10.100.0.0/16"

const (
	startTimeout  = 5 * time.Minute
	startAttempts = 3
)

const (
	etcdPort = iota
	etcdPeerPort
	apiServerPort
	portCount
)

// Options describe a control plane.
type Options struct {
	Programs programs.Kubernetes
	Group    *process.Group
	// Dir receives keys, data and, under logs/, each program's output.
	Dir string
	// Name is the cluster's name in kubeconfig files. Default: sandbox.
	Name string
	// ServiceCIDR defaults to DefaultServiceCIDR.
	ServiceCIDR string
	// Issuer is named in service-account tokens.
	Issuer string
	// TokenWebhook is the URL that is sent a TokenReview for each bearer token that the API server does not know.
	TokenWebhook string
	// Scoring is the strategy of kube-scheduler's NodeResourcesFit plugin. Default: LeastAllocated.
	Scoring string
	// ScoringWeights are that plugin's, by resource. Default: 1 each for cpu and memory.
	ScoringWeights map[string]int32
	// Audit records requests for Requests.
	Audit bool
	// APIServerOnly leaves out the scheduler and the controller manager.
	APIServerOnly bool
}

// ControlPlane is a running cluster with no nodes.
type ControlPlane struct {
	*gateway

	// Version is the API server's release, such as 1.34.3.
	Version string
	// Endpoint and CAPEM are how the cluster's users reach it.
	Endpoint string
	CAPEM    []byte
	// Kubeconfig is the path of an administrator's kubeconfig for Endpoint.
	Kubeconfig string
	// Config and Client are an administrator's. They go round Endpoint, so they can watch a fault from outside it.
	Config *rest.Config
	Client kubernetes.Interface
	// SystemConfig is for simulated parts of the cluster, whose requests are not audited.
	SystemConfig *rest.Config

	options Options
	ports   []process.Port

	mu       sync.Mutex
	programs map[string]*process.Process
}

// Start returns once the API server is ready and, unless it runs alone, pods can be created.
func Start(ctx context.Context, options Options) (_ *ControlPlane, err error) {
	options.Name = cmp.Or(options.Name, "sandbox")
	options.ServiceCIDR = cmp.Or(options.ServiceCIDR, DefaultServiceCIDR)
	options.Issuer = cmp.Or(options.Issuer, "https://kubernetes.default.svc")
	options.Scoring = cmp.Or(options.Scoring, "LeastAllocated")
	c := &ControlPlane{Version: options.Programs.Version, options: options, programs: map[string]*process.Process{}}
	defer func() {
		if err != nil {
			c.Stop()
		}
	}()
	if c.ports, err = process.ReservePorts(portCount); err != nil {
		return nil, err
	}
	if c.gateway, err = startGateway(c.ports[apiServerPort].Address()); err != nil {
		return nil, err
	}
	c.Endpoint = "https://" + c.listener.Addr().String()
	if err := c.writeFiles(); err != nil {
		return nil, fmt.Errorf("writing the control plane's files: %w", err)
	}
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return nil, err
	}
	if err := c.launch("etcd", c.etcdFlags()); err != nil {
		return nil, err
	}
	if err := c.startAPIServer(ctx); err != nil {
		return nil, err
	}
	if options.APIServerOnly {
		return c, nil
	}
	if err := c.launch("kube-scheduler", c.schedulerFlags()); err != nil {
		return nil, err
	}
	// Admission refuses pods until the controller manager has made their service account.
	return c, c.startProgram(ctx, "kube-controller-manager", c.controllerManagerFlags(), "/api/v1/namespaces/default/serviceaccounts/default")
}

// RestartAPIServer kills the API server, and returns when its successor is ready.
func (c *ControlPlane) RestartAPIServer(ctx context.Context) error {
	return c.startAPIServer(ctx)
}

// Stop kills the programs. It leaves Options.Dir to its owner.
func (c *ControlPlane) Stop() {
	if c.gateway != nil {
		c.close()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, program := range c.programs {
		program.Kill()
	}
	process.ReleasePorts(c.ports)
}

// Err names a program that has ended, if one has.
func (c *ControlPlane) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, program := range c.programs {
		select {
		case <-program.Done():
			return fmt.Errorf("%s ended with status %d; its last output was:\n%s", name, program.ExitCode(), program.Tail(2048))
		default:
		}
	}
	return nil
}

func (c *ControlPlane) startAPIServer(ctx context.Context) error {
	return c.startProgram(ctx, "kube-apiserver", c.apiServerFlags(),
		"/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/kube-node-lease")
}

// startProgram launches a program and awaits the paths. It tries again if the program exits, as the API server and
// the controller manager do when a busy machine keeps their start-up checks waiting.
func (c *ControlPlane) startProgram(ctx context.Context, name string, flags []string, paths ...string) error {
	for attempt := 1; ; attempt++ {
		if err := c.launch(name, flags); err != nil {
			return err
		}
		err := c.await(ctx, paths...)
		if err == nil || c.Err() == nil || attempt == startAttempts {
			return err
		}
	}
}

// launch starts a program, in place of any earlier run of it.
func (c *ControlPlane) launch(name string, flags []string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier := c.programs[name]; earlier != nil {
		earlier.Kill()
	}
	cmd := exec.Command(c.options.Programs.Program(name), flags...)
	// Collecting garbage less often trades memory for CPU, which several sandboxes run short of first.
	cmd.Env = []string{"GOGC=300", "GOMEMLIMIT=3GiB", "HOME=" + c.options.Dir}
	program, err := c.options.Group.Start(cmd, c.logPath(name))
	if err != nil {
		return fmt.Errorf("starting %s: %w; if it is damaged, delete %s to have it installed again", name, err, filepath.Dir(c.options.Programs.Bin))
	}
	c.programs[name] = program
	return nil
}

// await waits until the API server answers each path.
func (c *ControlPlane) await(ctx context.Context, paths ...string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for _, path := range paths {
		var answer error
		ended := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			answer = c.Client.Discovery().RESTClient().Get().AbsPath(path).MaxRetries(0).Timeout(30 * time.Second).Do(ctx).Error()
			return answer == nil || c.Err() != nil, nil
		})
		if answer != nil {
			return cmp.Or(c.Err(), fmt.Errorf("waiting for %s: %w (last answer: %w)", path, ended, answer))
		}
	}
	return nil
}

func (c *ControlPlane) path(name string) string { return filepath.Join(c.options.Dir, name) }

// LogDir holds one file for each program.
func (c *ControlPlane) LogDir() string { return c.path("logs") }

func (c *ControlPlane) logPath(name string) string { return filepath.Join(c.LogDir(), name+".log") }

func (c *ControlPlane) write(name string, content []byte) error {
	return os.WriteFile(c.path(name), content, 0o600)
}
