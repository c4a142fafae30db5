package install

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/attribute"
)

// AppliedFields returns the tree of fields that the provider last applied to an object, with keys as in managedFields
// ("f:spec"), or nil if it never applied any.
func AppliedFields(object *Object) map[string]any {
	return fieldsOf(object, FieldManager, metav1.ManagedFieldsOperationApply)
}

func fieldsOf(object *Object, manager string, operation metav1.ManagedFieldsOperationType) map[string]any {
	for _, entry := range object.GetManagedFields() {
		var fields map[string]any
		if entry.Manager == manager && entry.Operation == operation && entry.Subresource == "" &&
			entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil {
			return fields
		}
	}
	return nil
}

// DropMarks removes from a copy of an object the annotations that Joiner keeps for itself.
func DropMarks(object *Object) {
	annotations := object.GetAnnotations()
	for _, key := range append([]string{v1.AnnotationDrainTimeout, v1.AnnotationDeletionProtection}, attribute.Bookkeeping...) {
		delete(annotations, key)
	}
	object.SetAnnotations(annotations)
}

// DropBookkeeping removes from a copy of an object the labels and annotations that tools and controllers keep for
// themselves, so that an import does not take them for the user's.
func DropBookkeeping(object *Object) {
	written := fieldsOf(object, appName, metav1.ManagedFieldsOperationUpdate)
	without := func(metadata map[string]string, kind string) map[string]string {
		maps.DeleteFunc(metadata, func(key, _ string) bool {
			_, byController, _ := unstructured.NestedFieldNoCopy(written, "f:metadata", "f:"+kind, "f:"+key)
			domain, _, _ := strings.Cut(key, "/")
			return byController || key == "app.kubernetes.io/managed-by" ||
				strings.HasSuffix(domain, NodePool.Group) || strings.HasSuffix(domain, NodeClass.Group) ||
				slices.Contains([]string{"kubectl.kubernetes.io", "meta.helm.sh", "helm.sh"}, domain)
		})
		return metadata
	}
	object.SetLabels(without(object.GetLabels(), "labels"))
	object.SetAnnotations(without(object.GetAnnotations(), "annotations"))
}
