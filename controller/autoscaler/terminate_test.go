package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"joiner.dev/joiner/controller/kube"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// drainRig has the node "a".
type drainRig struct {
	*rig
	claim *v1.NodeClaim
	node  *corev1.Node
}

func newDrainRig(t *testing.T, edits ...func(*v1.NodeClaim, *corev1.Node)) drainRig {
	r := drainRig{rig: newRig(t)}
	r.claim, r.node = r.Node("a", "pool", edits...)
	return r
}

func (r drainRig) expect(state string, objects bool) {
	r.t.Helper()
	if claim, node := r.Exists(r.claim), r.Exists(r.node); r.state != state || claim != objects || node != objects {
		r.t.Fatalf("the instance is %q, claim %t, Node %t; want %q and %t", r.state, claim, node, state, objects)
	}
}

func TestFinalizersOutlastTheInstance(t *testing.T) {
	for _, first := range []string{"claim", "Node"} {
		t.Run(first, func(t *testing.T) {
			r, web := newDrainRig(t), running("web", nil)
			r.Create(web)
			var released []string
			r.Cluster.Listen(func(before, after client.Object) {
				if before != nil && after == nil {
					released = append(released, fmt.Sprintf("%T", before))
				}
			})
			r.Delete(map[string]client.Object{"claim": r.claim, "Node": r.node}[first])
			r.run(6)
			r.expect("running", true)
			if r.Exists(web) || !r.Deleted(r.claim) || !r.Deleted(r.node) || !model.HasTaint(r.node, v1.DisruptedTaint()) || r.node.Spec.Unschedulable {
				t.Fatalf("pod %t, claim %v, node %v", r.Exists(web), r.claim, r.node)
			}
			r.run(2)
			r.expect("shutting-down", true)
			r.run(5)
			r.expect("", false)
			if got := fmt.Sprint(released); got != "[*v1.Pod *v1.Node *v1.NodeClaim]" {
				t.Errorf("the objects went in the order %s", got)
			}
		})
	}
}

func TestAPodThatTheCacheMissesStopsTheTermination(t *testing.T) {
	r, late := newDrainRig(t), running("late", protection)
	r.Delete(r.claim)
	r.run(5)
	r.unseen(func() { r.Create(late) })
	r.run(60)
	r.expect("running", true)
	r.RequireEvent("FailedDraining", "Waiting to drain: pod default/late is annotated")
	r.Delete(late)
	r.run(6)
	r.expect("", false)
}

func TestANodeThatTheCacheMissesIsDrained(t *testing.T) {
	for name, test := range map[string]struct{ recorded, cached bool }{
		"no Node":                             {recorded: true},
		"no Node, and the claim lacks it":     {},
		"a Node from before its registration": {cached: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newDrainRig(t, func(claim *v1.NodeClaim, node *corev1.Node) {
				node.Labels[v1.LabelRegistered] = "true"
				if !test.recorded {
					claim.Status = v1.NodeClaimStatus{ProviderID: claim.Status.ProviderID}
				}
			})
			web := running("web", nil)
			r.Create(running("job", protection), web)
			r.Delete(r.claim)
			r.Lagging = true
			r.Cluster.Forget(r.node)
			if test.cached {
				old := r.node.DeepCopy()
				old.Spec.Taints = []corev1.Taint{v1.UnregisteredTaint()}
				r.Cluster.Observe(old)
			}
			r.run(20)
			r.expect("running", true)
			if r.Exists(web) {
				t.Error("the pod that nothing protects was not evicted")
			}
		})
	}
}

func TestAClaimIsNotTerminatedAsItWasBeforeItsLaunch(t *testing.T) {
	r := newDrainRig(t)
	r.Create(running("job", protection))
	old := r.claim.DeepCopy()
	old.Status = v1.NodeClaimStatus{}
	r.Cluster.Observe(old)
	r.Lagging = true
	r.Must(kube.DeleteClaim(t.Context(), r.Services, r.claim, "", model.Cause{}, false))
	r.run(20)
	r.expect("running", true)
}

func TestARefusedEvictionIsShownAndRetried(t *testing.T) {
	r, web := newDrainRig(t), running("web", nil)
	r.Create(web)
	r.Delete(r.claim)
	restore := r.intercept(interceptor.Funcs{
		SubResourceCreate: func(context.Context, client.Client, string, client.Object, client.Object, ...client.SubResourceCreateOption) error {
			return apierrors.NewTooManyRequests("a webhook says no", 0)
		},
	})
	r.run(30)
	r.expect("running", true)
	r.RequireEvent("FailedDraining", "Evicting pod default/web failed and will be retried: a webhook says no")
	restore()
	r.run(20)
	r.expect("", false)
}

func TestAPodIsDeletedAtTheDeadline(t *testing.T) {
	r := newDrainRig(t, func(claim *v1.NodeClaim, _ *corev1.Node) {
		claim.Annotations = map[string]string{v1.AnnotationTerminationTimestamp: "2030-01-01T00:00:00Z"}
	})
	r.Create(running("job", protection))
	r.Delete(r.claim)
	r.run(12)
	r.expect("", false)
	r.RequireEvent("Disrupted", "must be terminated by 2030-01-01T00:00:00Z")
}

func TestOnlyAnInstanceThatHasEndedSkipsItsDrain(t *testing.T) {
	for _, test := range []struct {
		ready   corev1.ConditionStatus
		state   string
		skipped bool
	}{{corev1.ConditionTrue, "", false}, {corev1.ConditionUnknown, "", true}, {corev1.ConditionUnknown, "running", false}} {
		r := newDrainRig(t, func(_ *v1.NodeClaim, node *corev1.Node) { node.Status.Conditions[0].Status = test.ready })
		r.Create(running("job", protection))
		r.state = test.state
		r.Delete(r.claim)
		r.run(2)
		r.expect(test.state, !test.skipped)
	}
}

func TestANodeThatNeverRegisteredIsNotDrained(t *testing.T) {
	r := newDrainRig(t, func(claim *v1.NodeClaim, node *corev1.Node) {
		claim.Status.Conditions, node.Finalizers, node.Spec.Taints = nil, nil, []corev1.Taint{v1.UnregisteredTaint()}
	})
	r.Delete(r.claim)
	r.run(1)
	r.expect("shutting-down", true)
	r.run(5)
	r.expect("", false)
}

func TestALaunchThatWasNeverRecordedIsTerminated(t *testing.T) {
	r := newDrainRig(t, func(claim *v1.NodeClaim, node *corev1.Node) { claim.Status, node.Name = v1.NodeClaimStatus{}, "other" })
	r.Delete(r.claim)
	r.run(6)
	if r.state != "" || r.Exists(r.claim) {
		t.Errorf("the instance is %q, and the claim exists: %t", r.state, r.Exists(r.claim))
	}
}

func TestANodeWithoutAClaimIsDrainedAndTerminated(t *testing.T) {
	r := newDrainRig(t, func(claim *v1.NodeClaim, _ *corev1.Node) { claim.Finalizers = nil })
	r.Create(running("web", nil))
	r.Delete(r.claim, r.node)
	r.run(12)
	r.expect("", false)
	r.RequireEvent("Evicted", "Evicted from node a")
}

func TestEveryNodeOfAnInstanceIsReleased(t *testing.T) {
	r := newDrainRig(t)
	twin := r.node.DeepCopy()
	twin.Name, twin.ResourceVersion = "twin", ""
	r.Create(twin)
	r.Delete(twin)
	r.run(13)
	r.expect("", false)
	if r.Exists(twin) {
		t.Error("the second Node is still there")
	}
}

func TestTerminationWaitsForEC2(t *testing.T) {
	r := newDrainRig(t)
	r.terminateErr = errors.New("ec2:TerminateInstances is denied")
	r.Delete(r.claim)
	r.run(20)
	r.expect("running", true)
	r.RequireEvent("FailedTermination", r.terminateErr.Error())
	r.terminateErr = nil
	r.run(20)
	r.expect("", false)
}

func TestAProviderIDThatNamesNoInstanceHoldsUpNothing(t *testing.T) {
	for _, id := range []string{"kind://docker/a/b", "aws:///zone-a/", "i-a", ""} {
		for _, orphan := range []bool{false, true} {
			if id == "" && !orphan {
				continue // Such a claim has no Node, and EC2 is asked what it launched.
			}
			t.Run(fmt.Sprint(id, " orphan=", orphan), func(t *testing.T) {
				r := newDrainRig(t, func(claim *v1.NodeClaim, node *corev1.Node) {
					claim.Status.ProviderID, node.Spec.ProviderID = id, id
					node.Labels[v1.LabelNodeClass], node.Status.Conditions = "default", nil
					if orphan {
						claim.Finalizers = nil
					}
				})
				r.Create(running("web", nil))
				r.Delete(r.claim)
				if orphan {
					r.Delete(r.node)
				}
				r.run(10)
				r.expect("running", false)
				r.RequireEvent("Evicted", "web")
				r.RequireEvent("InvalidProviderID", "No instance is terminated")
			})
		}
	}
}
