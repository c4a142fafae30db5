package nodeclaim

import (
	"cmp"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/test/controllertest"
)

func TestNotePodEvent(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(seconds int) time.Time {
		if seconds < 0 {
			return time.Time{}
		}
		return start.Add(time.Duration(seconds) * time.Second)
	}
	const none = -1
	for name, test := range map[string]struct {
		after                  v1.Duration
		written, latest, now   int
		wantWritten, wantNext  int
		wantConsolidatableTrue bool
	}{
		"counts from initialization":        {"30s", none, none, 10, none, 30, false},
		"is reached":                        {"30s", none, none, 30, none, none, true},
		"restarts at a pod event":           {"30s", 5, 40, 40, 40, 70, false},
		"counts an event it cannot write":   {"5s", 40, 47, 48, 40, 50, false},
		"is always reached at zero":         {"0s", none, 40, 40, 40, none, true},
		"is never reached when it is Never": {v1.Never, none, none, 9999, none, none, false},
	} {
		t.Run(name, func(t *testing.T) {
			claim := &v1.NodeClaim{Status: v1.NodeClaimStatus{LastPodEventTime: metav1.NewTime(at(test.written))}}
			condition.SetTrue(claim, v1.ConditionInitialized, start)
			condition.SetTrue(claim, v1.ConditionConsolidatable, start)
			pool := &v1.NodePool{Spec: v1.NodePoolSpec{Disruption: v1.Disruption{ConsolidateAfter: test.after}}}
			next := notePodEvent(claim, pool, nil, at(test.latest), at(test.now))
			if !next.Equal(at(test.wantNext)) || !claim.Status.LastPodEventTime.Time.Equal(at(test.wantWritten)) ||
				condition.IsTrue(claim, v1.ConditionConsolidatable) != test.wantConsolidatableTrue {
				t.Errorf("next is %s and the status %v", next, claim.Status)
			}
		})
	}
}

// A pod is bound 20 seconds after the node came up, and may end 10 seconds later.
func TestConsolidatableAgreesWithTheDecision(t *testing.T) {
	for name, test := range map[string]struct {
		after         v1.Duration
		restartPolicy corev1.RestartPolicy
		ends          bool
		// from is the second from which the node may be consolidated, or -1.
		from int
	}{
		"a service":             {"1m", corev1.RestartPolicyAlways, false, 80},
		"a service that ends":   {"1m", corev1.RestartPolicyAlways, true, 90},
		"a job that runs on":    {"1m", corev1.RestartPolicyNever, false, 80},
		"a job that ends early": {"1m", corev1.RestartPolicyNever, true, 60},
		"no wait":               {"0s", corev1.RestartPolicyAlways, false, 0},
		"consolidation off":     {v1.Never, corev1.RestartPolicyAlways, false, -1},
	} {
		t.Run(name, func(t *testing.T) {
			w := controllertest.New(t)
			w.Pool("web", func(pool *v1.NodePool) { pool.Spec.Disruption.ConsolidateAfter = test.after })
			w.Node("a", "web")
			pod := &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: "p", OwnerReferences: []metav1.OwnerReference{{Kind: "Job", Name: "p", Controller: new(true)}}},
				Spec:       corev1.PodSpec{NodeName: "a", RestartPolicy: test.restartPolicy},
			}
			// The reconciler runs only when a change or its own timer calls for it.
			events, due := &podEvents{svc: w.Services}, w.Time.Now()
			w.Cluster.Listen(func(before, after client.Object) {
				if len(events.affected(before, after)) > 0 {
					due = w.Time.Now()
				}
			})
			for second := range 120 {
				if second == 20 {
					w.Create(pod)
				} else if second == 30 && test.ends {
					w.Delete(pod)
				}
				if !w.Time.Now().Before(due) {
					result, err := events.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKey{Name: "a"}})
					w.Must(err)
					due = w.Time.Now().Add(cmp.Or(result.RequeueAfter, time.Hour))
				}
				snapshot := w.Cluster.Snapshot()
				node := &snapshot.Nodes[0]
				blocker := eligibility.New(snapshot, nil, snapshot.Now).Node(node, eligibility.Underutilized)
				if want := test.from >= 0 && second >= test.from; node.Is(v1.ConditionConsolidatable) != want || (blocker == nil) != want {
					t.Fatalf("at second %d the conditions are %v, and the blocker is %v", second, node.Claim.Status.Conditions, blocker)
				}
				w.Time.Step(time.Second)
			}
		})
	}
}
