package process

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Process is a child of a Group.
type Process struct {
	cmd       *exec.Cmd
	log       string
	logOffset int64
	done      chan struct{}
}

// Start runs cmd in the group, and appends its output to the file at log.
func (g *Group) Start(cmd *exec.Cmd, log string) (*Process, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, errors.New("the sandbox has stopped")
	}
	output, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	offset, err := output.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = output, output, []*os.File{g.sweeper.pipe}
	g.leash.Attach(cmd)

	if err := cmd.Start(); err != nil {
		return nil, err
	}
	child := &Process{cmd: cmd, log: log, logOffset: offset, done: make(chan struct{})}
	g.children[child] = struct{}{}
	go func() {
		_ = cmd.Wait() // ExitCode reports it.
		close(child.done)
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.children, child)
	}()
	return child, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// ExitCode waits for the process to end, and returns its status.
func (p *Process) ExitCode() int {
	<-p.done
	return ExitCode(p.cmd.ProcessState)
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.done
}

// Stop sends SIGTERM, then SIGKILL after grace, and waits.
func (p *Process) Stop(grace time.Duration) {
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(grace):
		p.Kill()
	}
}

// Tail returns the last bytes that this process wrote, at most limit of them.
func (p *Process) Tail(limit int64) string {
	log, err := os.Open(p.log)
	if err != nil {
		return err.Error()
	}
	defer log.Close()
	size, _ := log.Seek(0, io.SeekEnd)
	from := max(p.logOffset, size-limit)
	tail, _ := io.ReadAll(io.NewSectionReader(log, from, size-from))
	return strings.ToValidUTF8(string(tail), "")
}

// ExitCode returns a status as shells and kubelets report it: 128 plus the signal, if one ended the process.
func ExitCode(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
