// Package machinetest gives tests of the reconcilers a fake API server, a cache that they fill when
// they choose, and a clock that they move.
package machinetest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/controller/state"
	"joiner.dev/joiner/controller/telemetry/events"
	"joiner.dev/joiner/internal/api"
	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/settings"
)

// Zone is where every machine is.
const Zone = "zone-a"

// Env is the surroundings of one test. It has no Cloud.
type Env struct {
	*services.Services
	Time *clocktesting.FakeClock
	Ctx  context.Context

	tb     testing.TB
	mu     sync.Mutex
	events []string
}

// New returns an empty Env. Its clock starts at the real time, by which the fake stamps deletions.
func New(tb testing.TB) *Env {
	e := &Env{tb: tb, Time: clocktesting.NewFakeClock(time.Now().Truncate(time.Second)), Ctx: log.IntoContext(tb.Context(), logr.Discard())}
	scheme := runtime.NewScheme()
	e.Must(errors.Join(corev1.AddToScheme(scheme), policyv1.AddToScheme(scheme), storagev1.AddToScheme(scheme), api.AddToScheme(scheme)))
	kube := fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&v1.NodeClaim{}).
		WithObjectTracker(clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())).
		WithIndex(&corev1.Node{}, metav1.ObjectNameField, func(o client.Object) []string { return []string{o.GetName()} }).
		WithIndex(&corev1.Pod{}, "spec.nodeName", func(o client.Object) []string { return []string{o.(*corev1.Pod).Spec.NodeName} }).
		WithIndex(&storagev1.VolumeAttachment{}, "spec.nodeName", func(o client.Object) []string { return []string{o.(*storagev1.VolumeAttachment).Spec.NodeName} }).
		Build()
	e.Services = &services.Services{Client: kube, Reader: kube, Clock: e.Time, Settings: settings.Default(), Events: events.NewRecorder(e, e.Time)}
	e.Sync()
	return e
}

// Must fails the test on an error.
func (e *Env) Must(err error) {
	e.tb.Helper()
	if err != nil {
		e.tb.Fatal(err)
	}
}

// Sync gives the services a cache that shows the API server as it is now.
func (e *Env) Sync() {
	e.tb.Helper()
	e.Cluster = state.NewState(e.Time, func(*awsv1.EC2NodeClass) model.Pool { return model.Pool{} })
	for _, list := range []client.ObjectList{&v1.NodePoolList{}, &v1.NodeClaimList{}, &corev1.NodeList{}, &corev1.PodList{}, &policyv1.PodDisruptionBudgetList{}} {
		e.Must(e.Reader.List(e.Ctx, list))
		e.Must(meta.EachListItem(list, func(object runtime.Object) error {
			e.Cluster.Observe(object.(client.Object))
			return nil
		}))
	}
}

// Create stores objects, status included, behind the cache's back.
func (e *Env) Create(objects ...client.Object) {
	e.tb.Helper()
	for _, object := range objects {
		e.Must(e.Client.Create(e.Ctx, object))
	}
}

// Machine creates a Ready claim and Node, both called name, on the instance "i-<name>".
func (e *Env) Machine(name, pool string, edits ...func(*v1.NodeClaim, *corev1.Node)) (*v1.NodeClaim, *corev1.Node) {
	e.tb.Helper()
	metadata := metav1.ObjectMeta{Name: name, UID: types.UID(name), Finalizers: []string{v1.FinalizerTermination}, Labels: map[string]string{
		v1.LabelNodePool: pool, corev1.LabelTopologyZone: Zone, corev1.LabelInstanceTypeStable: "m5.large",
	}}
	claim := &v1.NodeClaim{ObjectMeta: *metadata.DeepCopy(), Spec: v1.NodeClaimSpec{NodeClassRef: v1.EC2NodeClassRef("default")}}
	claim.Status = v1.NodeClaimStatus{NodeName: name, ProviderID: "aws:///" + Zone + "/i-" + name}
	for _, step := range claim.ReadyDependsOn() {
		condition.SetTrue(claim, step, e.Time.Now())
	}
	node := &corev1.Node{ObjectMeta: metadata, Spec: corev1.NodeSpec{ProviderID: claim.Status.ProviderID}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	for _, edit := range edits {
		edit(claim, node)
	}
	status := claim.Status
	e.Create(claim, node)
	claim.Status = status
	e.Must(e.Client.Status().Update(e.Ctx, claim))
	return claim, node
}

// Exists reads the object afresh, and reports whether it is still there.
func (e *Env) Exists(object client.Object) bool {
	e.tb.Helper()
	err := e.Reader.Get(e.Ctx, client.ObjectKeyFromObject(object), object)
	e.Must(client.IgnoreNotFound(err))
	return err == nil
}

// Deleted reports whether the object is gone or going.
func (e *Env) Deleted(object client.Object) bool {
	return !e.Exists(object) || object.GetDeletionTimestamp() != nil
}

// Event makes Env an events.Sink.
func (e *Env) Event(_ runtime.Object, _, reason, message string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.events = append(e.events, reason+": "+message)
}

// Told returns the events so far, as a line of "reason: message" each.
func (e *Env) Told() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return strings.Join(e.events, "\n")
}
