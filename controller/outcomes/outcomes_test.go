package outcomes

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

type fixture struct {
	*Log
	time *clocktesting.FakeClock
}

func newFixture() fixture {
	clock := clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	return fixture{NewLog(clock), clock}
}

// claim is created now, and its outcome is known a little later.
func (f fixture) claim() *v1.NodeClaim {
	defer f.time.Step(2 * time.Second)
	return &v1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1.LabelNodePool: "p"}, CreationTimestamp: metav1.NewTime(f.time.Now())}}
}

func (f fixture) pool() model.Pool {
	snapshot := &model.Snapshot{Pools: []model.Pool{{NodePool: &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "p"}}}}}
	f.Amend(snapshot)
	return snapshot.Pools[0]
}

// pause waits until the pool may launch again.
func (f fixture) pause() time.Duration {
	began := f.time.Now()
	for f.pool().Unusable != "" {
		f.time.Step(time.Second)
	}
	return f.time.Since(began)
}

func TestDeadInstancesDoubleThePauseOnceARound(t *testing.T) {
	f := newFixture()
	for _, minutes := range []int{1, 2, 4, 8, 16, 32, 32} {
		for _, claim := range []*v1.NodeClaim{f.claim(), f.claim(), f.claim()} {
			f.Failed(claim, Failure{Kind: Stillborn})
		}
		if got := f.pause(); got != time.Duration(minutes)*time.Minute {
			t.Fatalf("paused for %s, want %dm", got, minutes)
		}
		if weight := f.pool().NodePool.Spec.Weight; weight == nil || *weight >= 0 {
			t.Fatal("the pool is preferred again as soon as its pause is over")
		}
	}
	f.Failed(f.claim(), Failure{Kind: Stillborn})
	if f.Reset("p"); f.pause() != 0 || f.Troubled("p") {
		t.Error("an edit did not clear the pool's record")
	}
}

func TestOneBadMachineAmongGoodOnesPausesNothing(t *testing.T) {
	f := newFixture()
	bad := f.claim()
	f.Registered(f.claim())
	if f.Failed(bad, Failure{Kind: Stillborn}); f.pause() != 0 || f.Troubled("p") {
		t.Error("the pool was held back")
	}
}

func TestShortagesDemoteAndThenSlowDown(t *testing.T) {
	f := newFixture()
	for round := 1; round <= freeRounds+1; round++ {
		f.Failed(f.claim(), Failure{Kind: Shortage})
		if troubled, paused := f.Troubled("p"), f.pause() > 0; troubled != (round > 1) || paused != (round > freeRounds) {
			t.Errorf("round %d: troubled is %t and paused %t", round, troubled, paused)
		}
	}
	if f.time.Step(demotion); f.pool().NodePool.Spec.Weight != nil {
		t.Error("the pool never got its rank back")
	}
}

func TestRegistrationLooksAtTheLastFour(t *testing.T) {
	f := newFixture()
	for i, step := range []struct {
		timedOut bool
		want     metav1.ConditionStatus
	}{{true, "Unknown"}, {true, "False"}, {false, "False"}, {false, "False"}, {false, "True"}, {true, "True"}, {true, "False"}} {
		if step.timedOut {
			f.Failed(f.claim(), Failure{Kind: Stillborn, TimedOut: true})
		} else {
			f.Registered(f.claim())
		}
		if got, _ := f.Registration("p"); got != step.want {
			t.Errorf("step %d: %s, want %s", i, got, step.want)
		}
	}
}
