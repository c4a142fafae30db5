package e2e

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/sandbox/awssim"
)

// onLargeNodes makes each pod of oneNodeCPU need a node of its own.
var onLargeNodes = requiring(corev1.LabelInstanceTypeStable, "m5.large", "m6a.large")

const oneNodeCPU = "1200m"

func disrupting(disruption v1.Disruption) func(*v1.NodePool) {
	return func(pool *v1.NodePool) { pool.Spec.Disruption = disruption }
}

// frozen is a pool whose budget lets no node go.
var frozen = disrupting(v1.Disruption{ConsolidateAfter: v1.Never, Budgets: []v1.Budget{{Nodes: "0"}}})

// relabel is a patch that drifts all of a pool's nodes.
const relabel = `{"spec":{"template":{"metadata":{"labels":{"team":"payments"}}}}}`

// protect is a patch of a Node's or a pod's do-not-disrupt annotation, given its value as JSON.
const protect = `{"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":%s}}}`

// occupy runs the Deployment "web" with a node for each replica, and returns their Ready claims.
func (s *scenario) occupy(replicas int) (*appsv1.Deployment, []v1.NodeClaim) {
	s.t.Helper()
	deployment := s.deploy("web", int32(replicas), oneNodeCPU, "1Gi")
	s.awaitRunning(replicas)
	var claims []v1.NodeClaim
	eventually(s.t, "a Ready claim for each pod", func() error {
		claims = s.claims()
		if len(claims) != replicas || slices.ContainsFunc(claims, func(claim v1.NodeClaim) bool { return !condition.IsTrue(&claim, v1.ConditionReady) }) {
			return fmt.Errorf("there are %d claims", len(claims))
		}
		return nil
	})
	return deployment, claims
}

func (s *scenario) guard(name string, maxUnavailable int) *policyv1.PodDisruptionBudget {
	s.t.Helper()
	pdb := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: app(name), MaxUnavailable: new(intstr.FromInt(maxUnavailable))},
	}
	s.create(pdb)
	return pdb
}

// pin keeps the pods of "web" from being evicted, which a PodDisruptionBudget alone does not for pods that can have a successor first.
func (s *scenario) pin() *policyv1.PodDisruptionBudget {
	s.t.Helper()
	s.patch(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "web"}}, `{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}`)
	return s.guard("web", 0)
}

func (s *scenario) instanceID(claim v1.NodeClaim) string {
	s.t.Helper()
	id, err := ec2.InstanceID(claim.Status.ProviderID)
	must(s.t, err)
	return id
}

// awaitGone waits until nothing is left of the machines: no claim, no Node and no instance.
func (s *scenario) awaitGone(old ...v1.NodeClaim) {
	s.t.Helper()
	for _, claim := range old {
		eventually(s.t, claim.Name+" to be gone", func() error {
			claimed := slices.ContainsFunc(s.claims(), func(other v1.NodeClaim) bool { return other.Name == claim.Name })
			joined := slices.ContainsFunc(s.nodes(), func(node corev1.Node) bool { return node.Name == claim.Status.NodeName })
			billed := slices.ContainsFunc(s.AWS.Instances(), func(instance awssim.Instance) bool { return instance.ID == s.instanceID(claim) })
			if claimed || joined || billed {
				return fmt.Errorf("claim: %t, Node: %t, instance: %t", claimed, joined, billed)
			}
			return nil
		})
	}
}

// kept checks that none of the claims has been deleted.
func (s *scenario) kept(claims ...v1.NodeClaim) error {
	live := s.claims()
	for _, claim := range claims {
		if !slices.ContainsFunc(live, func(other v1.NodeClaim) bool { return other.Name == claim.Name && other.DeletionTimestamp == nil }) {
			return fmt.Errorf("%s was deleted", claim.Name)
		}
	}
	return nil
}

// history is every state that the scenario's claims have been in, in the API server's order.
type history struct {
	mu sync.Mutex
	// states holds all the claims after each change.
	states []map[string]*v1.NodeClaim
}

// follow fills the list, and returns every later change to it. It resumes a watch that a busy API server ends.
func (s *scenario) follow(list client.ObjectList, selector client.ListOption) <-chan watch.Event {
	s.t.Helper()
	empty := list.DeepCopyObject().(client.ObjectList)
	must(s.t, s.kube.List(s.t.Context(), list, selector))
	changes, err := watchtools.NewRetryWatcherWithContext(s.t.Context(), list.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return s.kube.Watch(ctx, empty, selector, &client.ListOptions{Raw: &options})
		},
	})
	must(s.t, err)
	s.t.Cleanup(changes.Stop)
	return changes.ResultChan()
}

// record starts a history, which opens with the claims that exist.
func (s *scenario) record() *history {
	s.t.Helper()
	var list v1.NodeClaimList
	changes := s.follow(&list, s.own())
	state := map[string]*v1.NodeClaim{}
	for i, claim := range list.Items {
		state[claim.Name] = &list.Items[i]
	}
	h := &history{states: []map[string]*v1.NodeClaim{state}}
	go func() {
		for change := range changes {
			claim, ok := change.Object.(*v1.NodeClaim)
			if !ok {
				continue
			}
			state = maps.Clone(state)
			if state[claim.Name] = claim; change.Type == watch.Deleted {
				delete(state, claim.Name)
			}
			h.mu.Lock()
			h.states = append(h.states, state)
			h.mu.Unlock()
		}
	}()
	return h
}

// awaitEnd waits until the history, which trails the API server, holds all that the claims went through.
func (s *scenario) awaitEnd(h *history, gone ...v1.NodeClaim) {
	s.t.Helper()
	for _, claim := range gone {
		eventually(s.t, "the history to reach the end of "+claim.Name, func() error {
			h.mu.Lock()
			defer h.mu.Unlock()
			has := func(state map[string]*v1.NodeClaim) bool { return state[claim.Name] != nil }
			if !slices.ContainsFunc(h.states, has) || has(h.states[len(h.states)-1]) {
				return fmt.Errorf("it has %d states", len(h.states))
			}
			return nil
		})
	}
}

// extremes returns the fewest claims that were Ready and not deleted, and the most that were draining.
func (h *history) extremes() (fewestServing, mostDraining int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	fewestServing = math.MaxInt
	for _, state := range h.states {
		serving, draining := 0, 0
		for _, claim := range state {
			switch {
			case !condition.IsTrue(claim, v1.ConditionReady) || condition.IsTrue(claim, v1.ConditionInstanceTerminating):
			case claim.DeletionTimestamp == nil:
				serving++
			default:
				draining++
			}
		}
		fewestServing, mostDraining = min(fewestServing, serving), max(mostDraining, draining)
	}
	return fewestServing, mostDraining
}

// saw reports whether any claim has ever matched.
func (h *history) saw(matches func(*v1.NodeClaim) bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.states, func(state map[string]*v1.NodeClaim) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(state)), matches)
	})
}

// reasons returns every reason that a condition has had on any claim.
func (h *history) reasons(conditionType string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	reasons := sets.New[string]()
	for _, state := range h.states {
		for _, claim := range state {
			if c := condition.Get(claim, conditionType); c != nil {
				reasons.Insert(c.Reason)
			}
		}
	}
	return sets.List(reasons)
}

// requireRolled waits for the old claims to be replaced, one at a time and each only after its successor.
func (s *scenario) requireRolled(h *history, old ...v1.NodeClaim) {
	s.t.Helper()
	s.awaitGone(old...)
	s.awaitRunning(len(old))
	s.awaitEnd(h, old...)
	if serving, draining := h.extremes(); serving < len(old) || draining != 1 {
		s.t.Errorf("during the roll of %d nodes as few as %d served, and as many as %d drained", len(old), serving, draining)
	}
}
