package termination

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/test/machinetest"
)

var errNotFound = &ec2.Error{Kind: ec2.NotFound, Err: errors.New("no such instance")}

// rig is the machine "node", on an instance that takes one more call to go than it takes to be told.
type rig struct {
	*machinetest.Env
	*reconciler
	claim *v1.NodeClaim
	node  *corev1.Node

	state   string
	shifted []string
	refusal error
}

func newRig(t *testing.T, edits ...func(*v1.NodeClaim, *corev1.Node)) *rig {
	r := &rig{Env: machinetest.New(t), state: "running"}
	r.reconciler = &reconciler{svc: r.Services, cloud: r}
	r.claim, r.node = r.Machine("node", "pool", edits...)
	return r
}

func (r *rig) Get(_ context.Context, id string) (*ec2.Instance, error) {
	if r.state == "" {
		return nil, errNotFound
	}
	return &ec2.Instance{ID: id, State: r.state}, nil
}

func (r *rig) InstanceOf(ctx context.Context, _ *v1.NodeClaim) (*ec2.Instance, error) {
	return r.Get(ctx, "i-node")
}
func (r *rig) ShiftedZones() []string { return r.shifted }

func (r *rig) Terminate(_ context.Context, id string) error {
	switch {
	case r.refusal != nil:
		return r.refusal
	case id != "i-node":
		return errors.New("another instance: " + id)
	case r.state == "running":
		r.state = "shutting-down"
		return nil
	}
	r.state = ""
	return errNotFound
}

func (r *rig) pass() (err error) {
	for _, kind := range []string{kindNode, kindClaim} {
		_, failure := r.Reconcile(r.Ctx, reconcile.Request{NamespacedName: types.NamespacedName{Namespace: kind, Name: "node"}})
		err = errors.Join(err, failure)
	}
	return err
}

func (r *rig) run(seconds int) {
	for range seconds {
		r.Sync()
		r.Must(r.pass())
		r.Time.Step(time.Second)
	}
}

func (r *rig) expect(t *testing.T, state string, objects bool) {
	t.Helper()
	if claim, node := r.Exists(r.claim), r.Exists(r.node); r.state != state || claim != objects || node != objects {
		t.Fatalf("the instance is %q, claim %t, Node %t; want %q and %t\n%s", r.state, claim, node, state, objects, r.Told())
	}
}

func TestFinalizersOutlastTheInstance(t *testing.T) {
	for _, first := range []string{kindClaim, kindNode} {
		r := newRig(t)
		web := pod("web")
		r.Create(web)
		r.Must(r.Client.Delete(r.Ctx, map[string]client.Object{kindClaim: r.claim, kindNode: r.node}[first]))
		r.run(5)
		r.expect(t, "running", true)
		if r.Exists(web) || !r.Deleted(r.claim) || !r.Deleted(r.node) || !slices.Contains(r.node.Spec.Taints, v1.DisruptedTaint()) || r.node.Spec.Unschedulable {
			t.Fatalf("after deleting the %s: pod %t, claim %v, node %v", first, r.Exists(web), r.claim, r.node)
		}
		r.run(1)
		r.expect(t, "shutting-down", true)
		r.run(1)
		r.expect(t, "", false)
	}
}

func TestAPodThatTheCacheMissesStopsTheTermination(t *testing.T) {
	r := newRig(t)
	r.Must(r.Client.Delete(r.Ctx, r.claim))
	r.run(5)
	r.Sync()
	late := pod("late", pinned)
	r.Create(late)
	r.Must(r.pass())
	r.run(60)
	r.expect(t, "running", true)
	if !strings.Contains(r.Told(), "FailedDraining: Waiting to drain: pod default/late is annotated") {
		t.Errorf("the events do not name the pod:\n%s", r.Told())
	}
	r.Must(r.Client.Delete(r.Ctx, late))
	r.run(2)
	r.expect(t, "", false)
}

func TestANodeThatTheCacheMissesIsDrained(t *testing.T) {
	for name, test := range map[string]struct{ recorded, cached bool }{
		"no Node":                             {recorded: true},
		"no Node, and the claim lacks it":     {},
		"a Node from before its registration": {cached: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(claim *v1.NodeClaim, node *corev1.Node) {
				if node.Labels[v1.LabelRegistered] = "true"; !test.recorded {
					claim.Status = v1.NodeClaimStatus{ProviderID: claim.Status.ProviderID}
				}
			})
			r.Create(pod("web", pinned))
			r.Must(r.Client.Delete(r.Ctx, r.claim))
			r.Sync()
			if r.Cluster.Forget(r.node); test.cached {
				old := r.node.DeepCopy()
				old.Spec.Taints = []corev1.Taint{v1.UnregisteredTaint()}
				r.Cluster.Observe(old)
			}
			r.Must(r.pass())
			r.expect(t, "running", true)
		})
	}
}

func TestVolumesAreAwaitedUntilTheDeadline(t *testing.T) {
	attach := func(r *rig, volume string) {
		r.Create(&storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: volume},
			Spec: storagev1.VolumeAttachmentSpec{NodeName: "node", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume}}})
	}
	r := newRig(t, func(claim *v1.NodeClaim, _ *corev1.Node) { claim.Spec.TerminationGracePeriod = "10m" })
	agent := pod("agent", tolerant)
	agent.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "scratch"}}}}
	r.Create(agent, &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "scratch"}, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "agents"}})
	attach(r, "agents")
	attach(r, "data")
	r.Must(r.Client.Delete(r.Ctx, r.claim))
	r.run(10)
	r.expect(t, "running", true)
	if c := condition.Get(r.claim, v1.ConditionVolumesDetached); c.Reason != "AwaitingVolumeDetachment" || c.Message != "still attached: data" {
		t.Errorf("while waiting: %v", c)
	}
	r.Time.SetTime(r.claim.DeletionTimestamp.Add(10 * time.Minute))
	r.run(1)
	r.expect(t, "shutting-down", true)
	if c := condition.Get(r.claim, v1.ConditionVolumesDetached); c.Status != metav1.ConditionFalse || c.Reason != "TerminationGracePeriodElapsed" {
		t.Errorf("at the deadline: %v", c)
	}
}

func TestOnlyADeadMachineSkipsItsDrain(t *testing.T) {
	for _, ready := range []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionUnknown} {
		r := newRig(t, func(_ *v1.NodeClaim, node *corev1.Node) { node.Status.Conditions[0].Status = ready })
		r.Create(pod("job", pinned))
		r.state = ""
		r.Must(r.Client.Delete(r.Ctx, r.claim))
		r.run(2)
		r.expect(t, "", ready == corev1.ConditionTrue)
	}
}

func TestAMachineThatNeverRegisteredIsNotDrained(t *testing.T) {
	r := newRig(t, func(claim *v1.NodeClaim, node *corev1.Node) {
		claim.Status.Conditions, node.Finalizers, node.Spec.Taints = nil, nil, []corev1.Taint{v1.UnregisteredTaint()}
	})
	r.Must(r.Client.Delete(r.Ctx, r.claim))
	r.run(2)
	r.expect(t, "", false)
}

func TestALaunchThatWasNeverRecordedIsTerminated(t *testing.T) {
	r := newRig(t, func(claim *v1.NodeClaim, _ *corev1.Node) { claim.Status = v1.NodeClaimStatus{} })
	r.Must(r.Client.Delete(r.Ctx, r.claim))
	r.run(2)
	if r.state != "" || r.Exists(r.claim) {
		t.Errorf("the instance is %q, and the claim exists: %t", r.state, r.Exists(r.claim))
	}
}

func TestANodeWithoutAClaimIsDrainedAndTerminated(t *testing.T) {
	r := newRig(t, func(claim *v1.NodeClaim, _ *corev1.Node) { claim.Finalizers = nil })
	web := pod("web")
	r.Create(web)
	r.Must(errors.Join(r.Client.Delete(r.Ctx, r.claim), r.Client.Delete(r.Ctx, r.node)))
	r.run(7)
	if r.expect(t, "", false); !strings.Contains(r.Told(), "Evicted") {
		t.Error("the pod was not evicted")
	}
}

func TestTerminationWaitsForAZonalShiftAndForEC2(t *testing.T) {
	r := newRig(t)
	r.shifted = []string{machinetest.Zone}
	r.Must(r.Client.Delete(r.Ctx, r.claim))
	r.run(20)
	r.expect(t, "running", true)

	r.shifted, r.refusal = nil, errors.New("ec2:TerminateInstances is denied")
	if err := r.pass(); !errors.Is(err, r.refusal) || !strings.Contains(r.Told(), "FailedTermination: ec2:TerminateInstances is denied") {
		t.Errorf("got %v, and the events:\n%s", err, r.Told())
	}
	r.expect(t, "running", true)
	r.refusal = nil
	r.run(2)
	r.expect(t, "", false)
}

func TestAProviderIDThatNamesNoInstanceHoldsUpNothing(t *testing.T) {
	for _, id := range []string{"kind://docker/a/b", "aws:///zone-a/", "i-node", ""} {
		for _, orphan := range []bool{false, true} {
			if id == "" && !orphan {
				continue // Such a claim has no Node, and EC2 is asked what it launched.
			}
			r := newRig(t, func(claim *v1.NodeClaim, node *corev1.Node) {
				claim.Status.ProviderID, node.Spec.ProviderID = id, id
				node.Labels[v1.LabelNodeClass], node.Status.Conditions = "default", nil
				if orphan {
					claim.Finalizers = nil
				}
			})
			web := pod("web")
			r.Create(web)
			if r.Must(r.Client.Delete(r.Ctx, r.claim)); orphan {
				r.Must(r.Client.Delete(r.Ctx, r.node))
			}
			r.run(8)
			r.expect(t, "running", false)
			if r.Exists(web) || !strings.Contains(r.Told(), "InvalidProviderID") {
				t.Errorf("%q: the pod exists: %t; the events are:\n%s", id, r.Exists(web), r.Told())
			}
		}
	}
}
