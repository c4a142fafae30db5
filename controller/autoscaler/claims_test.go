package autoscaler

import (
	"context"
	"errors"
	"testing"

	dto "github.com/prometheus/client_model/go"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

func TestClaimsThatTheCacheMissesAreNotLaunchedTwice(t *testing.T) {
	r := newRig(t)
	r.Pool("any")
	r.pending("web", 4)
	r.Lagging = true
	r.run(300)
	r.requireClaims(4, "while no informer has shown them")
	if got := r.Published("Nominated"); len(got) != 4 {
		t.Errorf("4 pods were told %q", got)
	}
}

func TestLimitsSurviveARestartWithALaggingCache(t *testing.T) {
	r := newRig(t)
	r.Pool("capped", func(pool *v1.NodePool) {
		pool.Spec.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8")}
	})
	r.pending("web", 5)
	r.Lagging = true
	r.run(2)
	r.requireClaims(2, "before the restart")
	r.Restart()
	r.autoscaler = newAutoscaler(r.Services, r)
	r.Must(CatchUp(t.Context(), r.Services))
	r.run(180)
	r.requireClaims(2, "after the restart")
	r.RequireEvent("FailedScheduling", "2 more of")
}

func TestFailedCreation(t *testing.T) {
	for name, test := range map[string]struct {
		err     error
		applied bool
		// soon is the number of claims after ten seconds.
		soon int
	}{
		"refused":      {apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")), false, 1},
		"reply lost":   {context.DeadlineExceeded, true, 1},
		"request lost": {context.DeadlineExceeded, false, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Pool("any")
			r.pending("web", 1)
			r.Lagging = true
			restore := r.intercept(interceptor.Funcs{Create: func(ctx context.Context, c client.WithWatch, object client.Object, _ ...client.CreateOption) error {
				if test.applied {
					return errors.Join(c.Create(ctx, object), test.err)
				}
				return test.err
			}})
			r.run(2)
			r.RequireEvent("FailedCreatingNodeClaim", test.err.Error())
			restore()
			r.run(10)
			r.requireClaims(test.soon, "soon afterwards")
			for range 6 {
				r.Must(confirmClaims(t.Context(), r.Services))
				r.run(10)
			}
			r.requireClaims(1, "a minute later")
		})
	}
}

func TestAClaimThatHasJustLaunchedIsNotGivenUp(t *testing.T) {
	r := newRig(t)
	r.Pool("preferred", func(pool *v1.NodePool) { pool.Spec.Weight = new(int32(100)) })
	r.Pool("fallback")
	r.pending("web", 1)
	r.run(2)
	claim := &r.requireClaims(1, "after the first plan")[0]
	condition.SetUnknown(claim, v1.ConditionLaunched, "Unauthorized", "not allowed", r.Time.Now())
	r.Must(r.Client.Status().Update(t.Context(), claim))
	r.Cluster.Report(model.Outcome{Kind: model.LaunchRefused, Claim: claim.DeepCopy()})
	r.Lagging = true
	condition.SetTrue(claim, v1.ConditionLaunched, r.Time.Now())
	r.Must(r.Client.Status().Update(t.Context(), claim))
	r.run(20)
	if r.Deleted(claim) || len(r.Published("LaunchFailed")) > 0 {
		t.Error("the claim was given up on the word of a stale cache")
	}
}

func TestObserveModeWritesNothing(t *testing.T) {
	r := newRig(t)
	r.Settings.Observe = true
	r.Pool("any")
	r.Node("a", "any", func(_ *v1.NodeClaim, node *corev1.Node) {
		node.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	})
	deleted, _ := r.Node("b", "other")
	r.Delete(deleted)
	r.pending("web", 2)
	r.Cluster.Listen(func(before, after client.Object) {
		if before != nil || after != nil {
			t.Errorf("there was a write: %v became %v", before, after)
		}
	})
	r.run(60)
	var metric dto.Metric
	r.Must(plannedNodes.WithLabelValues().Write(&metric))
	if planned := metric.GetGauge().GetValue(); planned != 2 {
		t.Errorf("the metric shows %v planned nodes", planned)
	}
	r.RequireEvent("ConsolidationCandidate", "remove a")
}
