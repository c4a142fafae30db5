package install

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ControllerDrift describes how the cluster differs from a controller's manifests, in the fields that they set.
func (c *Cluster) ControllerDrift(ctx context.Context, controller Controller) ([]string, error) {
	wanted, err := controller.Manifests()
	if err != nil {
		return nil, err
	}
	var drift []string
	for _, object := range wanted {
		live, err := c.Get(ctx, object)
		if err != nil {
			return nil, err
		}
		drift = slices.Concat(drift, Differences(object, live), droppedLabels(object, live))
	}
	return drift, nil
}

// droppedLabels names the labels that an earlier release applied and this one does not.
func droppedLabels(wanted, live *Object) []string {
	if live == nil {
		return nil
	}
	var found []string
	applied, _, _ := unstructured.NestedMap(AppliedFields(live), "f:metadata", "f:labels")
	for _, field := range slices.Sorted(maps.Keys(applied)) {
		label, isLabel := strings.CutPrefix(field, "f:")
		if _, kept := wanted.GetLabels()[label]; isLabel && !kept {
			found = append(found, fmt.Sprintf("%s: the label %s is to be removed", Title(wanted), label))
		}
	}
	return found
}

// Differences compares the fields that wanted sets with live, which may be nil. Defaults and whatever others added are
// no difference.
func Differences(wanted, live *Object) []string {
	switch {
	case live == nil:
		return []string{Title(wanted) + " is missing"}
	case live.GetDeletionTimestamp() != nil:
		return []string{Title(wanted) + " is being deleted"}
	}
	var found []string
	for _, difference := range compare("", wanted.Object, live.Object) {
		found = append(found, Title(wanted)+": "+strings.TrimPrefix(difference, "."))
	}
	return found
}

func compare(path string, wanted, live any) []string {
	switch wanted := wanted.(type) {
	case nil:
		return nil
	case map[string]any:
		fields, _ := live.(map[string]any)
		if live == nil && len(wanted) > 0 {
			return []string{path + " is missing"}
		}
		var found []string
		for _, key := range slices.Sorted(maps.Keys(wanted)) {
			found = append(found, compare(path+"."+key, wanted[key], fields[key])...)
		}
		return found
	case []any:
		items, _ := live.([]any)
		return compareLists(path, wanted, items)
	}
	switch {
	case live == nil:
		return []string{path + " is missing"}
	case show(wanted) == show(live), strings.Contains(path, ".resources.") && sameQuantity(wanted, live):
		return nil
	case strings.Contains(path, ".env["), strings.HasSuffix(path, recordAnnotation), len(show(wanted))+len(show(live)) > 200:
		// Environment values may be secret.
		return []string{path + " was changed"}
	}
	return []string{fmt.Sprintf("%s is %s, not %s", path, show(live), show(wanted))}
}

func compareLists(path string, wanted, live []any) []string {
	var found []string
	// Others may add to the lists that Kubernetes merges by name.
	if slices.Contains([]string{"containers", "env", "ports", "imagePullSecrets"}, path[strings.LastIndex(path, ".")+1:]) {
		for _, item := range wanted {
			var match any
			if i := slices.IndexFunc(live, func(other any) bool { return nameOf(other) == nameOf(item) }); i >= 0 {
				match = live[i]
			}
			found = append(found, compare(fmt.Sprintf("%s[%s]", path, nameOf(item)), item, match)...)
		}
		return found
	}
	if len(wanted) != len(live) {
		return []string{fmt.Sprintf("%s has %d items, not %d", path, len(live), len(wanted))}
	}
	for i := range wanted {
		found = append(found, compare(fmt.Sprintf("%s[%d]", path, i), wanted[i], live[i])...)
	}
	return found
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}

// show writes whole numbers alike whether they were decoded as integers or as floats.
func show(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func sameQuantity(a, b any) bool {
	x, errX := resource.ParseQuantity(fmt.Sprint(a))
	y, errY := resource.ParseQuantity(fmt.Sprint(b))
	return errX == nil && errY == nil && x.Cmp(y) == 0
}
