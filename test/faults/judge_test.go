package faults

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
)

// story writes a history by hand.
type story struct {
	History
	claims map[string]*v1.NodeClaim
	pods   map[string]*corev1.Pod
}

func (s *story) write(object client.Object, gone bool) {
	s.Writes = append(s.Writes, Write{Revision: int64(len(s.Writes) + 1), Object: object.DeepCopyObject().(client.Object), Gone: gone})
}

func (s *story) claim(name string) {
	s.claims[name] = &v1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelNodePool: "pool"}}}
	s.write(s.claims[name], false)
}

// launch gives the claim a working node of two CPUs.
func (s *story) launch(name, instance string) {
	claim := s.claims[name]
	claim.Status = v1.NodeClaimStatus{ProviderID: "aws:///zone/" + instance, NodeName: name, Capacity: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}}
	s.mark(name, v1.ConditionInitialized)
}

func (s *story) mark(name, conditionType string) {
	condition.SetTrue(s.claims[name], conditionType, time.Now())
	s.write(s.claims[name], false)
}

func (s *story) delete(object client.Object) {
	object.SetDeletionTimestamp(&metav1.Time{Time: time.Now().Add(time.Hour)})
	s.write(object, false)
}

// solo adds a ready pod of a workload that can surge.
func (s *story) solo(name, node string) {
	s.pods[name] = &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{AppLabel: "solo"}}, Spec: corev1.PodSpec{NodeName: node},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	s.write(s.pods[name], false)
}

func (s *story) taintOut(pod string) {
	s.pods[pod].Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Reason: "DeletionByTaintManager"}}
	s.delete(s.pods[pod])
}

func (s *story) census(running string, ended ...string) {
	census := Census{Revision: int64(len(s.Writes)), Time: time.Now(), Running: map[string]string{}, Ended: sets.New(ended...)}
	for id := range strings.FieldsSeq(running) {
		census.Running[id] = "pool"
	}
	s.Censuses = append(s.Censuses, census)
}

// Each story starts with the claims a, b and c, which fill the pool, and with a pod on each of a and b.
func TestJudge(t *testing.T) {
	rules := Rules{CPULimits: map[string]int64{"pool": 6}, Budgets: map[string]int{"pool": 1}, MinAvailable: map[string]int{"web": 1}, Surging: sets.New("solo"), Warned: sets.New("i-c")}
	for name, test := range map[string]struct {
		tell func(*story)
		want string
	}{
		"an orderly replacement": {tell: func(s *story) {
			s.mark("a", v1.ConditionDisruptionReason)
			s.claim("d")
			s.census("i-a i-b i-c i-d")
			s.launch("d", "i-d")
			s.delete(s.claims["c"])
			s.delete(s.claims["a"])
			s.write(s.pods["a"], true)
			s.census("i-b i-c i-d", "i-a")
			s.mark("a", v1.ConditionInstanceTerminating)
			s.delete(s.claims["b"])
			s.write(s.claims["a"], true)
			s.census("i-b i-c i-d", "i-a")
		}},
		"a claim goes first":          {want: "leak: instance i-c", tell: func(s *story) { s.write(s.claims["c"], true); s.census("i-a i-b i-c") }},
		"an instance for nobody":      {want: "duplicate: no claim has recorded the instances [i-x]", tell: func(s *story) { s.census("i-a i-b i-c i-x") }},
		"a second instance":           {want: "duplicate: claim a went from instance i-a", tell: func(s *story) { s.launch("a", "i-x") }},
		"a shared instance":           {want: "duplicate: claims a and d", tell: func(s *story) { s.delete(s.claims["c"]); s.claim("d"); s.launch("d", "i-a") }},
		"a node too many":             {want: "limit: pool pool allows 6 CPUs, and [a b c d] have 8", tell: func(s *story) { s.claim("d"); s.launch("d", "i-d") }},
		"two nodes at once":           {want: "budget: pool pool lets 1 nodes go at once, and [a b]", tell: func(s *story) { s.delete(s.claims["a"]); s.delete(s.claims["b"]) }},
		"two pods at once":            {want: "availability: web must keep 1 pods, and had 0", tell: func(s *story) { s.delete(s.pods["a"]); s.write(s.pods["b"], true) }},
		"a race in the taint manager": {tell: func(s *story) { s.delete(s.pods["a"]); s.taintOut("b") }},
		"a drain by taint":            {want: "availability: web", tell: func(s *story) { s.delete(s.pods["a"]); s.delete(s.claims["b"]); s.taintOut("b") }},
		"a successor first": {tell: func(s *story) {
			s.solo("old", "a")
			s.delete(s.claims["a"])
			s.solo("new", "b")
			s.delete(s.pods["old"])
		}},
		"no successor":              {want: "outage: solo", tell: func(s *story) { s.solo("old", "a"); s.delete(s.claims["a"]); s.delete(s.pods["old"]) }},
		"no drain":                  {want: "undrained: instance i-a", tell: func(s *story) { s.census("i-b i-c", "i-a") }},
		"no wait for a pod to stop": {want: "undrained: instance i-a", tell: func(s *story) { s.delete(s.pods["a"]); s.census("i-b i-c", "i-a") }},
	} {
		t.Run(name, func(t *testing.T) {
			s := &story{claims: map[string]*v1.NodeClaim{}, pods: map[string]*corev1.Pod{}}
			for _, name := range []string{"a", "b", "c"} {
				s.claim(name)
				s.launch(name, "i-"+name)
			}
			for _, name := range []string{"a", "b"} {
				s.pods[name] = &corev1.Pod{
					ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{AppLabel: "web"}},
					Spec:       corev1.PodSpec{NodeName: name}, Status: corev1.PodStatus{Phase: corev1.PodRunning},
				}
				s.write(s.pods[name], false)
			}
			test.tell(s)
			got := Judge(s.History, rules).Violations
			if test.want == "" && len(got) > 0 || test.want != "" && (len(got) != 1 || !strings.Contains(got[0], test.want)) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
