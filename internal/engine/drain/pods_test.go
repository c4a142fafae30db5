package drain

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "joiner.dev/joiner/internal/api/v1"
)

var now = time.Date(2026, time.January, 5, 12, 0, 0, 0, time.UTC)

type trait func(*corev1.Pod)

func pod(name string, traits ...trait) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name)}, Spec: corev1.PodSpec{NodeName: "node"}}
	for _, apply := range traits {
		apply(pod)
	}
	return pod
}

func daemon(pod *corev1.Pod) {
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "agent", Controller: new(true)}}
}
func critical(pod *corev1.Pod) { pod.Spec.PriorityClassName = "system-cluster-critical" }
func finished(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }
func tolerant(pod *corev1.Pod) {
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}
func mirror(pod *corev1.Pod) { pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "x"} }
func pinned(pod *corev1.Pod) { pod.Annotations = map[string]string{v1.AnnotationDoNotDisrupt: "true"} }

func graceOf(seconds int64) trait {
	return func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = &seconds }
}

func endingIn(span time.Duration) trait {
	return func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(now.Add(span))) }
}

func asking(cpu, memory string) trait {
	return func(pod *corev1.Pod) {
		requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
		pod.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}
	}
}

func TestNextStepOfADrain(t *testing.T) {
	type pods = []*corev1.Pod
	type outcome struct {
		Evict, Force, Protected []string
		Remaining               int
	}
	tiers := pods{pod("dns-agent", critical, daemon), pod("dns", critical), pod("logs", daemon), pod("web")}
	for name, test := range map[string]struct {
		drain podsOfNode
		want  outcome
	}{
		"ordinary pods first":   {podsOfNode{pods: tiers}, outcome{Evict: []string{"web"}, Remaining: 4}},
		"then daemons":          {podsOfNode{pods: tiers[:3]}, outcome{Evict: []string{"logs"}, Remaining: 3}},
		"then critical pods":    {podsOfNode{pods: tiers[:2]}, outcome{Evict: []string{"dns"}, Remaining: 2}},
		"a tier must be gone":   {podsOfNode{pods: pods{pod("web", endingIn(-time.Minute)), pod("logs", daemon)}}, outcome{Remaining: 2}},
		"but not for ever":      {podsOfNode{pods: pods{pod("web", endingIn(-61*time.Second)), pod("logs", daemon)}}, outcome{Evict: []string{"logs"}, Remaining: 1}},
		"some are left alone":   {podsOfNode{pods: pods{pod("a", finished), pod("b", tolerant), pod("c", mirror)}, deadline: now}, outcome{}},
		"protection holds back": {podsOfNode{pods: pods{pod("job", pinned), pod("web"), pod("logs", daemon)}}, outcome{Evict: []string{"web"}, Protected: []string{"job"}, Remaining: 3}},
		"largest first": {
			podsOfNode{pods: pods{pod("small", asking("100m", "1Gi")), pod("cpu", asking("2", "1Gi")), pod("memory", asking("100m", "16Gi"))}},
			outcome{Evict: []string{"memory", "cpu", "small"}, Remaining: 3},
		},
		"a deadline reaches each pod by its own grace": {
			podsOfNode{pods: pods{pod("slow", pinned, graceOf(60)), pod("quick", pinned, graceOf(59)), pod("dns", critical, graceOf(1<<62))}, deadline: now.Add(time.Minute)},
			outcome{Force: []string{"slow", "dns"}, Protected: []string{"quick"}, Remaining: 3},
		},
		"a deadline shortens an eviction": {
			podsOfNode{pods: pods{pod("late", endingIn(time.Hour)), pod("timely", endingIn(time.Minute))}, deadline: now.Add(time.Minute)},
			outcome{Force: []string{"late"}, Remaining: 2},
		},
		"past the deadline a dead kubelet is not awaited": {podsOfNode{pods: pods{pod("web", endingIn(0))}, deadline: now.Add(-time.Second)}, outcome{}},
		"on a notice pods wait for room while they can": {
			podsOfNode{pods: pods{pod("placed"), pod("quick"), pod("slow", graceOf(90))}, reclaim: now.Add(110 * time.Second)},
			outcome{Evict: []string{"placed", "slow"}, Remaining: 3},
		},
		"a notice holds no daemon": {podsOfNode{pods: pods{pod("logs", daemon)}, reclaim: now.Add(2 * time.Minute)}, outcome{Evict: []string{"logs"}, Remaining: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			test.drain.now, test.drain.hasRoom = now, func(pod *corev1.Pod) bool { return pod.Name == "placed" }
			names := func(pods []*corev1.Pod) (names []string) {
				for _, pod := range pods {
					names = append(names, pod.Name)
				}
				return names
			}
			batch := test.drain.next()
			if diff := cmp.Diff(test.want, outcome{names(batch.evict), names(batch.force), names(batch.protected), batch.remaining}); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
