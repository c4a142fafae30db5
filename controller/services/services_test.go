package services

import (
	"context"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/telemetry/health"
)

func TestHealthFailsWhileWorkIsStuck(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	svc := &Services{Clock: clock, Health: health.NewMonitor(clock)}
	hang := func(name string) {
		t.Helper()
		clock.Step(roundTimeout)
		if err := svc.Health.Check(nil); err != nil {
			t.Errorf("slow work failed the check: %v", err)
		}
		clock.Step(roundGrace + time.Second)
		if err := svc.Health.Check(nil); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("the check gave %v, want it to name %s", err, name)
		}
	}

	svc.Round(t.Context(), "loop", func(context.Context) error {
		hang("loop")
		panic("a round that ends badly has still ended")
	})
	queue := svc.newQueue("reconciler", workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	queue.Add(reconcile.Request{NamespacedName: types.NamespacedName{Name: "claim"}})
	request, _ := queue.Get()
	hang("reconciler of claim")
	queue.Done(request)
	if err := svc.Health.Check(nil); err != nil {
		t.Errorf("with all work ended: %v", err)
	}
}
