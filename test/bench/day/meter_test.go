package main

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/test/bench/scenario"
)

// pod is named WORKLOAD-SUFFIX, and asks for 100 cores, whose floor is $3.842.
func pod(name string, conditions ...corev1.PodConditionType) *corev1.Pod {
	workload, _, _ := strings.Cut(name, "-")
	template := scenario.Workload{Name: workload, MilliCPU: 100_000}.Deployment().Spec.Template
	p := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	p.UID = types.UID(name)
	for _, condition := range conditions {
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue})
	}
	return p
}

func claim(name, instanceType, providerID string) *v1.NodeClaim {
	c := &v1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelInstanceTypeStable: instanceType}}}
	c.Status.ProviderID = providerID
	return c
}

func TestADayIsMeasuredFromItsFirstSample(t *testing.T) {
	m, now := newMeter(), time.Time{}
	m.now = func() time.Time { return now }
	see := func(errs ...error) {
		t.Helper()
		for _, err := range errs {
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	const ready, evicted = corev1.PodReady, corev1.DisruptionTarget
	daemon, finished, deleted := pod("cni-a", ready, evicted), pod("job0-a", ready), pod("svc0-a", ready, evicted)
	daemon.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
	finished.Status.Phase, deleted.DeletionTimestamp = corev1.PodSucceeded, &metav1.Time{}

	// The warm-up has a launch, a long wait, an eviction and an outage.
	see(m.seeClaim(claim("first", "m5.24xlarge", "i-1"), false), m.seePod(pod("svc0-a"), false))
	now = now.Add(100 * time.Second)
	see(m.seePod(pod("svc0-a", ready), false), m.seePod(pod("svc0-b", ready), false))
	see(m.seePod(pod("svc1-a", ready), false), m.seePod(pod("svc1-a", ready, evicted), true))
	m.sample(0)

	see(m.seePod(daemon, false), m.seePod(pod("job0-a", ready), false), m.seePod(finished, false))
	see(m.seePod(deleted, false), m.seePod(deleted, true), m.seePod(pod("svc0-c"), false), m.seePod(pod("svc0-b", ready), true))
	see(m.seeClaim(claim("second", "m5.24xlarge", "i-2"), false), m.seeClaim(claim("unlaunched", "m5.large", ""), false))
	if got, want := m.sample(3*time.Minute), (sample{Second: 180, Cost: 9.216, Nodes: 2, Waiting: 1, Evictions: 2, Launches: 2, Outages: 2, Started: 4}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}

	now = now.Add(42 * time.Second)
	see(m.seePod(pod("svc0-c", ready), false), m.seeClaim(claim("first", "m5.24xlarge", "i-1"), true))
	m.sample(6 * time.Minute)
	const want = `{"hourlyCost":6.14,"floor":3.84,"overFloor":1.599,"nodes":1.3,"evictions":1,"launches":1,"outages":1,"waitingPodMinutes":2,"p99WaitSeconds":42}`
	if got, err := json.Marshal(m.summarize()); err != nil || string(got) != want {
		t.Errorf("got %s and the error %v, want %s", got, err, want)
	}
}

func TestADayOnWhichNothingRanHasASummary(t *testing.T) {
	m := newMeter()
	m.sample(0)
	if got := m.summarize(); got != (summary{}) {
		t.Errorf("got %+v", got)
	}
}

func TestANodeWithNoPriceIsAnError(t *testing.T) {
	if err := newMeter().seeClaim(claim("odd", "z99.large", "i-1"), false); err == nil {
		t.Error("the node is free")
	}
}
