package takeover

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/pager"

	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/provider/install"
)

type object = install.Object

var (
	nodeResource       = schema.GroupVersionResource{Version: "v1", Resource: "nodes"}
	deploymentResource = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	crdResource        = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

	writing  = metav1.UpdateOptions{FieldManager: install.FieldManager}
	creating = metav1.CreateOptions{FieldManager: install.FieldManager}
	patching = metav1.PatchOptions{FieldManager: install.FieldManager}
)

// errWaiting is a step that is not done yet.
var errWaiting = errors.New("still waiting")

// persist repeats a step through the errors that an API server gives while it catches up with a change to a CRD or a
// webhook, and through lost races with other writers.
func persist(ctx context.Context, step func() error) error {
	var last error
	backoff := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Cap: 2 * time.Second, Steps: math.MaxInt}
	ended := backoff.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		err := step()
		if err != nil && last != nil && ctx.Err() != nil {
			return false, err
		}
		last = err
		return !passing(err), nil
	})
	if ended != nil {
		return fmt.Errorf("timed out: %w", last)
	}
	return last
}

func passing(err error) bool {
	return errors.Is(err, errWaiting) || apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) ||
		apierrors.IsInternalError(err) || apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err) ||
		apierrors.IsResourceExpired(err) || utilnet.IsConnectionRefused(err) || utilnet.IsProbableEOF(err)
}

// served returns the client of one of our kinds at any version.
func (t *Takeover) served(kind schema.GroupVersionKind, version string) dynamic.NamespaceableResourceInterface {
	return t.cluster.Dynamic.Resource(schema.ParseGroupResource(install.CRDName(kind)).WithVersion(version))
}

// list pages, which also has it answered from etcd while a kind's watch cache is broken by its webhook.
func list(ctx context.Context, resource dynamic.ResourceInterface, selector string) ([]*object, error) {
	var objects []*object
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return resource.List(ctx, options)
	})
	err := pages.EachListItemWithAlloc(ctx, metav1.ListOptions{LabelSelector: selector}, func(item runtime.Object) error {
		objects = append(objects, item.(*object))
		return nil
	})
	return objects, err
}

// get returns nil for an object that does not exist.
func get(ctx context.Context, resource dynamic.ResourceInterface, name string) (*object, error) {
	found, err := resource.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return found, err
}

// at returns the value under a dotted path without copying it, or the zero value.
func at[T any](o *object, path string) T {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(path, ".")...)
	typed, _ := value.(T)
	return typed
}

func has(o *object, path string) bool { return at[any](o, path) != nil }

func annotate(o metav1.Object, key, value string) {
	o.SetAnnotations(with(o.GetAnnotations(), key, value))
}

func with(table map[string]string, key, value string) map[string]string {
	if table == nil {
		table = map[string]string{}
	}
	table[key] = value
	return table
}

// forgetManagers has the next write clear managedFields. An entry of a version that is gone fails server-side apply.
func forgetManagers(o *object) {
	at[map[string]any](o, "metadata")["managedFields"] = []any{map[string]any{}}
}

func typed[T any](o *object) (*T, error) {
	value := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, value); err != nil {
		return nil, fmt.Errorf("reading %s: %w", install.Title(o), err)
	}
	return value, nil
}

func byName(objects []*object) map[string]*object {
	index := make(map[string]*object, len(objects))
	for _, o := range objects {
		index[o.GetName()] = o
	}
	return index
}

func titles(objects []*object) string {
	names := make([]string, len(objects))
	for i, o := range objects {
		names[i] = install.Title(o)
	}
	return phrase.Some(names)
}

const parallelWrites = 10

// inParallel goes on after a failure, so that a busy object holds up no other.
func inParallel(objects []*object, do func(*object) error) error {
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for _, o := range objects {
		group.Go(func() error { return do(o) })
	}
	return group.Wait()
}

func write(ctx context.Context, resource dynamic.ResourceInterface, o *object) (err error) {
	if o.GetUID() == "" {
		o.SetManagedFields(nil)
		_, err = resource.Create(ctx, o, creating)
	} else {
		_, err = resource.Update(ctx, o, writing)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", install.Title(o), err)
	}
	return nil
}
