package provisioning

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

const (
	// maxNamePrefix keeps a claim's name short enough to be a label value.
	maxNamePrefix = 58
	// nameAlphabet is that of Kubernetes' generated names, which has no vowels and so spells no words.
	nameAlphabet = "bcdfghjklmnpqrstvwxz2456789"
)

// Launch is a plan with a claim for each of its new nodes that the pools' limits allow.
type Launch struct {
	action.CreateClaims
	// Err says why some nodes have no claim.
	Err error

	placements []model.Placement
}

// NewLaunch makes the plan's claims. It names them itself, so that they count even if the reply to their creation is lost.
func (m *Memory) NewLaunch(c *cycle.Cycle, reason string, plan model.Plan) Launch {
	launch := Launch{CreateClaims: action.CreateClaims{Reason: reason}, placements: slices.Clone(plan.Placements)}
	limits, taken, refusals := newHeadroom(c.Snapshot), sets.New[string](), sets.New[string]()
	for _, node := range plan.NewNodes {
		if err := limits.take(node); err != nil {
			refusals.Insert(err.Error())
			continue
		}
		claim := node.NodeClaim()
		for claim.Name == "" || c.Node(claim.Name) != nil || taken.Has(claim.Name) {
			claim.Name = m.claimName(node.Pool.Name)
		}
		taken.Insert(claim.Name)
		claim.Finalizers = []string{v1.FinalizerTermination}
		maps.Copy(claim.Annotations, drift.PoolStamp(node.Pool))
		launch.Claims = append(launch.Claims, action.NewClaim{Claim: claim, Plan: node})
		for _, pod := range node.Pods {
			launch.placements = append(launch.placements, model.Placement{Pod: pod, Node: claim.Name})
		}
	}
	if len(refusals) > 0 {
		launch.Err = errors.New(strings.Join(sets.List(refusals), "; "))
	}
	return launch
}

func (m *Memory) claimName(pool string) string {
	name := []byte(strings.TrimRight(pool[:min(len(pool), maxNamePrefix-1)], ".") + "-")
	for range 5 {
		name = append(name, nameAlphabet[m.names.Uint64()%uint64(len(nameAlphabet))])
	}
	return string(name)
}

// Expect adds the launch's claims to the snapshot, and records where each of its pods is expected. It returns the
// placements that are news.
func (m *Memory) Expect(c *cycle.Cycle, launch Launch) (changed []model.Placement) {
	created := sets.New[string]()
	for _, claim := range launch.Claims {
		c.Assume(claim.Claim)
		created.Insert(claim.Claim.Name)
	}
	var nominated []string
	groups := map[string]*bootGroup{}
	for _, placement := range launch.placements {
		if r := m.recordOf(c, placement.Pod); r.node != placement.Node {
			r.assign(c, c.Node(placement.Node), created.Has(placement.Node), groups)
			changed = append(changed, placement)
		}
		if !model.Virtual(placement.Pod) {
			nominated = append(nominated, placement.Node)
		}
	}
	m.nominate(c, nominated...)
	return changed
}

// assign puts a pod that waits for a booting node in the new boot group of that node's pool.
func (r *record) assign(c *cycle.Cycle, node *model.Node, launchedForIt bool, groups map[string]*bootGroup) {
	r.node = node.Name
	if node.Claim == nil {
		return
	}
	pool := eligibility.PoolName(node)
	if launchedForIt {
		r.launched, r.counted = node.Name, false
		r.setPool(c, c.Pool(pool))
	}
	if isUp(node) {
		return
	}
	r.fitsSince = time.Time{} // The scheduler cannot have passed it over yet, even if others of its group are up.
	if !r.group.has(node.Name) {
		if groups[pool] == nil {
			groups[pool] = newBootGroup(c.Now)
		}
		r.group = groups[pool]
		r.group.nodes[node.Name], r.group.booting = false, max(1, r.group.booting)
	}
}
