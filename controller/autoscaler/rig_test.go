package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/test/controllertest"
)

var errNoInstance = &ec2.Error{Kind: ec2.NotFound, Err: errors.New("no such instance")}

// rig is an autoscaler with a fake API server. EC2 has one instance, "i-a", which takes one more call to go than it
// takes to be told.
type rig struct {
	*controllertest.World
	t          *testing.T
	autoscaler *autoscaler

	state        string
	terminateErr error
}

func newRig(t *testing.T) *rig {
	r := &rig{World: controllertest.New(t), t: t, state: "running"}
	r.Types = []*model.InstanceType{controllertest.InstanceType("m5.large", 4, 16, 1)}
	r.autoscaler = newAutoscaler(r.Services, r)
	return r
}

func (r *rig) Get(_ context.Context, id string) (*ec2.Instance, error) {
	if r.state == "" {
		return nil, errNoInstance
	}
	return &ec2.Instance{ID: id, State: r.state}, nil
}

func (r *rig) InstanceOf(ctx context.Context, _ *v1.NodeClaim) (*ec2.Instance, error) {
	return r.Get(ctx, "i-a")
}

func (r *rig) Terminate(_ context.Context, id string) error {
	switch {
	case r.terminateErr != nil:
		return r.terminateErr
	case id != "i-a":
		return errors.New("another instance: " + id)
	case r.state == "running":
		r.state = "shutting-down"
		return nil
	}
	r.state = ""
	return errNoInstance
}

// run iterates once a second, and each time waits for the background tasks.
func (r *rig) run(seconds int) {
	r.t.Helper()
	for range seconds {
		_, err := r.autoscaler.iterate(r.t.Context(), r.t.Context())
		r.autoscaler.background.Wait()
		r.Must(err)
		r.Time.Step(time.Second)
	}
}

// intercept puts functions before the API server's writes, until the function that it returns is called.
func (r *rig) intercept(functions interceptor.Funcs) (restore func()) {
	working := r.Client
	r.Client = interceptor.NewClient(working.(client.WithWatch), functions)
	return func() { r.Client = working }
}

// unseen makes changes that the cache hears of only at Sync.
func (r *rig) unseen(change func()) {
	r.Lagging = true
	change()
	r.Lagging = false
}

// update changes an object as it now is.
func (r *rig) update(object client.Object, change func()) {
	r.t.Helper()
	r.Exists(object)
	change()
	r.Must(r.Client.Update(r.t.Context(), object))
}

// pending creates pods of a ReplicaSet that each fill a node, and that the scheduler has refused.
func (r *rig) pending(owner string, count int) {
	for i := range count {
		r.Create(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint(owner, "-", i), OwnerReferences: []metav1.OwnerReference{
				{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: owner, UID: "owner", Controller: new(true)},
			}},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: controllertest.Resources(4, 0)[corev1.ResourceCPU]},
			}}}},
			Status: corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
			}},
		})
	}
}

func (r *rig) requireClaims(want int, when string) []v1.NodeClaim {
	r.t.Helper()
	var claims v1.NodeClaimList
	r.Must(r.Reader.List(r.t.Context(), &claims))
	if len(claims.Items) != want {
		r.t.Fatalf("%s: there are %d claims, want %d", when, len(claims.Items), want)
	}
	return claims.Items
}

var protection = map[string]string{v1.AnnotationDoNotDisrupt: "true"}

// running returns a pod on the Node "a".
func running(name string, annotations map[string]string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Annotations: annotations}, Spec: corev1.PodSpec{NodeName: "a"}}
}
