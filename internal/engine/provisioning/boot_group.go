package provisioning

import (
	"time"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/model"
)

// A bootGroup is a pool's booting nodes on which one plan expected pods. The scheduler will share those pods
// out among them in its own way, so until it has finished, a pod that has lost its planned place is
// no reason to launch: another's place is probably free.
type bootGroup struct {
	// nodes says which of the group's nodes have come up.
	nodes   map[string]bool
	booting int
	anyUp   bool
	// progress is when a node last came up or one of the group's pods was bound.
	progress time.Time
}

// How long a group may stand still before its leftover pods are planned again.
const (
	bootTimeout      = 2 * time.Minute
	stragglerTimeout = 15 * time.Second
	bindTimeout      = 3 * time.Second
	// backlogTimeout holds while the scheduler is binding other waiting pods, and may not have reached the group's.
	backlogTimeout = 30 * time.Second
)

func newBootGroup(began time.Time) *bootGroup {
	return &bootGroup{nodes: map[string]bool{}, progress: began}
}

func (g *bootGroup) has(node string) bool {
	if g == nil {
		return false
	}
	_, ok := g.nodes[node]
	return ok
}

func (g *bootGroup) update(c *cycle.Cycle) {
	g.booting = 0
	for name, wasUp := range g.nodes {
		switch node := c.Node(name); {
		case node == nil || node.Removing || wasUp:
		case isUp(node):
			g.nodes[name], g.anyUp, g.progress = true, true, c.Now
		default:
			g.booting++
		}
	}
}

func (g *bootGroup) inFlight(now, lastBind time.Time) bool {
	return g != nil && now.Before(g.until(now, lastBind))
}

// until is when the group stops being in flight, unless it makes progress before.
func (g *bootGroup) until(now, lastBind time.Time) time.Time {
	timeout := bindTimeout
	if g.booting > 0 && g.anyUp {
		timeout = stragglerTimeout
	} else if g.booting > 0 {
		timeout = bootTimeout
	}
	if now.Sub(lastBind) < bindTimeout {
		timeout = max(timeout, backlogTimeout)
	}
	return g.progress.Add(timeout)
}

// isUp reports whether the scheduler can be expected to use the node.
func isUp(node *model.Node) bool {
	return node.Node != nil && (node.Claim == nil || node.Is(v1.ConditionInitialized))
}
