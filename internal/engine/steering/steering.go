// Package steering empties nodes without evicting from them. Most pods are replaced anyway, by scale-downs and rollouts, so
// it ranks the nodes by how soon they should go, has ReplicaSets delete from the first of them, and has kube-scheduler
// prefer the last. Both are only preferences: Kubernetes still chooses, and nothing depends on what it chooses.
package steering

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/internal/engine/cycle"
)

// passInterval is the least time between two rankings.
const passInterval = 5 * time.Second

// Memory is never changed once Step has returned it. A new leader needs none of it.
type Memory struct {
	passed time.Time
	// scores are the nodes' at the last pass.
	scores map[string]float64
	// nextCosts is when deletion costs may be written again, and lastSet had the last turn at that.
	nextCosts time.Time
	lastSet   types.UID
}

// Circumstances are what the other parts of the engine are doing.
type Circumstances struct {
	// Replacements name the nodes that moves have launched for their pods.
	Replacements sets.Set[string]
	// Halted reports whether a pool's rollout has.
	Halted func(pool string) bool
}

// Step brings the nodes' taints and the pods' deletion costs up to date, if that is due.
func Step(c *cycle.Cycle, m Memory, around Circumstances) Memory {
	if c.Rereading || !c.Due(m.passed.Add(c.PassInterval(passInterval))) {
		return m
	}
	m.passed = c.Now
	nodes, replicaSets := survey(c, around)
	m.scores = rank(nodes, m.scores)
	setTaints(c, nodes)
	if c.Due(m.nextCosts) {
		m.nextCosts, m.lastSet = setDeletionCosts(c, replicaSets, m.lastSet)
	}
	return m
}
