package install

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	handedOverAnnotation = "joiner.dev/handed-over"
	// handOverManager owns only that annotation. On an object with no field manager at all, the next apply would find
	// every field taken by "before-first-apply".
	handOverManager = FieldManager + "-hand-over"
)

// HandOver gives up the provider's claim on an object's fields and keeps their values, so that another tool can apply
// its own without a conflict.
func (c *Cluster) HandOver(ctx context.Context, object *Object) error {
	marker := Named(object.GroupVersionKind(), object.GetNamespace(), object.GetName())
	marker.SetAnnotations(map[string]string{handedOverAnnotation: "true"})
	return c.await(ctx, func() (string, error) {
		live, err := c.Get(ctx, object)
		if err != nil || live == nil {
			return "", err
		}
		if live, err = c.resourceOf(marker).Apply(ctx, marker.GetName(), marker, metav1.ApplyOptions{FieldManager: handOverManager, Force: true}); err != nil {
			return "", err
		}
		managers := slices.DeleteFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == FieldManager })
		return "", c.mergePatch(ctx, live, map[string]any{"metadata": map[string]any{"managedFields": managers, "resourceVersion": live.GetResourceVersion()}})
	})
}
