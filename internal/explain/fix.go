package explain

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

// Fix is a set of changes with which the engine has placed the pod, and none of which can be left out.
type Fix struct {
	Changes     []string    `json:"changes"`
	Destination Destination `json:"destination"`
}

const mostFixes = 3

// workbench tries changes to one pod and one pool.
type workbench struct {
	*Cluster
	pod  *corev1.Pod
	pool *model.Pool
	// rivals are the other pending pods, if it is they that leave the pod no place.
	rivals []*corev1.Pod
}

// trial is the outcome of some changes. Its destination is nil if they were not enough.
type trial struct {
	plan        model.Plan
	node        *model.NewNode
	destination *Destination
}

func (w *workbench) try(changes []change) trial {
	pod, pool := w.pod.DeepCopy(), *w.pool
	pool.NodePool = pool.NodePool.DeepCopy()
	for _, c := range changes {
		c.apply(&pod.Spec, &pool.NodePool.Spec)
	}
	snapshot := *w.snapshot
	snapshot.Pools, snapshot.Pending = []model.Pool{pool}, append(slices.Clone(w.rivals), pod)
	plan := solver.Provision(&snapshot, w.survey.Settings.Engine)
	return trial{plan, newNodeOf(plan, pod), w.destination(plan, pod)}
}

func (w *workbench) places(changes ...change) bool { return w.try(changes).destination != nil }

// fixes prefers fewer changes, then the pool that came closest, then the milder kind of change.
func (c *Cluster) fixes(pod *corev1.Pod, reason model.Reason) []Fix {
	type candidate struct {
		*workbench
		changes []change
		distant int
	}
	var candidates []candidate
	for i := range c.snapshot.Pools {
		w := &workbench{Cluster: c, pod: pod, pool: &c.snapshot.Pools[i]}
		if w.pool.Unusable != "" || w.pool.NodePool.IsStatic() || reason.Code == model.ReasonOptedOut {
			continue
		}
		if w.places() {
			w.rivals = slices.DeleteFunc(slices.Clone(c.snapshot.Pending), func(other *corev1.Pod) bool { return other == pod })
		}
		distant := 1
		if strings.HasPrefix(reason.Message, "NodePool "+w.pool.NodePool.Name+" ") {
			distant = 0
		}
		for _, changes := range w.search() {
			candidates = append(candidates, candidate{w, changes, distant})
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(len(a.changes), len(b.changes)), cmp.Compare(a.distant, b.distant))
	})
	var fixes []Fix
	var offered [][]change
	for _, next := range candidates {
		if len(fixes) == mostFixes || len(next.changes) > len(candidates[0].changes) {
			break
		}
		// A change to the pod alone turns up once for each pool that it suits.
		if !slices.ContainsFunc(offered, func(other []change) bool { return slices.Equal(texts(other), texts(next.changes)) }) {
			offered, fixes = append(offered, next.changes), append(fixes, next.narrow(next.changes))
		}
	}
	return fixes
}

func texts(changes []change) (all []string) {
	for _, c := range changes {
		all = append(all, c.text)
	}
	return all
}

// search returns each change that is enough by itself, or else one set from which none can be dropped.
func (w *workbench) search() (found [][]change) {
	all := w.changes()
	// With the other pools left out, the pod may win the room that it lost in the real plan.
	if !w.places(all...) || len(w.rivals) > 0 && w.places() {
		return nil
	}
	for _, c := range all {
		if w.places(c) {
			found = append(found, []change{c})
		}
	}
	if len(found) > 0 {
		return found
	}
	for i := len(all) - 1; i >= 0; i-- {
		if rest := slices.Delete(slices.Clone(all), i, i+1); w.places(rest...) {
			all = rest
		}
	}
	return [][]change{all}
}

// narrow swaps each sweeping change for the least of its kind that still places the pod.
func (w *workbench) narrow(changes []change) Fix {
	changes = slices.Clone(changes)
	for i, c := range changes {
		with := func(narrower change) bool {
			return w.places(slices.Replace(slices.Clone(changes), i, i+1, narrower)...)
		}
		if c.narrow == nil {
			continue
		}
		if narrower, ok := c.narrow(w.try(changes), with); ok && with(narrower) {
			changes[i] = narrower
		}
	}
	return Fix{Changes: texts(changes), Destination: *w.try(changes).destination}
}
