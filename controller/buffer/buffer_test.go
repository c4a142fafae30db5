package buffer

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/controller/state"
	"joiner.dev/joiner/internal/api"
	"joiner.dev/joiner/internal/api/bufferv1beta1"
	"joiner.dev/joiner/internal/api/condition"
	"joiner.dev/joiner/internal/settings"
)

// named is the metadata of the buffer and of what it refers to.
var named = metav1.ObjectMeta{Namespace: "shop", Name: "web"}

var (
	halfOfWeb = bufferv1beta1.CapacityBufferSpec{ScalableRef: &bufferv1beta1.ScalableRef{Kind: "Deployment", Name: "web"}, Percentage: new(int32(50))}
	template  = corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}}
)

func web(replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: named, Spec: appsv1.DeploymentSpec{Replicas: &replicas, Template: template}}
}

type fixture struct {
	*reconciler
	t       *testing.T
	readErr error
}

func newFixture(t *testing.T, enabled bool, spec bufferv1beta1.CapacityBufferSpec, objects ...client.Object) *fixture {
	f := &fixture{t: t}
	scheme := runtime.NewScheme()
	f.must(errors.Join(api.AddToScheme(scheme), appsv1.AddToScheme(scheme), corev1.AddToScheme(scheme)))
	buffer := &bufferv1beta1.CapacityBuffer{ObjectMeta: named, Spec: spec}
	kube := fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(buffer).WithObjects(append(objects, buffer)...).Build()
	reader := interceptor.NewClient(kube, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			return errors.Join(f.readErr, c.Get(ctx, key, object))
		},
	})
	clock := clocktesting.NewFakeClock(time.Now())
	f.reconciler = newReconciler(&services.Services{
		Client: kube, Reader: reader, Clock: clock, Cluster: state.NewState(clock, nil),
		Settings: &settings.Settings{Gates: settings.Gates{CapacityBuffer: enabled}},
	})
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// expect reconciles, and checks the number of pods and the reasons of the two conditions.
func (f *fixture) expect(pods int, reasons string) bufferv1beta1.CapacityBufferStatus {
	f.t.Helper()
	if _, err := f.Reconcile(f.t.Context(), reconcile.Request{}); !errors.Is(err, f.readErr) {
		f.t.Fatalf("Reconcile returned %v, want %v", err, f.readErr)
	}
	b := &bufferv1beta1.CapacityBuffer{ObjectMeta: named}
	f.must(f.svc.Client.Get(f.t.Context(), client.ObjectKeyFromObject(b), b))
	got := fmt.Sprint(len(f.svc.Cluster.Snapshot().Pending), *b.Status.Replicas, " ",
		condition.Get(b, bufferv1beta1.ConditionReadyForProvisioning).Reason, " ", condition.Get(b, bufferv1beta1.ConditionProvisioning).Reason)
	if want := fmt.Sprint(pods, pods, " ", reasons); got != want {
		f.t.Errorf("got %q, want %q", got, want)
	}
	return b.Status
}

func TestABufferFollowsItsWorkload(t *testing.T) {
	f := newFixture(t, true, halfOfWeb)
	f.expect(0, "ScalableRefNotFound NotReadyForProvisioning")
	deployment := web(3)
	f.must(f.svc.Client.Create(t.Context(), deployment))
	announced := 0
	f.svc.Cluster.Listen(func(_, _ client.Object) { announced++ })
	f.expect(2, "Resolved RequiresNewCapacity")
	f.expect(2, "Resolved RequiresNewCapacity")
	if announced != 1 {
		t.Errorf("one change was announced %d times", announced)
	}

	f.svc.Cluster.Observe(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Status: corev1.NodeStatus{
		Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("2")},
		Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}})
	f.expect(2, "Resolved FitsExistingCapacity")
	for _, step := range []struct {
		replicas int32
		pods     int
		reasons  string
	}{{6, 3, "Resolved RequiresNewCapacity"}, {0, 0, "Resolved BufferEmpty"}} {
		deployment.Spec.Replicas = &step.replicas
		f.must(f.svc.Client.Update(t.Context(), deployment))
		f.expect(step.pods, step.reasons)
	}
}

func TestABufferKeepsItsPodsThroughARestartAndAnOutage(t *testing.T) {
	f := newFixture(t, true, halfOfWeb, web(4))
	if got := len(f.svc.Cluster.Snapshot().Pending); got != 2 {
		t.Errorf("before any reconciliation a snapshot has %d pods, want 2", got)
	}
	f.readErr = errors.New("timeout")
	f.expect(2, "ResolutionFailed NotReadyForProvisioning")
}

func TestABufferNamesItsTemplate(t *testing.T) {
	f := newFixture(t, true, bufferv1beta1.CapacityBufferSpec{PodTemplateRef: &bufferv1beta1.LocalObjectRef{Name: "web"}, Replicas: new(int32(1))})
	f.expect(0, "PodTemplateNotFound NotReadyForProvisioning")
	f.must(f.svc.Client.Create(t.Context(), &corev1.PodTemplate{ObjectMeta: named, Template: template}))
	if status := f.expect(1, "Resolved RequiresNewCapacity"); status.PodTemplateRef == nil || status.PodTemplateGeneration == nil {
		t.Errorf("got %+v", status)
	}
}

func TestAClosedGateIsReported(t *testing.T) {
	newFixture(t, false, halfOfWeb, web(4)).expect(0, "FeatureDisabled NotReadyForProvisioning")
}
