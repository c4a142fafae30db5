package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// guardian is a small shell, in a process group of its own, that waits for a pipe to close and then runs its
// last words. A pipe closes when all who could write to it have ended, however they ended.
type guardian struct {
	cmd  *exec.Cmd
	pipe *os.File
}

func startGuardian(lastWords, argument string) (*guardian, error) {
	input, pipe, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	cmd := exec.Command("/bin/sh", "-c", `trap '' HUP INT QUIT TERM; read -r _; `+lastWords, "joiner-sandbox-guardian", argument)
	cmd.Stdin, cmd.Env = input, []string{"PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the shell that cleans up after the sandbox: %w", err), pipe.Close())
	}
	return &guardian{cmd: cmd, pipe: pipe}, nil
}

// dismiss ends the guardian without its last words.
func (g *guardian) dismiss() {
	_ = g.cmd.Process.Kill()
	_ = g.cmd.Wait() // It ends by a signal.
	_ = g.pipe.Close()
}

// Tether kills a process if this program dies before calling release. A negative pid names a process group.
// A Leash, where one fits, also covers the moment between the start of the process and this call.
func Tether(pid int) (release func(), err error) {
	guardian, err := startGuardian(`kill -s KILL -- "$1"`, strconv.Itoa(pid))
	if err != nil {
		return nil, err
	}
	return guardian.dismiss, nil
}

// Leash is a process group that is killed when this program ends.
type Leash struct{ leader *guardian }

// NewLeash starts an empty group.
func NewLeash() (*Leash, error) {
	leader, err := startGuardian(`kill -s KILL 0`, "")
	if err != nil {
		return nil, err
	}
	return &Leash{leader}, nil
}

// ID returns the id of the process group.
func (l *Leash) ID() int { return l.leader.cmd.Process.Pid }

// Attach makes cmd start in the group.
func (l *Leash) Attach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: l.ID()}
}

// Close kills the group.
func (l *Leash) Close() {
	_ = syscall.Kill(-l.ID(), syscall.SIGKILL)
	l.leader.dismiss()
}
