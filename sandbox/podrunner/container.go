package podrunner

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/sandbox/process"
)

// A kubelet backs off from ten seconds to five minutes. Nobody wants to wait that long for a sandbox.
const (
	firstBackOff = time.Second
	lastBackOff  = 10 * time.Second
	// terminationMessageBytes is how much of the log a kubelet falls back to.
	terminationMessageBytes = 2048
)

// container is the first container of one pod, through all its restarts.
type container struct {
	runner  *Runner
	pod     *corev1.Pod
	spec    corev1.Container
	changed func()
	dir     string
	// pulled belongs to supervise.
	pulled bool
	// Ending ctx kills the process. Ending wanted asks it to stop.
	ctx, wanted    context.Context
	abort, dismiss context.CancelFunc

	// The rest is guarded by Runner.mu.
	status  corev1.ContainerStatus
	process *process.Process
	ports   portMap
	grace   time.Duration
	stopped bool
}

func newContainer(r *Runner, pod *corev1.Pod, changed func()) *container {
	c := &container{runner: r, pod: pod, spec: pod.Spec.Containers[0], changed: changed, dir: filepath.Join(r.options.Dir, string(pod.UID))}
	c.ctx, c.abort = context.WithCancel(r.ctx)
	c.wanted, c.dismiss = context.WithCancel(c.ctx)
	c.status = corev1.ContainerStatus{Name: c.spec.Name, Image: c.spec.Image, Started: ptr.To(false)}
	c.status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
	return c
}

// terminate and alive are called with Runner.mu held.
func (c *container) terminate(graceSeconds *int64) {
	c.grace = time.Duration(ptr.Deref(graceSeconds, 0)) * time.Second
	c.dismiss()
}

func (c *container) alive() bool {
	if c.process == nil {
		return false
	}
	select {
	case <-c.process.Done():
		return false
	default:
		return true
	}
}

func (c *container) update(edit func()) {
	c.runner.mu.Lock()
	edit()
	c.runner.mu.Unlock()
	c.changed()
}

func (c *container) wait(reason, message string) {
	c.update(func() {
		c.status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
	})
}

// supervise keeps the process running until the pod is deleted.
func (c *container) supervise() {
	defer c.update(func() { c.stopped = true })
	defer os.RemoveAll(c.dir)
	for backOff := firstBackOff; c.wanted.Err() == nil; {
		pause := firstBackOff
		if started := time.Now(); c.runOnce() {
			if time.Since(started) > lastBackOff {
				backOff = firstBackOff
			}
			pause, backOff = backOff, min(2*backOff, lastBackOff)
			c.wait("CrashLoopBackOff", fmt.Sprintf("back-off %s restarting failed container=%s pod=%s_%s(%s)", pause, c.spec.Name, c.pod.Name, c.pod.Namespace, c.pod.UID))
		}
		select {
		case <-c.wanted.Done():
		case <-time.After(pause):
		}
	}
}

// runOnce returns when the process has ended, or false when it could not be started.
func (c *container) runOnce() bool {
	c.runner.mu.Lock()
	heldDown, failedPull := c.runner.heldDown, c.runner.failedPull
	c.runner.mu.Unlock()
	switch {
	case heldDown:
		c.wait("CrashLoopBackOff", "the sandbox is holding the controller down")
		return false
	case failedPull != "" && strings.Contains(c.spec.Image, failedPull):
		c.wait("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q: ErrImagePull: failed to resolve reference %[1]q: not found", c.spec.Image))
		return false
	}
	if !c.pulled {
		if err := c.runner.pull(c.wanted, c.spec.Image); err != nil {
			c.wait("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q: ErrImagePull: %v", c.spec.Image, err))
			return false
		}
		c.pulled = true
	}
	reserved, err := process.ReservePorts(len(portVariables))
	if err != nil {
		c.wait("CreateContainerError", err.Error())
		return false
	}
	defer process.ReleasePorts(reserved)
	ctx, ended := context.WithCancel(c.ctx)
	defer ended()
	env, err := c.environment(ctx)
	if err != nil {
		c.wait("CreateContainerConfigError", err.Error())
		return false
	}
	child, err := c.launch(env, remapPorts(env, reserved))
	if err != nil {
		c.wait("RunContainerError", err.Error())
		return false
	}
	go c.probeReadiness(ctx, child)
	go c.probeLiveness(ctx, child)
	select {
	case <-child.Done():
	case <-c.wanted.Done():
		context.AfterFunc(ctx, child.Kill)
		c.runner.mu.Lock()
		grace := c.grace
		c.runner.mu.Unlock()
		child.Stop(grace)
	}
	c.recordExit(child)
	return true
}

func (c *container) launch(env map[string]string, ports portMap) (*process.Process, error) {
	binary, args := c.runner.command(c.pod)
	cmd := exec.Command(binary)
	for _, argument := range args {
		cmd.Args = append(cmd.Args, expand(argument, env))
	}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Dir = c.dir

	defer c.changed()
	c.runner.mu.Lock()
	defer c.runner.mu.Unlock()
	if c.runner.heldDown {
		return nil, fmt.Errorf("the sandbox is holding pod %s down", c.pod.Name)
	}
	child, err := c.runner.options.Group.Start(cmd, c.runner.logPath(c.pod.Namespace, c.pod.Name))
	if err != nil {
		return nil, err
	}
	if c.status.LastTerminationState.Terminated != nil {
		c.status.RestartCount++
	}
	c.process, c.ports = child, ports
	c.status.Started, c.status.Ready = ptr.To(true), c.spec.ReadinessProbe == nil
	c.status.ContainerID = fmt.Sprintf("process://%d", child.PID())
	c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now().Rfc3339Copy()}}
	return child, nil
}

func (c *container) recordExit(child *process.Process) {
	exit := &corev1.ContainerStateTerminated{ExitCode: int32(child.ExitCode()), Reason: "Completed", FinishedAt: metav1.Now().Rfc3339Copy()}
	if exit.ExitCode != 0 {
		exit.Reason = "Error"
		if c.spec.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
			exit.Message = child.Tail(terminationMessageBytes)
		}
	}
	c.update(func() {
		exit.StartedAt, exit.ContainerID = c.status.State.Running.StartedAt, c.status.ContainerID
		c.status.State = corev1.ContainerState{Terminated: exit}
		c.status.LastTerminationState = c.status.State
		c.status.Started, c.status.Ready, c.process = ptr.To(false), false, nil
	})
}
