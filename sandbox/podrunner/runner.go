// Package podrunner is the container runtime of a sandbox's system nodes. It runs each pod of Joiner's
// controller as a process of the local joiner binary, whatever image the pod names. An image of the
// simulated ECR must be there to be pulled first.
package podrunner

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"joiner.dev/joiner/sandbox/process"
)

// Options describe a Runner.
type Options struct {
	// Binary is the path of joiner.
	Binary string
	// Programs are other controllers that really run: the path of a binary for each repository of images.
	Programs map[string]string
	Group    *process.Group
	// Dir receives a folder for each pod, and LogDir a file.
	Dir, LogDir string
	// Nodes are the names of the nodes on which controllers really run.
	Nodes  []string
	Client kubernetes.Interface
	// WriteKubeconfig writes a kubeconfig for the holder of the token in tokenFile.
	WriteKubeconfig func(path, namespace, tokenFile string) error
	AWSURL, Region  string
	// RegistryPassword logs the nodes in to the registry at AWSURL.
	RegistryPassword func() string
	// HasPodIdentity says whether an association of the service account is in effect.
	HasPodIdentity func(namespace, serviceAccount string) bool
}

// Runner runs the controller's pods. It is a kubelet.Runtime.
type Runner struct {
	options Options
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	logs    *httptest.Server
	webhook *httptest.Server

	mu         sync.Mutex
	containers map[types.UID]*container
	heldDown   bool
	failedPull string
}

// Start returns a Runner with no pods.
func Start(ctx context.Context, options Options) (*Runner, error) {
	if err := os.MkdirAll(options.LogDir, 0o700); err != nil {
		return nil, err
	}
	r := &Runner{options: options, containers: map[types.UID]*container{}}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.logs = r.serveLogs()
	r.webhook = httptest.NewUnstartedServer(http.HandlerFunc(r.admit))
	// An API server that is stopped leaves handshakes unfinished.
	r.webhook.Config.ErrorLog = log.New(io.Discard, "", 0)
	r.webhook.StartTLS()
	if err := r.registerWebhook(ctx); err != nil {
		r.Stop()
		return nil, err
	}
	return r, nil
}

// Stop kills every process.
func (r *Runner) Stop() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.running.Wait()
	r.logs.CloseClientConnections()
	r.logs.Close()
	r.webhook.CloseClientConnections()
	r.webhook.Close()
}

// Runs recognises Joiner's controller by its command line, and other programs by their images.
func (r *Runner) Runs(pod *corev1.Pod) bool {
	binary, _ := r.command(pod)
	return slices.Contains(r.options.Nodes, pod.Spec.NodeName) && binary != ""
}

// command returns no binary for a pod that runs only in its status.
func (r *Runner) command(pod *corev1.Pod) (binary string, args []string) {
	spec := pod.Spec.Containers[0]
	for repository, program := range r.options.Programs {
		if strings.HasPrefix(spec.Image, repository+":") {
			return program, spec.Args
		}
	}
	if args = arguments(pod); len(args) > 0 {
		return r.options.Binary, args
	}
	return "", nil
}

// arguments returns what the pod passes to `joiner`, or nil if that does not begin with "run".
func arguments(pod *corev1.Pod) []string {
	spec := pod.Spec.Containers[0]
	words := spec.Args
	if len(spec.Command) > 0 {
		if path.Base(spec.Command[0]) != "joiner" {
			return nil
		}
		words = slices.Concat(spec.Command[1:], spec.Args)
	}
	if len(words) == 0 || words[0] != "run" {
		return nil
	}
	return words
}

// Sync implements kubelet.Runtime.
func (r *Runner) Sync(pod *corev1.Pod, changed func()) (status corev1.ContainerStatus, stopped bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.containers[pod.UID]
	if c == nil {
		if pod.DeletionTimestamp != nil || r.ctx.Err() != nil {
			return status, true
		}
		c = newContainer(r, pod, changed)
		r.containers[pod.UID] = c
		r.running.Go(c.supervise)
	}
	if pod.DeletionTimestamp != nil {
		c.terminate(pod.DeletionGracePeriodSeconds)
	}
	return *c.status.DeepCopy(), c.stopped
}

// Remove implements kubelet.Runtime.
func (r *Runner) Remove(uid types.UID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.containers[uid]; c != nil {
		c.abort()
		delete(r.containers, uid)
	}
}

// HoldDown kills every controller and lets none start, until it is called with false.
func (r *Runner) HoldDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.heldDown = down
	for _, c := range r.containers {
		if down && c.process != nil {
			c.process.Kill()
		}
	}
}

// FailPulls keeps pods whose image contains the text from starting. An empty text ends the fault.
func (r *Runner) FailPulls(imageSubstring string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failedPull = imageSubstring
}

// Kill sends SIGKILL to a pod's process and waits for it to end. The container then restarts.
func (r *Runner) Kill(pod string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.containers {
		if c.pod.Name == pod && c.alive() {
			c.process.Kill()
			return nil
		}
	}
	return notRunning(pod)
}

func notRunning(pod string) error {
	return fmt.Errorf("no controller is running in a pod called %q", pod)
}
