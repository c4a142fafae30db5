// Package process runs the sandbox's servers so that none outlives the program that started it,
// and finds ports for them.
package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
)

// Group is a process group led by a small shell, the guardian, that reads from a pipe which only this
// program can write to. However this program ends, the pipe closes and the guardian kills the group.
// Being a group of its own also keeps a terminal's Ctrl-C away from the servers.
type Group struct {
	guardian *guardian

	mu       sync.Mutex
	children map[*Process]struct{}
	closed   bool
}

// NewScratchGroup starts a group, and makes a private folder that is removed when the group ends.
func NewScratchGroup() (dir string, group *Group, err error) {
	if dir, err = os.MkdirTemp("", "joiner-sandbox-"); err != nil {
		return "", nil, err
	}
	// The second attempt catches a file that a server wrote during the first.
	guardian, err := startGuardian(`rm -rf -- "$1" || rm -rf -- "$1"; kill -s KILL 0`, dir)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	return dir, &Group{guardian: guardian, children: map[*Process]struct{}{}}, nil
}

// Close kills every process of the group, and waits for them.
func (g *Group) Close() {
	g.mu.Lock()
	children, closed := g.children, g.closed
	g.children, g.closed = nil, true
	g.mu.Unlock()
	if closed {
		return
	}
	for child := range children {
		child.Kill()
	}
	g.guardian.trigger()
}

// Tether kills a process outside any Group if this program dies before calling release.
// A negative pid names a process group.
func Tether(pid int) (release func(), err error) {
	guardian, err := startGuardian(`kill -s KILL -- "$1"`, strconv.Itoa(pid))
	if err != nil {
		return nil, err
	}
	return func() {
		_ = guardian.cmd.Process.Kill()
		guardian.trigger()
	}, nil
}

type guardian struct {
	cmd  *exec.Cmd
	pipe io.Closer
}

func startGuardian(lastWords, argument string) (*guardian, error) {
	cmd := exec.Command("/bin/sh", "-c", `trap '' HUP INT TERM; read -r _; `+lastWords, "joiner-sandbox-guardian", argument)
	cmd.Env = []string{"PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting the shell that cleans up after the sandbox: %w", err)
	}
	return &guardian{cmd: cmd, pipe: pipe}, nil
}

func (g *guardian) trigger() {
	_ = g.pipe.Close()
	_ = g.cmd.Wait() // It ends by a signal.
}
