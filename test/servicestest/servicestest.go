// Package servicestest gives reconcilers' tests a fake API server, clock and event sink.
package servicestest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/uuid"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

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

// World is Services without a cloud. Every write through its Client shows in Cluster at once.
type World struct {
	*services.Services
	Time *clocktesting.FakeClock
	// Types are what every class can launch.
	Types []*model.InstanceType
	// Lagging keeps writes from Cluster, as a broken watch would.
	Lagging bool

	tb     testing.TB
	mu     sync.Mutex
	events []string
}

// New returns a world that holds the ready class "default".
func New(tb testing.TB) *World {
	tb.Helper()
	w := &World{tb: tb, Time: clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	scheme := runtime.NewScheme()
	w.Must(corev1.AddToScheme(scheme))
	w.Must(api.AddToScheme(scheme))
	server := fake.NewClientBuilder().WithScheme(scheme).
		WithObjectTracker(clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())).
		WithStatusSubresource(&v1.NodeClaim{}, &v1.NodePool{}).
		WithIndex(&corev1.Pod{}, "spec.nodeName", func(pod client.Object) []string { return []string{pod.(*corev1.Pod).Spec.NodeName} }).
		Build()
	w.Services = &services.Services{
		Client: interceptor.NewClient(server, w.mirror()), Reader: server, Clock: w.Time, Settings: settings.Default(),
		Events: events.NewRecorder(w, w.Time),
	}
	w.Restart()

	class := &awsv1.EC2NodeClass{ObjectMeta: metav1.ObjectMeta{Name: "default", Generation: 1}}
	for _, dependent := range class.ReadyDependsOn() {
		condition.SetTrue(class, dependent, w.Time.Now())
	}
	w.Create(class)
	return w
}

// Restart replaces what a controller keeps in memory with what its informers had shown.
func (w *World) Restart() {
	old := w.Cluster
	w.Cluster = state.NewState(w.Time, func(*awsv1.EC2NodeClass) model.Pool { return model.Pool{InstanceTypes: w.Types} })
	if old == nil {
		return
	}
	carry(w.Cluster, old.Classes())
	carry(w.Cluster, old.Pools())
	carry(w.Cluster, old.Nodes())
	carry(w.Cluster, old.Pods())
	carry(w.Cluster, old.Claims())
}

func carry[T client.Object](state *state.State, objects []T) {
	for _, object := range objects {
		if object.GetUID() != "" {
			state.Observe(object)
		}
	}
}

func (w *World) mirror() interceptor.Funcs {
	show := func(ctx context.Context, object client.Object, err error) error {
		if err != nil || w.Lagging {
			return err
		}
		stored := object.DeepCopyObject().(client.Object)
		if err := w.Reader.Get(ctx, client.ObjectKeyFromObject(object), stored); apierrors.IsNotFound(err) {
			w.Cluster.Forget(object)
		} else {
			w.Cluster.Observe(stored)
		}
		return nil
	}
	return interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
			object.SetUID(uuid.NewUUID())
			object.SetCreationTimestamp(metav1.NewTime(w.Time.Now()))
			return show(ctx, object, c.Create(ctx, object, options...))
		},
		Update: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.UpdateOption) error {
			return show(ctx, object, c.Update(ctx, object, options...))
		},
		Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, options ...client.PatchOption) error {
			return show(ctx, object, c.Patch(ctx, object, patch, options...))
		},
		Delete: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.DeleteOption) error {
			return show(ctx, object, c.Delete(ctx, object, options...))
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, name string, object client.Object, options ...client.SubResourceUpdateOption) error {
			return show(ctx, object, c.SubResource(name).Update(ctx, object, options...))
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, name string, object client.Object, patch client.Patch, options ...client.SubResourcePatchOption) error {
			return show(ctx, object, c.SubResource(name).Patch(ctx, object, patch, options...))
		},
	}
}

// Must fails the test on an error.
func (w *World) Must(err error) {
	w.tb.Helper()
	if err != nil {
		w.tb.Fatal(err)
	}
}

// Create creates objects.
func (w *World) Create(objects ...client.Object) {
	w.tb.Helper()
	for _, object := range objects {
		w.Must(w.Client.Create(w.tb.Context(), object))
	}
}

// Pool creates a pool of the class "default".
func (w *World) Pool(name string, edits ...func(*v1.NodePool)) *v1.NodePool {
	w.tb.Helper()
	pool := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name, Generation: 1}}
	pool.Spec.Template.Spec.NodeClassRef = v1.EC2NodeClassRef("default")
	for _, edit := range edits {
		edit(pool)
	}
	w.Create(pool)
	return pool
}

// Event records an event. It makes World an events.Sink.
func (w *World) Event(object runtime.Object, _, reason, message string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, fmt.Sprintf("%s %s: %s", reason, object.(client.Object).GetName(), message))
}

// Published returns the events of a reason, each as "<reason> <object>: <message>".
func (w *World) Published(reason string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.events), func(event string) bool { return !strings.HasPrefix(event, reason+" ") })
}

// RequireEvent fails the test unless an event of the reason contains the text.
func (w *World) RequireEvent(reason, text string) {
	w.tb.Helper()
	if !slices.ContainsFunc(w.Published(reason), func(event string) bool { return strings.Contains(event, text) }) {
		w.tb.Errorf("no event %s says %q; the events are %q", reason, text, w.events)
	}
}

// Resources returns a list of CPUs and GiB of memory, with room for 110 pods.
func Resources(cpus, gibibytes int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(cpus, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(gibibytes<<30, resource.BinarySI),
		corev1.ResourcePods:   *resource.NewQuantity(110, resource.DecimalSI),
	}
}

// InstanceType returns an on-demand type of one zone that reserves nothing.
func InstanceType(name string, cpus, gibibytes int64, price float64) *model.InstanceType {
	return &model.InstanceType{
		Name: name, Labels: map[string]string{corev1.LabelInstanceTypeStable: name},
		Capacity: Resources(cpus, gibibytes), Allocatable: Resources(cpus, gibibytes),
		Offerings: []model.Offering{{Zone: "zone-a", CapacityType: v1.CapacityTypeOnDemand, Price: price, Available: true}},
	}
}
