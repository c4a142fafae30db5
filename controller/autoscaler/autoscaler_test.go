package autoscaler

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/model"
)

func TestASlowEvictionHoldsUpNoLaunch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newDrainRig(t)
		r.Pool("any")
		r.Create(running("web", nil))
		r.Delete(r.claim)
		evictions := make(chan struct{}, 100)
		r.intercept(interceptor.Funcs{
			SubResourceCreate: func(ctx context.Context, _ client.Client, _ string, _, _ client.Object, _ ...client.SubResourceCreateOption) error {
				evictions <- struct{}{}
				<-ctx.Done()
				return ctx.Err()
			},
		})
		// The loop sleeps on the bubble's clock, which the snapshots' clock follows.
		r.Time.SetTime(time.Now())
		r.Clock = clock.RealClock{}
		r.Cluster.Listen(func(_, _ client.Object) { r.autoscaler.signal() })
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() { _ = r.autoscaler.run(ctx) }()
		wait := func(seconds int) {
			for range 10 * seconds {
				r.Time.Step(time.Second / 10)
				time.Sleep(time.Second / 10)
			}
			synctest.Wait()
		}

		wait(3)
		r.requireClaims(2, "with one for the evicted pod")
		r.pending("new", 2)
		wait(3)
		r.requireClaims(3, "with the eviction still under way")
		if len(evictions) != 1 {
			t.Errorf("there were %d evictions of one pod at once", len(evictions))
		}
	})
}

func TestMemoryIsStoredOnThePool(t *testing.T) {
	r := newRig(t)
	pool := r.Pool("web")
	claim := &v1.NodeClaim{}
	claim.Labels, claim.CreationTimestamp = map[string]string{v1.LabelNodePool: "web"}, pool.CreationTimestamp
	r.Cluster.Report(model.Outcome{Kind: model.NeverRegistered, Claim: claim, Message: "no route"})
	stored := func() (string, bool) {
		r.run(1)
		value, found := r.Cluster.Pool("web").Annotations[engine.AnnotationMemory]
		return value, found
	}
	if value, _ := stored(); !strings.Contains(value, "no route") {
		t.Fatalf("the annotation is %q", value)
	}
	r.Time.Step(48 * time.Hour)
	if value, found := stored(); found {
		t.Errorf("with every back-off forgotten the annotation is %q", value)
	}
}
