// Package rollout paces the replacement of a pool's drifted or retiring nodes, and halts it when the new ones do not work.
//
// A rollout begins with one canary node. Each move is on trial until its new nodes, and the pods that it moved, have been
// ready for the stabilization window. Twice as many nodes as have passed may be on trial at once, so the pool's budgets
// soon become the only limit. A new node that does not join, turns NotReady or breaks its pods halts the rollout, and if
// the nodes differ only in an image that the user did not pin, that image is rejected; see package image.
//
// A rollout is stored on its pool, and starts afresh when the pool's or the class's configuration changes.
package rollout

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// Rollout is the state of one pool's.
type Rollout struct {
	// Revision is a checksum of what new nodes are launched with.
	Revision uint32    `json:"revision"`
	Started  time.Time `json:"started"`
	// Nodes is how many had to be replaced, and Left how many still do.
	Nodes int `json:"nodes"`
	Left  int `json:"left"`
	// Image is set if some of them differ from new nodes in nothing but their image.
	Image  bool    `json:"image,omitempty"`
	Trials []Trial `json:"trials,omitempty"`
	// Moved has a checksum of each workload revision that was healthy when a move took its pods, in order.
	Moved []uint32 `json:"moved,omitempty"`
	// Passed counts the nodes whose trials have, the last at PassedAt.
	Passed   int       `json:"passed,omitempty"`
	PassedAt time.Time `json:"passedAt,omitzero"`
	// Failures counts the new nodes that have failed, and Failed names those that are still there.
	Failures int      `json:"failures,omitempty"`
	Failed   []string `json:"failed,omitempty"`
	Halt     *Halt    `json:"halt,omitempty"`

	// version is the pool's when Revision was worked out.
	version int64
	// relapse names a new node or a moved pod that was ready and is not ready now.
	relapse string
	// awaited is the canary's node or pod that will halt the rollout first, at haltsAt, unless it becomes ready.
	awaited string
	haltsAt time.Time
}

// Trial is a move whose outcome is not known yet.
type Trial struct {
	Nodes []string `json:"nodes"`
	// Drained is when their last pod left.
	Drained time.Time `json:"drained,omitzero"`
}

// Halt is why a rollout has stopped.
type Halt struct {
	At     time.Time `json:"at"`
	Reason string    `json:"reason"`
	// Image is that of the node that failed.
	Image string `json:"image,omitempty"`
}

// Memory holds the rollouts. Their slices are replaced and never changed, so a Clone is shallow.
type Memory struct {
	pools map[string]Rollout
	// unstable is since when each moved pod has not been steadily ready. A new leader starts these again.
	unstable map[types.UID]time.Time
	changed  bool
}

// Clone returns a copy that records no change yet.
func (m *Memory) Clone() *Memory { return &Memory{pools: maps.Clone(m.pools), unstable: m.unstable} }

// Changed reports whether a rollout has changed since Clone.
func (m *Memory) Changed() bool { return m.changed }

// Touch makes Changed true.
func (m *Memory) Touch() { m.changed = true }

// Of returns the pool's rollout, or nil.
func (m *Memory) Of(pool string) *Rollout {
	if r, found := m.pools[pool]; found {
		return &r
	}
	return nil
}

// Put stores a pool's rollout, or with nil ends it.
func (m *Memory) Put(pool string, r *Rollout) {
	if reflect.DeepEqual(m.Of(pool), r) {
		return
	}
	if m.changed = true; r == nil {
		delete(m.pools, pool)
		return
	}
	if m.pools == nil {
		m.pools = map[string]Rollout{}
	}
	m.pools[pool] = *r
}

// Halted reports whether the pool's rollout has.
func (m *Memory) Halted(pool string) bool { return m.pools[pool].Halt != nil }

// Failed reports whether a rollout has found the node to be broken.
func (m *Memory) Failed(node string) bool {
	for _, r := range m.pools {
		if slices.Contains(r.Failed, node) {
			return true
		}
	}
	return false
}

// Allowance says how many more of the pool's nodes may have their pods moved, and if none may, why.
func (m *Memory) Allowance(pool string) (int, *eligibility.Blocker) {
	r, rolling := m.pools[pool]
	if !rolling {
		return eligibility.Unlimited, nil
	}
	nodes := max(1, 2*r.Passed)
	for _, trial := range r.Trials {
		nodes -= len(trial.Nodes)
	}
	switch {
	case r.Halt != nil:
		return 0, blocker(ReasonHalted, "the rollout of pool %s has halted: %s. Fix the cause, or run joiner retry %[1]s", pool, r.Halt.Reason)
	case r.relapse != "":
		return 0, blocker(ReasonWaiting, "the rollout of pool %s waits, because %s is no longer ready", pool, r.relapse)
	case nodes <= 0:
		return 0, blocker(ReasonWaiting, "the rollout of pool %s waits for the pods that it has moved to stay ready", pool)
	}
	return nodes, nil
}

// Why a rollout lets no node go.
const (
	ReasonHalted  model.ReasonCode = v1.ReasonRolloutHalted
	ReasonWaiting model.ReasonCode = "RolloutWaiting"
)

func blocker(code model.ReasonCode, format string, args ...any) *eligibility.Blocker {
	return &eligibility.Blocker{Reason: model.Reason{Code: code, Message: fmt.Sprintf(format, args...)}}
}

// Begin puts a move's nodes on trial, if their pools have rollouts.
func (m *Memory) Begin(c *cycle.Cycle, nodes []*model.Node) {
	byPool := map[string][]*model.Node{}
	for _, node := range nodes {
		if pool := eligibility.PoolName(node); m.Of(pool) != nil {
			byPool[pool] = append(byPool[pool], node)
		}
	}
	for pool, nodes := range byPool {
		r, trial := m.Of(pool), Trial{}
		unhealthy, moved := unhealthyRevisions(c, func(*model.Node) bool { return true }), slices.Clone(r.Moved)
		for _, node := range nodes {
			trial.Nodes = append(trial.Nodes, node.Name)
			for _, pod := range node.Pods {
				if ready, _ := model.PodReady(pod); ready && eligibility.Serves(pod) && !unhealthy.Has(revisionOf(pod)) {
					moved = append(moved, revisionOf(pod))
				}
			}
		}
		slices.Sort(moved)
		r.Trials, r.Moved = append(slices.Clip(r.Trials), trial), slices.Compact(moved)
		m.Put(pool, r)
	}
}

func (r *Rollout) moved(pod *corev1.Pod) bool {
	_, found := slices.BinarySearch(r.Moved, revisionOf(pod))
	return found
}

func revisionOf(pod *corev1.Pod) uint32 {
	workload, revision := eligibility.RevisionOf(pod)
	return model.Checksum(workload.Kind, workload.Namespace, workload.Name, revision)
}

// Update starts, judges and ends the rollouts.
func (m *Memory) Update(c *cycle.Cycle) {
	left, byImage := map[string]int{}, map[string]bool{}
	for i := range c.Nodes {
		node := &c.Nodes[i]
		if node.Claim == nil || node.Deleted() {
			continue
		}
		name := eligibility.PoolName(node)
		if pool := c.Pool(name); pool != nil && outdated(node, pool.NodePool) {
			left[name]++
			byImage[name] = byImage[name] || node.Is(v1.ConditionDrifted) && condition.Get(node.Claim, v1.ConditionDrifted).Reason == drift.ReasonImage
		}
	}
	for name := range m.pools {
		if c.Pool(name) == nil {
			m.Put(name, nil)
		}
	}
	unstable := map[types.UID]time.Time{}
	for i := range c.Pools {
		pool := &c.Pools[i]
		name := pool.NodePool.Name
		if left[name] == 0 && m.Of(name) == nil {
			continue
		}
		r := current(c, pool, m.Of(name))
		r.Left, r.Nodes, r.Image = left[name], max(r.Nodes, left[name]), r.Image || byImage[name]
		r.Failed = slices.DeleteFunc(slices.Clone(r.Failed), func(node string) bool { return c.Node(node).Deleted() })
		if r.Halt == nil {
			(&judge{Cycle: c, Rollout: r, pool: pool.NodePool, rules: c.Rules(), wasUnstable: m.unstable, unstable: unstable}).run()
		}
		// A deleted pool must end, whatever becomes of its pods.
		if r.Halt == nil && r.Left+len(r.Trials) == 0 || pool.NodePool.DeletionTimestamp != nil {
			r = nil
		}
		m.Put(name, r)
	}
	m.unstable = unstable
}

func outdated(node *model.Node, pool *v1.NodePool) bool {
	return v1.IsRetiring(pool) || node.Is(v1.ConditionDrifted)
}

// current returns the rollout, which may be nil, unless an edit or a retry calls for a new one.
func current(c *cycle.Cycle, pool *model.Pool, r *Rollout) *Rollout {
	fresh := &Rollout{Started: c.Now.UTC().Truncate(time.Second), version: pool.Version}
	if r != nil && r.version == pool.Version && !v1.IsRetiring(pool.NodePool) {
		fresh.Revision = r.Revision
	} else {
		fresh.Revision = revision(c, pool.NodePool)
	}
	switch {
	case r == nil:
		return fresh
	case r.Halt != nil && retried(c, pool.NodePool, r.Halt.At):
		return fresh
	case r.Revision != fresh.Revision:
		fresh.Failed = r.Failed
		return fresh
	}
	r.version = pool.Version
	return r
}

// revision leaves out what replaces no node, so that an edit of a budget or a limit lifts no halt. The pods of a retiring
// pool go to the others, so theirs count.
func revision(c *cycle.Cycle, rolled *v1.NodePool) uint32 {
	var parts []string
	for _, pool := range c.Pools {
		if (pool.NodePool.Name == rolled.Name) == v1.IsRetiring(rolled) || v1.IsLeaving(pool.NodePool) {
			continue
		}
		template := &pool.NodePool.Spec.Template.Spec
		requirements, _ := json.Marshal(template.Requirements)
		parts = append(parts, drift.PoolHash(pool.NodePool)[v1.AnnotationNodePoolHash], string(requirements))
		if class := c.Class(template.NodeClassRef.Name); class != nil {
			selectors, _ := json.Marshal([]any{class.Spec.SubnetSelectorTerms, class.Spec.SecurityGroupSelectorTerms})
			parts = append(parts, drift.ClassHash(class)[v1.AnnotationNodeClassHash], string(selectors))
			for _, image := range class.Status.AMIs {
				parts = append(parts, image.ID)
			}
		}
	}
	return model.Checksum(parts...)
}

// retried reports whether the user has asked for another attempt since a failure.
func retried(c *cycle.Cycle, pool *v1.NodePool, failed time.Time) bool {
	at := eligibility.PolicyOf(pool).Retry
	return at.After(failed) && c.Due(at)
}
