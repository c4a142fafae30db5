package provisioning

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"joiner.dev/joiner/controller/outcomes"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
	"joiner.dev/joiner/test/servicestest"
)

func TestBootingNodesAreNotLaunchedTwice(t *testing.T) {
	w := newWorld(t)
	w.Pool("any")
	w.pending("large", 4, "3", "1Gi")
	w.pending("small", 4, "1", "1Gi")
	w.Lagging = true
	w.round(0)
	claims := w.requireClaims(4, "after the first plan")
	w.rounds(14*time.Minute, retryInterval, nil)
	w.requireClaims(4, "while no informer has shown them and none has joined")
	if !w.Cluster.Nominated(claims[0].Name) {
		t.Error("the nomination ran out while pods were still waiting for the node")
	}
	if got := len(w.Published("Nominated")); got != 8 {
		t.Errorf("there were %d Nominated events for 8 pods", got)
	}
}

func TestLeftoversWaitForTheSchedulerAndNoLonger(t *testing.T) {
	w := newWorld(t)
	w.Pool("any")
	w.pending("large", 4, "3", "1Gi")
	small := w.pending("small", 4, "1", "1Gi")
	w.round(0)
	w.round(time.Second)
	nodes := w.bootAll()

	// The scheduler doubles small pods up, slowly, which leaves two large ones without a place.
	for i, pod := range small {
		w.bind(nodes[i/2].Name, pod)
		w.rounds(2*time.Second, time.Second, nil)
		w.requireClaims(4, "while the scheduler is binding")
	}
	w.rounds(3*time.Second, time.Second, nil)
	w.requireClaims(6, "once the scheduler has stopped")
	if complaints := w.Published("NominationFailed"); len(complaints) > 0 {
		t.Errorf("losing a place was taken for a fault: %q", complaints)
	}
}

func TestLeftoversWaitOutTheSchedulersBacklogForAWhile(t *testing.T) {
	w := newWorld(t)
	w.Pool("any")
	w.pending("large", 1, "4", "1Gi")
	w.round(0)
	w.round(time.Second)
	node := w.bootAll()[0]
	w.bind(node.Name, w.pending("intruder", 1, "1", "1Gi")...)
	others := w.pending("other", 40, "1m", "1Mi")
	w.round(0)
	for second, pod := range others {
		w.bind(node.Name, pod)
		w.round(time.Second)
		if second == 20 {
			w.requireClaims(1, "while the scheduler is busy with other pods")
		}
	}
	w.requireClaims(2, "although the scheduler never rests")
}

func TestNewPodsDoNotWaitForAWave(t *testing.T) {
	w := newWorld(t)
	w.Pool("any")
	w.pending("first", 2, "4", "1Gi")
	w.round(0)
	w.pending("second", 1, "4", "1Gi")
	w.round(time.Second)
	w.requireClaims(3, "after another pod arrived")
}

func TestStragglerDelaysLeftoversBriefly(t *testing.T) {
	w := newWorld(t)
	w.Pool("any")
	w.pending("large", 2, "4", "1Gi")
	w.round(0)
	w.round(time.Second)
	up := w.claims()[0]
	w.boot(up)
	w.bind(up.Name, w.pending("intruder", 1, "1", "1Gi")...)
	w.rounds(stragglerPatience+2*time.Second, time.Second, nil)
	w.requireClaims(3, "with one node taken and the other never coming")
}

func TestAPodSentOnToAStragglerWaitsForIt(t *testing.T) {
	w := newWorld(t)
	w.Pool("any")
	large := w.pending("large", 2, "3", "1Gi")
	small := client.ObjectKeyFromObject(w.pending("small", 1, "1", "1Gi")[0])
	w.round(0)
	w.round(time.Second)
	up := w.Cluster.Claim(w.Cluster.Hint(small).Node).DeepCopy()
	w.boot(up)
	w.round(time.Second)

	// The small pod loses its place, and the other node of the wave has room for it.
	for _, pod := range large {
		if w.Cluster.Hint(client.ObjectKeyFromObject(pod)).Node == up.Name {
			w.bind(up.Name, pod)
		}
	}
	w.bind(up.Name, w.pending("intruder", 1, "1", "1Gi")...)
	w.rounds(3*schedulerPatience, retryInterval, nil)
	if node := w.Cluster.Hint(small).Node; node == "" || node == up.Name {
		t.Errorf("the pod is expected on %q, want the node that has yet to join", node)
	}
	if complaints := w.Published("NominationFailed"); len(complaints) > 0 {
		t.Errorf("the scheduler was blamed for a node that has not joined: %q", complaints)
	}
	w.requireClaims(2, "while the straggler may still come")
}

func TestLongSchedulerQueueIsNoDisagreement(t *testing.T) {
	w := newWorld(t)
	w.Pool("any")
	pods := w.pending("web", 40, "100m", "64Mi")
	w.round(0)
	w.round(time.Second)
	node := w.bootAll()[0]
	for _, pod := range pods {
		w.round(30 * time.Second)
		w.bind(node.Name, pod)
	}
	w.requireClaims(1, "after twenty minutes of binding")
}

func TestNoPodCausesLaunchesWithoutEnd(t *testing.T) {
	for name, test := range map[string]struct {
		// up brings new nodes up in a way that is no use to the pod.
		up    func(w *world)
		most  int
		cause string
	}{
		"the scheduler refuses": {func(w *world) { w.bootAll() }, 3, "the scheduler did not use node"},
		"someone taints each node": {func(w *world) {
			w.bootAll(func(node *corev1.Node) {
				node.Spec.Taints = []corev1.Taint{{Key: "surprise", Effect: corev1.TaintEffectNoSchedule}}
			})
		}, 3, "taints, labels or daemons"},
		"others take each node": {func(w *world) {
			for _, claim := range w.bootAll() {
				w.bind(claim.Name, w.pending("intruder", 1, "2", "1Gi")...)
			}
		}, 13, "other pods took them"},
		"each node is removed": {func(w *world) {
			for _, claim := range w.claims() {
				if claim.Status.ProviderID != "" {
					w.Must(w.Client.Delete(w.t.Context(), claim))
				}
			}
			w.bootAll()
		}, 13, "they were removed"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			pool := w.Pool("any")
			w.pending("picky", 1, "3", "1Gi")
			w.rounds(time.Hour, retryInterval, func() { test.up(w) })
			launched := len(w.Cluster.Claims())
			if launched < maxStrikes || launched > test.most {
				t.Errorf("%d nodes were launched in an hour, want %d to %d", launched, maxStrikes, test.most)
			}
			w.RequireEvent("FailedScheduling", test.cause)

			w.Pool("unrelated", func(pool *v1.NodePool) { pool.Spec.Template.Spec.NodeClassRef.Name = "absent" })
			w.rounds(time.Minute, retryInterval, nil)
			if len(w.Cluster.Claims()) != launched {
				t.Error("a change to another pool lifted the pause")
			}
			pool.Generation++
			w.Must(w.Client.Update(t.Context(), pool))
			w.rounds(2*time.Minute, retryInterval, nil)
			if len(w.Cluster.Claims()) != launched+1 {
				t.Error("editing the pool did not give the pod another try")
			}
		})
	}
}

func TestRecreatedPodsShareTheirCap(t *testing.T) {
	w := newWorld(t)
	w.Pool("any")
	pod := w.pending("job", 1, "3", "1Gi")[0]
	for range 10 {
		w.rounds(3*time.Minute, retryInterval, func() { w.bootAll() })
		w.Cluster.Forget(pod)
		pod = w.pending("job", 1, "3", "1Gi")[0]
	}
	w.requireClaims(maxStrikes, "after ten incarnations of the pod")
}

func TestNodeThatNeverInitializesIsPassedOver(t *testing.T) {
	w := newWorld(t)
	w.Pool("any")
	w.pending("web", 1, "1", "1Gi")
	w.round(0)
	w.join(w.claims()[0])
	w.rounds(startupPatience, retryInterval, nil)
	w.requireClaims(1, "while the node may still initialize")
	w.rounds(time.Minute, retryInterval, nil)
	w.requireClaims(2, "after that")
	w.RequireEvent("NominationFailed", "has not initialized")
}

func TestTypeThatIsTooSmallGivesWayToALargerOne(t *testing.T) {
	w := newWorld(t)
	w.Types = []*model.InstanceType{
		servicestest.InstanceType("a.large", 4, 16, 1), servicestest.InstanceType("b.large", 4, 16, 1.1),
		servicestest.InstanceType("c.large", 4, 16, 1.2), servicestest.InstanceType("a.xlarge", 8, 32, 2),
	}
	w.Pool("any")
	w.pending("tight", 1, "1", "15Gi")
	w.rounds(40*time.Second, retryInterval, func() {
		w.bootAll(shrink)
	})
	var types []string
	for _, claim := range w.requireClaims(2, "after one node proved too small") {
		types = append(types, claim.Labels[corev1.LabelInstanceTypeStable])
	}
	if !slices.Contains(types, "a.xlarge") {
		t.Errorf("launched %v", types)
	}
	w.RequireEvent("NominationFailed", "has 14Gi of memory to allocate instead of the expected 16Gi")
}

func shrink(node *corev1.Node) {
	memory := node.Status.Allocatable[corev1.ResourceMemory]
	memory.Sub(resource.MustParse("2Gi"))
	node.Status.Allocatable[corev1.ResourceMemory] = memory
}

func TestBufferPodsAreNeitherNominatedNorDistrusted(t *testing.T) {
	w := newWorld(t)
	w.Pool("any")
	spare := w.pending("spare", 1, "3", "1Gi")[0]
	w.Cluster.Forget(spare)
	spare.UID, spare.OwnerReferences = "", nil
	w.Cluster.Extend(func(snapshot *model.Snapshot) { snapshot.Pending = append(snapshot.Pending, spare) })
	w.rounds(20*time.Minute, retryInterval, func() { w.bootAll() })
	if claim := w.requireClaims(1, "for one buffer pod")[0]; w.Cluster.Nominated(claim.Name) {
		t.Error("the buffer's node is nominated, so it could never be consolidated")
	}

	taken := w.claims()[0]
	for i := range 2 * freeLaunches {
		w.bind(taken.Name, w.pending("web", 1, "3", "1Gi")...)
		w.rounds(2*retryInterval, retryInterval, nil)
		booted := w.bootAll()
		if len(booted) != 1 {
			t.Fatalf("the buffer was not refilled after it had been used %d times", i+1)
		}
		taken = booted[0]
	}
}

func limited(name corev1.ResourceName, amount string) func(*v1.NodePool) {
	return func(pool *v1.NodePool) { pool.Spec.Limits = corev1.ResourceList{name: resource.MustParse(amount)} }
}

func TestLimitsSurviveARestartWithALaggingCache(t *testing.T) {
	w := newWorld(t)
	w.Pool("capped", limited(corev1.ResourceCPU, "8"))
	w.pending("web", 5, "4", "1Gi")
	w.Lagging = true
	w.round(0)
	w.restart()
	w.Must(CatchUp(t.Context(), w.Services))
	w.rounds(3*time.Minute, retryInterval, nil)
	w.requireClaims(2, "after the restart")
	if events := w.Published("FailedScheduling"); len(events) == 0 || !strings.Contains(events[0], "2 more of") {
		t.Errorf("the events are %q", events)
	}
}

func TestStalePlanCannotOvershoot(t *testing.T) {
	for _, limit := range []func(*v1.NodePool){limited(corev1.ResourceCPU, "4"), limited(v1.ResourceNodes, "1")} {
		w := newWorld(t)
		w.Pool("capped", limit)
		w.pending("web", 1, "4", "1Gi")
		stale := solver.Provision(w.Cluster.Snapshot(), model.Settings{})
		w.round(0)
		if claims, err := Launch(t.Context(), w.Services, "drifted", stale); claims[0] != nil || err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("Launch gave %v, %v", claims, err)
		}
		w.requireClaims(1, "after the stale plan")
	}
}

func TestFailedCreation(t *testing.T) {
	for name, test := range map[string]struct {
		err     error
		applied bool
		// soon is the number of claims after the next round, and later that after a minute.
		soon, later int
	}{
		"refused":      {apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")), false, 1, 1},
		"reply lost":   {context.DeadlineExceeded, true, 1, 1},
		"request lost": {context.DeadlineExceeded, false, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Pool("any")
			w.pending("web", 1, "4", "1Gi")
			working := w.Client
			w.Lagging = true
			w.Client = interceptor.NewClient(working.(client.WithWatch), interceptor.Funcs{
				Create: func(ctx context.Context, c client.WithWatch, object client.Object, _ ...client.CreateOption) error {
					if test.applied {
						w.Must(c.Create(ctx, object))
					}
					return test.err
				},
			})
			if err := w.provisioner.round(t.Context()); err == nil {
				t.Fatal("the failure was not reported")
			}
			w.Client = working
			w.round(retryInterval)
			w.requireClaims(test.soon, "at the next round")
			w.rounds(time.Minute, retryInterval, func() { w.Must(confirmClaims(t.Context(), w.Services)) })
			w.requireClaims(test.later, "a minute later")
		})
	}
}

func TestRefusedLaunch(t *testing.T) {
	refuse := func(w *world) *v1.NodeClaim {
		w.Pool("preferred", func(pool *v1.NodePool) { pool.Spec.Weight = new(int32(100)) })
		w.pending("web", 1, "1", "1Gi")
		w.round(0)
		claim := w.claims()[0]
		condition.SetUnknown(claim, v1.ConditionLaunched, "Unauthorized", "not allowed", w.Time.Now())
		w.Must(w.Client.Status().Update(w.t.Context(), claim))
		w.Outcomes.Failed(claim, outcomes.Failure{Kind: outcomes.Refused})
		return claim
	}
	t.Run("gives way to the next pool", func(t *testing.T) {
		w := newWorld(t)
		w.Pool("fallback")
		refuse(w)
		w.rounds(2*retryInterval, retryInterval, nil)
		if pool := w.requireClaims(1, "after the refusal")[0].Labels[v1.LabelNodePool]; pool != "fallback" {
			t.Errorf("the claim is of pool %s", pool)
		}
	})
	t.Run("holds up no other pod if it cannot be deleted", func(t *testing.T) {
		w := newWorld(t)
		w.Pool("fallback")
		refuse(w)
		w.Client = interceptor.NewClient(w.Client.(client.WithWatch), interceptor.Funcs{
			Delete: func(context.Context, client.WithWatch, client.Object, ...client.DeleteOption) error {
				return errors.New("denied by a webhook")
			},
		})
		w.pending("other", 1, "4", "1Gi")
		w.rounds(2*retryInterval, retryInterval, nil)
		w.requireClaims(2, "after another pod arrived")
	})
	t.Run("keeps trying when there is none", func(t *testing.T) {
		w := newWorld(t)
		claim := refuse(w)
		w.rounds(4*time.Minute, retryInterval, nil)
		if kept := w.requireClaims(1, "after the refusal")[0]; kept.Name != claim.Name {
			t.Error("the claim was replaced by one that can do no better")
		}
		w.RequireEvent("FailedScheduling", "not allowed")
	})
}

func TestObserveModeLaunchesNothing(t *testing.T) {
	w := newWorld(t)
	w.Settings.Observe = true
	w.Pool("any")
	w.pending("web", 2, "4", "1Gi")
	w.rounds(time.Minute, retryInterval, nil)
	w.requireClaims(0, "in observe mode")
	var metric dto.Metric
	w.Must(plannedNodes.WithLabelValues().Write(&metric))
	if planned := metric.GetGauge().GetValue(); planned != 2 {
		t.Errorf("the metric shows %v planned nodes", planned)
	}
}

func TestTerminatingPodsDoNotMakeANodeAMisfit(t *testing.T) {
	w := newWorld(t)
	w.Pool("any")
	w.pending("web", 1, "3", "1Gi")
	w.round(0)
	leaving := w.pending("intruder", 1, "3", "1Gi")[0].DeepCopy()
	leaving.DeletionTimestamp = new(metav1.Now())
	w.bind(w.bootAll()[0].Name, leaving)
	w.rounds(3*retryInterval, retryInterval, nil)
	if complaints := w.Published("NominationFailed"); len(complaints) > 0 {
		t.Errorf("the node was blamed: %q", complaints)
	}
}

func TestNodeThatWasDeletedByForceHoldsNoPods(t *testing.T) {
	w := newWorld(t)
	w.Pool("any")
	w.pending("web", 1, "1", "1Gi")
	w.round(0)
	w.Cluster.Forget(w.join(w.claims()[0]))
	w.rounds(bootPatience+2*retryInterval, retryInterval, nil)
	w.requireClaims(2, "with the first claim's Node gone")
}

// The first round plans and creates the claims; the second finds every pod placed.
func BenchmarkBurstOf20000Pods(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		w := newWorld(b)
		w.Types = []*model.InstanceType{servicestest.InstanceType("m.8xlarge", 32, 128, 1)}
		w.Pool("any")
		for i := range 200 {
			w.pending(fmt.Sprint("web", i), 100, fmt.Sprint(100+i*5, "m"), "1Gi")
		}
		b.StartTimer()
		w.round(0)
		w.round(bootPatience)
	}
}
