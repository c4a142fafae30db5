package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/kubelet"
)

// availability follows every change of a scenario's pods, so that no dip goes uncounted.
type availability struct {
	mu     sync.Mutex
	ready  map[string]sets.Set[string]
	fewest map[string]int
	// detached counts the pods that were taken out of their ReplicaSets, and unevicted names those that ended otherwise than by eviction.
	detached, unevicted sets.Set[string]
}

// watchAvailability waits until the apps have that many ready pods in all, and counts from then on.
func (s *scenario) watchAvailability(pods int) *availability {
	s.t.Helper()
	s.awaitReady(pods)
	a := &availability{ready: map[string]sets.Set[string]{}, fewest: map[string]int{}, detached: sets.New[string](), unevicted: sets.New[string]()}
	var list corev1.PodList
	changes := s.follow(&list, client.InNamespace(s.name))
	for i := range list.Items {
		a.see(&list.Items[i], false)
	}
	for app, ready := range a.ready {
		a.fewest[app] = len(ready)
	}
	go func() {
		for change := range changes {
			if pod, is := change.Object.(*corev1.Pod); is {
				a.see(pod, change.Type == watch.Deleted)
			}
		}
	}()
	return a
}

func (a *availability) see(pod *corev1.Pod, gone bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	app := pod.Labels["app"]
	if a.ready[app] == nil {
		a.ready[app] = sets.New[string]()
	}
	a.ready[app].Delete(pod.Name)
	if ready, _ := model.PodReady(pod); ready && !gone && pod.DeletionTimestamp == nil {
		a.ready[app].Insert(pod.Name)
	}
	a.fewest[app] = min(a.fewest[app], len(a.ready[app]))
	if model.Detached(pod) {
		a.detached.Insert(pod.Name)
		if gone && !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == "EvictionByEvictionAPI" }) {
			a.unevicted.Insert(pod.Name)
		}
	}
}

func (a *availability) sawDetached() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.detached) > 0
}

func (a *availability) require(t *testing.T, least map[string]int) {
	t.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	for app, pods := range least {
		if a.fewest[app] < pods {
			t.Errorf("%s fell to %d ready pods, want at least %d", app, a.fewest[app], pods)
		}
	}
	if len(a.unevicted) > 0 {
		t.Errorf("%v did not leave through the Eviction API", sets.List(a.unevicted))
	}
}

// awaitReady waits for exactly count pods, all ready and all in their ReplicaSets.
func (s *scenario) awaitReady(count int) {
	s.t.Helper()
	eventually(s.t, fmt.Sprint(count, " ready pods"), func() error {
		var list corev1.PodList
		must(s.t, s.kube.List(s.t.Context(), &list, client.InNamespace(s.name)))
		for _, pod := range list.Items {
			if ready, _ := model.PodReady(&pod); !ready || metav1.GetControllerOf(&pod) == nil || len(list.Items) != count {
				return fmt.Errorf("there are %d, and %s is ready: %t", len(list.Items), pod.Name, ready)
			}
		}
		if len(list.Items) == 0 {
			return errors.New("there are none")
		}
		return nil
	})
}

// serve creates a Deployment whose pods take that long to start, and get twice as long and a little more to do so.
func (s *scenario) serve(name string, replicas int32, cpu string, start time.Duration) *appsv1.Deployment {
	s.t.Helper()
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: app(name), Template: s.template(name, cpu, "100Mi")},
	}
	deployment.Spec.ProgressDeadlineSeconds = new(int32(2*start.Seconds() + 40))
	deployment.Spec.Template.Annotations = map[string]string{kubelet.AnnotationStartSeconds: fmt.Sprint(start.Seconds())}
	s.create(deployment)
	return deployment
}

// moveSingleReplicas has the pods of three Deployments of one replica moved in each of three ways. interfere runs beside each move.
func moveSingleReplicas(t *testing.T, c func(*testing.T) *cluster, interfere func(*scenario, *history, *availability)) {
	for name, test := range map[string]struct {
		types func(*v1.NodePool)
		move  func(*scenario, *v1.NodePool)
	}{
		"Drift": {onLargeNodes, func(s *scenario, pool *v1.NodePool) { s.patch(pool, relabel) }},
		"Consolidation": {requiring(corev1.LabelInstanceTypeStable, "m5.4xlarge"), func(s *scenario, pool *v1.NodePool) {
			s.patch(pool, `{"spec":{"disruption":{"consolidateAfter":"0s"},"template":{"spec":{"requirements":[{"key":%q,"operator":"In","values":["m5.xlarge","m5.4xlarge"]},{"key":%q,"operator":"In","values":["on-demand"]}]}}}}`,
				corev1.LabelInstanceTypeStable, v1.LabelCapacityType)
		}},
		"Rename": {onLargeNodes, func(s *scenario, pool *v1.NodePool) {
			s.pool("renamed", onLargeNodes)
			s.patch(pool, `{"metadata":{"annotations":{%q:"now"}}}`, v1.AnnotationRetiring)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := c(t).scenario(t)
			pool := s.pool("main", test.types)
			const start = 20 * time.Second
			s.serve("plain", 1, oneNodeCPU, start)
			s.serve("guarded", 1, "900m", start)
			scaled := s.serve("scaled", 1, "900m", start)
			s.create(&policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "guarded"},
				Spec:       policyv1.PodDisruptionBudgetSpec{Selector: app("guarded"), MinAvailable: new(intstr.FromInt(1))},
			}, &autoscalingv2.HorizontalPodAutoscaler{
				ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "scaled"},
				Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
					ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "scaled"}, MaxReplicas: 3,
				},
			})
			pods, h, old := s.watchAvailability(3), s.record(), s.claims()
			test.move(s, pool)
			interfere(s, h, pods)
			s.awaitGone(old...)
			s.awaitReady(3)
			pods.require(t, map[string]int{"plain": 1, "guarded": 1, "scaled": 1})
			if must(t, s.kube.Get(t.Context(), client.ObjectKeyFromObject(scaled), scaled)); scaled.Generation != 1 || !pods.sawDetached() {
				t.Errorf("the autoscaled Deployment has the generation %d, and a pod was detached: %t", scaled.Generation, pods.sawDetached())
			}
		})
	}
}

func TestSuccessorsStartFirst(t *testing.T) {
	t.Parallel()
	moveSingleReplicas(t, quiet, func(*scenario, *history, *availability) {})
}

// killLeaderAtEachPhase is an argument of moveSingleReplicas.
func killLeaderAtEachPhase(s *scenario, h *history, pods *availability) {
	claim := func(conditionType string) func() bool {
		return func() bool {
			return h.saw(func(claim *v1.NodeClaim) bool { return condition.IsTrue(claim, conditionType) })
		}
	}
	for i, begun := range []func() bool{
		claim(v1.ConditionDisruptionReason),
		pods.sawDetached,
		func() bool { return h.saw(func(claim *v1.NodeClaim) bool { return claim.DeletionTimestamp != nil }) },
		claim(v1.ConditionInstanceTerminating),
	} {
		must(s.t, wait.PollUntilContextTimeout(s.t.Context(), 20*time.Millisecond, patience, true, func(context.Context) (bool, error) { return begun(), nil }))
		// Another move may just have killed it.
		if leader, err := s.Controllers.Leader(s.t.Context()); err == nil {
			s.t.Logf("phase %d: killing the leader: %v", i+1, s.Controllers.Kill(leader.Pod))
		}
	}
}

func TestASuccessorThatMeetsARolloutOrAScaleDownLeavesNoOrphan(t *testing.T) {
	s := shared(t).scenario(t)
	pool := s.pool("main", onLargeNodes)
	rolled, ended := s.serve("rolled", 1, "100m", 15*time.Second), s.serve("ended", 1, "100m", 15*time.Second)
	pods, old := s.watchAvailability(2), s.claims()
	s.patch(pool, relabel)
	s.awaitEvent("StartingSuccessor", "about to be removed")
	s.patch(rolled, `{"spec":{"template":{"metadata":{"annotations":{"revision":"2"}}}}}`)
	s.scale(ended, 0)
	s.awaitGone(old...)
	s.awaitReady(1)
	pods.require(t, map[string]int{"rolled": 1})
}

func TestASpotNoticeStartsSuccessorsAtOnce(t *testing.T) {
	s := quiet(t).scenario(t)
	s.pool("main", requiring(v1.LabelCapacityType, v1.CapacityTypeSpot))
	s.serve("solo", 1, "100m", 10*time.Second)
	pods, old := s.watchAvailability(1), s.claims()
	must(t, s.AWS.InterruptSpot(awssim.Interruption{InstanceID: s.instanceID(old[0]), NoticeSeconds: 120}))
	s.awaitGone(old...)
	s.awaitReady(1)
	pods.require(t, map[string]int{"solo": 1})
}
