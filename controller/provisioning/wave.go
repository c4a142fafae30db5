package provisioning

import (
	"time"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// A wave is a pool's booting nodes on which one round expected pods. The scheduler will share those pods
// out among them in its own way, so until it has finished, a pod that has lost its planned place is
// no reason to launch: another's place is probably free.
type wave struct {
	// nodes says which of the wave's nodes have come up.
	nodes   map[string]bool
	booting int
	anyUp   bool
	// progress is when a node last came up or one of the wave's pods was bound.
	progress time.Time
}

// How long a wave may stand still before its leftover pods are planned again.
const (
	bootPatience      = 2 * time.Minute
	stragglerPatience = 15 * time.Second
	bindPatience      = 3 * time.Second
	// backlogPatience holds while the scheduler is binding other waiting pods, and may not have reached the wave's.
	backlogPatience = 30 * time.Second
)

func newWave(began time.Time) *wave {
	return &wave{nodes: map[string]bool{}, progress: began}
}

func (w *wave) has(node string) bool {
	if w == nil {
		return false
	}
	_, ok := w.nodes[node]
	return ok
}

func (w *wave) update(nodes map[string]*model.Node, now time.Time) {
	w.booting = 0
	for name, wasUp := range w.nodes {
		switch node := nodes[name]; {
		case node == nil || node.Removing || wasUp:
		case isUp(node):
			w.nodes[name], w.anyUp, w.progress = true, true, now
		default:
			w.booting++
		}
	}
}

func (w *wave) inFlight(now, lastBind time.Time) bool {
	if w == nil {
		return false
	}
	patience := bindPatience
	if w.booting > 0 && w.anyUp {
		patience = stragglerPatience
	} else if w.booting > 0 {
		patience = bootPatience
	}
	if now.Sub(lastBind) < bindPatience {
		patience = max(patience, backlogPatience)
	}
	return now.Sub(w.progress) < patience
}

// isUp reports whether the scheduler can be expected to use the node.
func isUp(node *model.Node) bool {
	return node.Node != nil && (node.Claim == nil || condition.IsTrue(node.Claim, v1.ConditionInitialized))
}
