package virtual

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/model"
)

// A bug changes what the engine sees, or the actions that it asks for. An action that becomes nil is dropped.
type bug struct {
	pool     func(*v1.NodePool)
	pod      func(*corev1.Pod)
	snapshot func(*model.Snapshot)
	action   func(action.Action) action.Action
}

func (b bug) step(s *model.Snapshot, settings engine.Settings, memory *engine.Memory) engine.Result {
	edited := func(pods []*corev1.Pod) (copies []*corev1.Pod) {
		for _, p := range pods {
			copies = append(copies, p.DeepCopy())
			b.pod(copies[len(copies)-1])
		}
		return copies
	}
	if b.pod != nil {
		s.Pending = edited(s.Pending)
		for i := range s.Nodes {
			s.Nodes[i].Pods = edited(s.Nodes[i].Pods)
		}
	}
	for i := range s.Pools {
		if b.pool != nil {
			s.Pools[i].NodePool = s.Pools[i].NodePool.DeepCopy()
			b.pool(s.Pools[i].NodePool)
		}
	}
	if b.snapshot != nil {
		b.snapshot(s)
	}
	result := engine.Step(s, settings, memory)
	for i, task := range result.Tasks {
		if b.action != nil {
			for j := range task.Actions {
				task.Actions[j] = b.action(task.Actions[j])
			}
			result.Tasks[i].Actions = slices.DeleteFunc(task.Actions, func(a action.Action) bool { return a == nil })
		}
	}
	return result
}

func without[T action.Action](a action.Action) action.Action {
	if _, is := a.(T); is {
		return nil
	}
	return a
}

// Each story passes as it is, and must break its invariant once the bug is planted.
func TestTheCheckerFindsPlantedBugs(t *testing.T) {
	const open = `pool default {spec: {disruption: {budgets: [{nodes: "100%"}]}}}`
	const pinned = `workload web {annotations: {karpenter.sh/do-not-disrupt: "true"}}`
	empties := []string{"node a default c.2", "node b default c.2"}
	unannotate := bug{pod: func(p *corev1.Pod) { p.Annotations = nil }}
	for name, test := range map[string]struct {
		broken invariant
		story  []string
		bug    bug
	}{
		"budgets are ignored": {keepsBudgets, append([]string{"pool default {}"}, empties...),
			bug{pool: func(pool *v1.NodePool) { pool.Spec.Disruption.Budgets = []v1.Budget{{Nodes: "100%"}} }}},
		"recent disruptions are not recorded": {keepsHourlyLimit, append([]string{`pool default {metadata: {annotations: {joiner.dev/disruptions-per-hour: "1"}}}`}, append(empties, "wait 1h")...),
			bug{action: without[action.AnnotatePool]}},
		"PDBs are unseen": {keepsPDBs, []string{open, "workload web {tolerant: true, recreate: true, maxUnavailable: 0}", "node a default c.2 web", "drift image a"},
			bug{snapshot: func(s *model.Snapshot) { s.PDBs = nil }}},
		"pods are deleted and not evicted": {keepsPDBs, []string{open, "workload web {maxUnavailable: 1}", "node a default c.2 web web", "drift image a"},
			bug{action: func(a action.Action) action.Action {
				if evict, is := a.(action.EvictPods); is {
					return action.EvictPods{Node: evict.Node, Delete: evict.Evict}
				}
				return a
			}}},
		"a move misses do-not-disrupt":  {keepsDoNotDisrupt, []string{open, pinned, "node a default c.2 web", "drift image a"}, unannotate},
		"a drain misses do-not-disrupt": {keepsDoNotDisrupt, []string{open, pinned, "node a default c.2 web", "delete a", "wait 1m", "scale web 0"}, unannotate},
		"limits are ignored": {keepsLimits, []string{`pool default {spec: {limits: {cpu: "2"}}}`, "workload web {replicas: 4}", "wait 1m", "scale web 2"},
			bug{pool: func(pool *v1.NodePool) { pool.Spec.Limits = nil }}},
		"nodes are not tainted": {replacesFirst, []string{open, "node a default c.2"}, bug{action: without[action.MarkDisrupted]}},
		"requests are unseen": {leavesRoom, []string{open, "workload web {}", "node a default c.2 web web", "node b default c.2 web web"},
			bug{pod: func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests = nil }}},
		"a drain does not wait for pods to shut down": {drainsFirst, []string{open, `workload web {annotations: {sandbox.joiner.dev/shutdown-seconds: "25"}}`, "node a default c.2 web", "delete a"},
			bug{pod: func(p *corev1.Pod) {
				if p.DeletionTimestamp != nil {
					p.Status.Phase = corev1.PodFailed
				}
			}}},
		"booting nodes are forgotten": {buysForPods, []string{open, "boot 1m", "workload web {replicas: 2}"},
			bug{snapshot: func(s *model.Snapshot) {
				s.Nodes = slices.DeleteFunc(s.Nodes, func(n model.Node) bool {

					return n.Node == nil && s.Now.Sub(n.Claim.CreationTimestamp.Time) > 50*time.Second
				})
			}}},
		"empty nodes are kept": {buysForPods, []string{open, "node a default c.2"},
			bug{pool: func(pool *v1.NodePool) { pool.Spec.Disruption.ConsolidateAfter = v1.Never }}},
		"nodes expire for no cause": {comesToRest, []string{open, "workload web {replicas: 1}"},
			bug{pool: func(pool *v1.NodePool) { pool.Spec.Template.Spec.ExpireAfter = "20m" }}},
		"every pod looks like a job's": {keepsServing, []string{open, "workload web {}", "node a default c.2 web", "drift image a"},
			bug{pod: func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever }}},
		"pods are not put back": {leavesNoOrphan, []string{open, `workload web {annotations: {sandbox.joiner.dev/start-seconds: "20"}}`, "node a default c.2 web", "wait 30s", "drift image a", "wait 15s", "pause"},
			bug{action: without[action.ReattachPod]}},
		"users' deletion costs are unseen": {keepsUsersCosts, []string{"pool default {spec: {disruption: {consolidationPolicy: WhenEmpty}}}",
			`workload web {annotations: {controller.kubernetes.io/pod-deletion-cost: "5"}}`, "node a default c.2 web web", "node b default c.2 web"}, unannotate},
		"causes are dropped": {givesCauses, []string{open, "node a default c.2"},
			bug{action: func(a action.Action) action.Action {
				if deletion, is := a.(action.DeleteClaims); is {
					deletion.Causes = nil
					return deletion
				}
				return a
			}}},
		"pending pods are unseen": {runsEveryPod, []string{open, "workload web {replicas: 1}"}, bug{snapshot: func(s *model.Snapshot) { s.Pending = nil }}},
		"taints are not lifted": {leavesNoTaint, []string{open, "workload web {}", "node a default c.2 web", "boot 1m", "drift image a", "wait 10s", "drift none a"},
			bug{action: without[action.UnmarkDisrupted]}},
	} {
		t.Run(name, func(t *testing.T) {
			play := func(w *world) {
				w.playAll(test.story...)
				w.wait(5 * time.Minute)
				w.checkRest()
			}
			play(newWorld(t))
			w, broken := newWorld(t), sets.New[invariant]()
			w.bug, w.onViolation = test.bug.step, func(which invariant, _ string) { broken.Insert(which) }
			play(w)
			if !broken.Has(test.broken) {
				t.Errorf("the checker found %q, but not %q", sets.List(broken), test.broken)
			}
		})
	}
}

// The stories above are written to meet their bugs. Random days must come upon them by themselves.
func TestRandomDaysFindPlantedBugs(t *testing.T) {
	for wanted, planted := range map[invariant]bug{
		keepsBudgets:      {pool: func(pool *v1.NodePool) { pool.Spec.Disruption.Budgets = []v1.Budget{{Nodes: "100%"}} }},
		keepsLimits:       {pool: func(pool *v1.NodePool) { pool.Spec.Limits = nil }},
		keepsDoNotDisrupt: {pod: func(p *corev1.Pod) { delete(p.Annotations, v1.AnnotationDoNotDisrupt) }},
		keepsPDBs:         {snapshot: func(s *model.Snapshot) { s.PDBs = nil }},
	} {
		found := false
		for seed := uint64(0); seed < 50 && !found; seed++ {
			d := newDay(t, seed)
			d.bug, d.onViolation = planted.step, func(broken invariant, _ string) { found = found || broken == wanted }
			d.disturbOften()
		}
		if !found {
			t.Errorf("50 days with a bug against it kept the promise that %s", wanted)
		}
	}
}
