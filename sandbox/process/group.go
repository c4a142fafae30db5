// Package process runs the sandbox's servers so that none outlives the program that started it,
// and finds ports for them.
package process

import (
	"errors"
	"os"
	"sync"
)

// Group holds servers and their folder. However this program ends, the servers are killed and then the
// folder is removed. Being a process group of its own also keeps a terminal's Ctrl-C away from the servers.
type Group struct {
	dir   string
	leash *Leash
	// Every server holds the sweeper's pipe too, so none is left to write the folder anew once it is removed.
	sweeper *guardian

	mu       sync.Mutex
	children map[*Process]struct{}
	closed   bool
}

// NewScratchGroup starts a group, and makes its private folder.
func NewScratchGroup() (dir string, group *Group, err error) {
	if dir, err = os.MkdirTemp("", "joiner-sandbox-"); err != nil {
		return "", nil, err
	}
	// The second attempt catches a file that the user's command wrote during the first.
	sweeper, err := startGuardian(`rm -rf -- "$1" || rm -rf -- "$1"`, dir)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	leash, err := NewLeash()
	if err != nil {
		sweeper.dismiss()
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	return dir, &Group{dir: dir, leash: leash, sweeper: sweeper, children: map[*Process]struct{}{}}, nil
}

// Close kills every process of the group, waits for them, and removes the folder.
func (g *Group) Close() {
	g.mu.Lock()
	children, closed := g.children, g.closed
	g.children, g.closed = nil, true
	g.mu.Unlock()
	if closed {
		return
	}
	g.leash.Close()
	for child := range children {
		child.Kill()
	}
	_ = os.RemoveAll(g.dir) // What cannot be removed stays among the temporary files.
	g.sweeper.dismiss()
}
