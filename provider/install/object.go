package install

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/internal/phrase"
)

// FieldManager owns every field that the provider writes.
const FieldManager = "terraform-provider-joiner"

// applyAttempts allows for a busy API server, which can take longer than one request may to check a large CRD.
const applyAttempts = 4

// Object is a Kubernetes object of any kind.
type Object = unstructured.Unstructured

// The kinds of Joiner's API.
var (
	NodePool       = schema.GroupVersionKind{Group: "karpenter.sh", Version: "v1", Kind: "NodePool"}
	NodeClaim      = schema.GroupVersionKind{Group: "karpenter.sh", Version: "v1", Kind: "NodeClaim"}
	NodeClass      = schema.GroupVersionKind{Group: "karpenter.k8s.aws", Version: "v1", Kind: "EC2NodeClass"}
	NodeOverlay    = schema.GroupVersionKind{Group: "karpenter.sh", Version: "v1alpha1", Kind: "NodeOverlay"}
	CapacityBuffer = schema.GroupVersionKind{Group: "autoscaling.x-k8s.io", Version: "v1beta1", Kind: "CapacityBuffer"}
)

// Named returns an object that has only an identity.
func Named(kind schema.GroupVersionKind, namespace, name string) *Object {
	object := &Object{}
	object.SetGroupVersionKind(kind)
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

// Title names an object for a person.
func Title(object *Object) string {
	return object.GetKind() + " " + strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
}

// plural saves a discovery request for each kind.
func plural(kind schema.GroupVersionKind) schema.GroupVersionResource {
	resource := strings.ToLower(kind.Kind)
	if strings.HasSuffix(resource, "s") {
		resource += "e"
	}
	return kind.GroupVersion().WithResource(resource + "s")
}

func (c *Cluster) resource(kind schema.GroupVersionKind, namespace string) dynamic.ResourceInterface {
	return c.Dynamic.Resource(plural(kind)).Namespace(namespace)
}

func (c *Cluster) resourceOf(object *Object) dynamic.ResourceInterface {
	return c.resource(object.GroupVersionKind(), object.GetNamespace())
}

// Get returns the live form of an object, or nil if neither it nor its kind exists.
func (c *Cluster) Get(ctx context.Context, object *Object) (*Object, error) {
	live, err := c.resourceOf(object).Get(ctx, object.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, c.failed("reading", object, err)
}

// list returns nothing for a kind that does not exist.
func (c *Cluster) list(ctx context.Context, kind schema.GroupVersionKind, selector string) ([]*Object, error) {
	var objects []*Object
	options := metav1.ListOptions{LabelSelector: selector, Limit: pageSize}
	for {
		page, err := c.resource(kind, "").List(ctx, options)
		if err != nil {
			return nil, c.explain(ignoreNotFound(err))
		}
		for i := range page.Items {
			objects = append(objects, &page.Items[i])
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return objects, nil
		}
	}
}

const pageSize = 500

// Apply writes an object server-side, taking back any of its fields that someone else changed.
func (c *Cluster) Apply(ctx context.Context, object *Object) (live *Object, err error) {
	attempts := 0
	// The last attempt's error says more than that ctx ended.
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		attempts++
		live, err = c.resourceOf(object).Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: FieldManager, Force: true})
		return !slow(err) || attempts == applyAttempts, nil
	})
	return live, c.failed("applying", object, err)
}

// Change is Apply for an object that was last applied as before. Apply alone keeps a dropped field if anyone else has
// written it, as is so for every field of an imported object. Such fields are removed in the same write as the other
// changes, because the API may accept the one only with the other.
func (c *Cluster) Change(ctx context.Context, before, after *Object) (*Object, error) {
	patch := after.DeepCopy().Object
	dropped := false
	for _, path := range [][]string{{"spec"}, {"metadata", "labels"}, {"metadata", "annotations"}} {
		old, _, _ := unstructured.NestedMap(before.Object, path...)
		fields, _, _ := unstructured.NestedMap(patch, path...)
		if fields == nil {
			fields = map[string]any{}
		}
		if markDropped(old, fields) {
			dropped = true
			if err := unstructured.SetNestedField(patch, fields, path...); err != nil {
				return nil, err
			}
		}
	}
	if dropped {
		if err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return c.dropFields(ctx, after, patch) }); err != nil {
			return nil, err
		}
	}
	return c.Apply(ctx, after)
}

// dropFields writes a patch, and gives up the fields that it sets to null. One that then falls back to the value that it
// had would otherwise stay ours, and the next apply would take it out from among its sibling defaults.
func (c *Cluster) dropFields(ctx context.Context, object *Object, patch map[string]any) error {
	live, err := c.Get(ctx, object)
	if err != nil || live == nil {
		return err
	}
	if applied := AppliedFields(live); applied != nil {
		disown(applied, patch)
		entries, _, _ := unstructured.NestedSlice(live.Object, "metadata", "managedFields")
		for _, item := range entries {
			if entry, _ := item.(map[string]any); entry["manager"] == FieldManager && entry["operation"] == string(metav1.ManagedFieldsOperationApply) {
				entry["fieldsV1"] = applied
			}
		}
		metadata, _ := patch["metadata"].(map[string]any)
		metadata["managedFields"], metadata["resourceVersion"] = entries, live.GetResourceVersion()
	}
	return c.mergePatch(ctx, object, patch)
}

// disown removes from a tree of managed fields those that a patch sets to null.
func disown(managed, patch map[string]any) {
	for key, value := range patch {
		below, _ := managed["f:"+key].(map[string]any)
		if fields, isMap := value.(map[string]any); isMap {
			disown(below, fields)
		} else if value == nil {
			delete(managed, "f:"+key)
		}
	}
}

// markDropped sets to null in after each field that only before has.
func markDropped(before, after map[string]any) (dropped bool) {
	for key, old := range before {
		kept, ok := after[key]
		oldFields, _ := old.(map[string]any)
		if !ok {
			after[key], dropped = nil, true
		} else if fields, isMap := kept.(map[string]any); isMap && markDropped(oldFields, fields) {
			dropped = true
		}
	}
	return dropped
}

// mergePatch does nothing to an object that is gone.
func (c *Cluster) mergePatch(ctx context.Context, object *Object, patch map[string]any) error {
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = c.resourceOf(object).Patch(ctx, object.GetName(), types.MergePatchType, body, metav1.PatchOptions{FieldManager: FieldManager})
	}
	return c.failed("changing", object, ignoreNotFound(err))
}

// dropFinalizers removes the chosen finalizers and returns the others. It conflicts if the object has changed since it was read.
func (c *Cluster) dropFinalizers(ctx context.Context, live *Object, chosen func(string) bool) (others []string, err error) {
	others = slices.DeleteFunc(live.GetFinalizers(), chosen)
	if len(others) == len(live.GetFinalizers()) {
		return others, nil
	}
	metadata := map[string]any{"finalizers": others, "resourceVersion": live.GetResourceVersion()}
	return others, c.mergePatch(ctx, live, map[string]any{"metadata": metadata})
}

// startDeleting asks for an object's deletion, unless it is gone or going.
func (c *Cluster) startDeleting(ctx context.Context, object *Object) error {
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	err := c.resourceOf(object).Delete(ctx, object.GetName(), metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)})
	return c.failed("deleting", object, ignoreNotFound(err))
}

// Delete removes objects and waits until they are gone.
func (c *Cluster) Delete(ctx context.Context, objects ...*Object) error {
	return c.await(ctx, func() (string, error) {
		var left []string
		for _, object := range objects {
			if err := c.startDeleting(ctx, object); err != nil {
				return "", err
			}
			live, err := c.Get(ctx, object)
			if err != nil {
				return "", err
			}
			if live != nil {
				left = append(left, heldBy(live))
			}
		}
		return phrase.Some(left), nil
	})
}

func heldBy(object *Object) string {
	return fmt.Sprintf("%s to go (finalizers: %v)", Title(object), object.GetFinalizers())
}

// manifest turns a typed object into what is applied: the fields that were set, and no status.
func manifest(kind schema.GroupVersionKind, typed any) (*Object, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return nil, fmt.Errorf("encoding a %s: %w", kind.Kind, err)
	}
	delete(fields, "status")
	object := &Object{Object: fields}
	object.SetGroupVersionKind(kind)
	return object, nil
}
