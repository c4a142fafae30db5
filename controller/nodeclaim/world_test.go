package nodeclaim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/autoscaler"
	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/test/controllertest"
)

// world is a cluster with the pool "web", and its own cloud.
type world struct {
	*controllertest.World
	t          *testing.T
	reconciler *reconciler

	instances         map[string]*ec2.Instance
	launchErr, getErr error
	launches          int
	partitioned       bool
	bootFailures      int
	classFault        string
}

func newWorld(t *testing.T) *world {
	w := &world{World: controllertest.New(t), t: t, instances: map[string]*ec2.Instance{}}
	w.reconciler = &reconciler{svc: w.Services, cloud: w}
	w.Settings.Gates.NodeRepair = false
	w.Pool("web")
	return w
}

func (w *world) InstanceTypes(context.Context, *awsv1.EC2NodeClass) ([]*model.InstanceType, error) {
	return w.Types, nil
}

func (w *world) Choices(context.Context, *awsv1.EC2NodeClass) map[string][]string {
	return map[string][]string{v1.LabelPlacementGroupPartition: {"1", "2"}}
}

func (w *world) Launch(ctx context.Context, request ec2.LaunchRequest) (*ec2.Launched, error) {
	if err := request.Record(ctx, "intent"); err != nil {
		return nil, err
	}
	if w.launches++; w.launchErr != nil {
		return nil, w.launchErr
	}
	labels := map[string]string{corev1.LabelInstanceTypeStable: "m.large", "team": "from the instance"}
	if w.partitioned {
		labels[v1.LabelPlacementGroupID] = "pg-1"
	}
	return &ec2.Launched{Instance: w.addInstance(), Labels: labels, Capacity: controllertest.Resources(4, 16), Allocatable: controllertest.Resources(4, 15)}, nil
}

func (w *world) addInstance() *ec2.Instance {
	instance := &ec2.Instance{
		ID: fmt.Sprintf("i-%d", len(w.instances)), Zone: "zone-a", State: "running", ImageID: "ami-1", LaunchTime: w.Time.Now(),
		Tags: map[string]string{v1.LabelNodePool: "web", v1.LabelNodeClass: "default"},
	}
	w.instances[instance.ID] = instance
	return instance
}

func (w *world) Get(_ context.Context, id string) (*ec2.Instance, error) {
	if w.getErr != nil {
		return nil, w.getErr
	}
	if w.instances[id] == nil {
		return nil, &ec2.Error{Kind: ec2.NotFound, Err: errors.New("no such instance")}
	}
	return w.instances[id], nil
}

func (w *world) List(context.Context) ([]*ec2.Instance, error) {
	return slices.Collect(maps.Values(w.instances)), nil
}

func (w *world) Terminate(_ context.Context, id string) error {
	w.instances[id].State = "terminated"
	return nil
}

func (w *world) ReportBootFailure(*ec2.Instance) string {
	w.bootFailures++
	return w.classFault
}

var (
	poolTaint    = corev1.Taint{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}
	startupTaint = corev1.Taint{Key: "starting", Effect: corev1.TaintEffectNoSchedule}
)

// newClaim creates the claim "web-1".
func (w *world) newClaim(edits ...func(*v1.NodeClaim)) {
	claim := &v1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "web-1", Labels: map[string]string{v1.LabelNodePool: "web", "team": "red"}},
		Spec:       v1.NodeClaimSpec{NodeClassRef: v1.EC2NodeClassRef("default"), Taints: []corev1.Taint{poolTaint}},
	}
	for _, edit := range edits {
		edit(claim)
	}
	w.Create(claim)
}

// pass reconciles every claim after some time has passed, lets the engine time claims out, and returns the first.
func (w *world) pass(after time.Duration) *v1.NodeClaim {
	w.t.Helper()
	w.Time.Step(after)
	for _, claim := range w.Cluster.Claims() {
		_, err := w.reconciler.Reconcile(w.t.Context(), reconcile.Request{NamespacedName: types.NamespacedName{Name: claim.Name}})
		w.Must(err)
	}
	for _, task := range w.Decide().Tasks {
		if task.Background == "" {
			w.Must(autoscaler.NewExecutor(w.Services, nil).Run(w.t.Context(), task))
		}
	}
	return w.Cluster.Claims()[0]
}

// pool returns the first pool as the engine sees it.
func (w *world) pool() model.Pool {
	return engine.View(w.Cluster.Snapshot(), w.Cluster.Memory()).Pools[0]
}

// join has a Ready node of the instance's name join as a kubelet would.
func (w *world) join(id string, edits ...func(*corev1.Node)) {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: id},
		Spec:       corev1.NodeSpec{ProviderID: w.instances[id].ProviderID(), Taints: []corev1.Taint{v1.UnregisteredTaint()}},
		Status: corev1.NodeStatus{
			Capacity: controllertest.Resources(4, 16), Allocatable: controllertest.Resources(4, 15),
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	for _, edit := range edits {
		edit(node)
	}
	w.Create(node)
}

func (w *world) editNode(name string, edit func(*corev1.Node)) {
	w.t.Helper()
	node := w.Cluster.Node(name).DeepCopy()
	edit(node)
	status := *node.Status.DeepCopy()
	w.Must(w.Client.Update(w.t.Context(), node))
	node.Status = status
	w.Must(w.Client.Status().Update(w.t.Context(), node))
}

func (w *world) requireReason(claim *v1.NodeClaim, conditionType, reason string) {
	w.t.Helper()
	if found := condition.Get(claim, conditionType); found == nil || found.Reason != reason {
		w.t.Fatalf("%s is %v, want the reason %s", conditionType, found, reason)
	}
}

func (w *world) requireDeleted(claim *v1.NodeClaim, want bool, when string) {
	w.t.Helper()
	if deleted := claim.DeletionTimestamp != nil; deleted != want {
		w.t.Fatalf("%s: deleted is %t", when, deleted)
	}
}

func notReady(node *corev1.Node) { node.Status.Conditions[0].Status = corev1.ConditionUnknown }
