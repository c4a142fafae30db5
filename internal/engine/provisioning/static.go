package provisioning

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

// staticStep bounds the claims that one step makes for a static pool, while other decisions wait.
const staticStep = 100

// staticAttempt is the last attempt to grow a static pool. While the pool stands as it did then, the next waits.
type staticAttempt struct {
	at              time.Time
	version         int64
	active, leaving int
}

// resizeStaticPools takes each static pool a step towards its replicas.
func (m *Memory) resizeStaticPools(c *cycle.Cycle) {
	maps.DeleteFunc(m.static, func(_ string, last staticAttempt) bool { return c.Due(last.at.Add(retryInterval)) })
	for i := range c.Pools {
		if pool := &c.Pools[i]; c.Settings.StaticCapacity && pool.NodePool.IsStatic() && !v1.IsLeaving(pool.NodePool) {
			m.resize(c, pool)
		}
	}
}

func (m *Memory) resize(c *cycle.Cycle, pool *model.Pool) {
	name := pool.NodePool.Name
	var active []*model.Node
	leaving := 0
	for i := range c.Nodes {
		switch node := &c.Nodes[i]; {
		case eligibility.PoolName(node) != name:
		case node.Removing:
			leaving++
		default:
			active = append(active, node)
		}
	}
	missing := int(*pool.NodePool.Spec.Replicas) - len(active)
	if missing <= 0 {
		shrink(c, pool.NodePool, active, -missing)
		return
	}
	last, tried := m.static[name]
	attempt := staticAttempt{at: last.at, version: pool.Version, active: len(active), leaving: leaving}
	if tried && attempt == last {
		return
	}
	if c.Rereading {
		c.WakeSoon()
		return
	}
	attempt.at = c.Now
	m.static[name] = attempt
	c.WakeAt(c.Now.Add(retryInterval))
	// A static pool's limit bounds its surge, so nodes on their way out count.
	if limit, ok := pool.NodePool.Spec.Limits[v1.ResourceNodes]; ok {
		missing = min(missing, int(limit.Value())-len(active)-leaving)
		if missing <= 0 {
			c.Warn(pool.NodePool, "FailedScaling", "The pool is short of its replicas, but at its limit of %s nodes; raise limits.nodes", limit.String())
		}
	}
	m.grow(c, pool, min(missing, staticStep))
}

func (m *Memory) grow(c *cycle.Cycle, pool *model.Pool, count int) {
	var plan model.Plan
	// Each node is planned with the earlier ones in view.
	planning := c.Fork()
	for i := range count {
		node, reason := solver.StaticNode(planning.Snapshot, pool, c.Settings.Solver)
		if reason != nil {
			c.Warn(pool.NodePool, "FailedScaling", "The pool is short of its replicas: %s", reason.Message)
			break
		}
		plan.NewNodes = append(plan.NewNodes, node)
		claim := node.NodeClaim()
		claim.Name = fmt.Sprintf("%s-planned-%d", pool.NodePool.Name, i)
		planning.Assume(claim)
	}
	launch := m.NewLaunch(c, reasonProvisioned, plan)
	if launch.Err != nil {
		c.Warn(pool.NodePool, "FailedScaling", "The pool is short of its replicas: %s", launch.Err)
	}
	if len(launch.Claims) > 0 && c.Do(action.Task{Key: "grow " + pool.NodePool.Name, Actions: []action.Action{launch.CreateClaims}}) {
		for _, claim := range launch.Claims {
			c.Assume(claim.Claim)
		}
	}
}

// shrink ignores budgets, except for nodes that are older than their pool. Those were launched for their pods, before
// the pool was made anew with replicas.
func shrink(c *cycle.Cycle, pool *v1.NodePool, nodes []*model.Node, count int) {
	if count == 0 || c.Paused != "" {
		return
	}
	c.WakeAt(c.Now.Add(retryInterval))
	rules := c.Rules()
	allowance := rules.Allowance(pool.Name, eligibility.Drifted).Nodes
	for _, node := range leastNeeded(nodes, c.Now) {
		if count == 0 {
			break
		}
		if blocker := c.LocalVolume(node); blocker != nil {
			c.Announce(node, model.Event{Reason: "DisruptionBlocked", Message: blocker.Message})
			continue
		}
		count--
		if node.Claim.CreationTimestamp.Before(&pool.CreationTimestamp) {
			if allowance == 0 || rules.Protection(node, eligibility.Empty) != nil {
				continue
			}
			allowance--
		}
		c.Delete(node, "scaled_down", model.Because(model.CauseScaledDown, "static pool %s had more nodes than its replicas of %d", pool.Name, *pool.Spec.Replicas))
	}
}

// leastNeeded sorts nodes by how little their removal disturbs.
func leastNeeded(nodes []*model.Node, now time.Time) []*model.Node {
	const (
		unlaunched = iota
		empty
		occupied
		protected
	)
	type rank struct {
		tier int
		cost float64
	}
	ranks := make(map[*model.Node]rank, len(nodes))
	for _, node := range nodes {
		r := rank{tier: empty}
		if node.Claim.Status.ProviderID == "" {
			r.tier = unlaunched
		}
		for _, pod := range node.Pods {
			if model.Movable(pod) {
				r.tier = max(r.tier, occupied)
				r.cost += model.EvictionCost(pod)
			}
			if eligibility.DoNotDisrupt(pod, now) != nil {
				r.tier = protected
			}
		}
		if node.Node != nil && node.Node.Annotations[v1.AnnotationDoNotDisrupt] == "true" {
			r.tier = protected
		}
		if lifetime, finite := node.Claim.Spec.ExpireAfter.Value(); finite && lifetime > 0 {
			r.cost *= max(0, 1-now.Sub(node.Claim.CreationTimestamp.Time).Seconds()/lifetime.Seconds())
		}
		ranks[node] = r
	}
	return slices.SortedStableFunc(slices.Values(nodes), func(a, b *model.Node) int {
		return cmp.Or(cmp.Compare(ranks[a].tier, ranks[b].tier), cmp.Compare(ranks[a].cost, ranks[b].cost))
	})
}
