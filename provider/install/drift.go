package install

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Drift is how the cluster differs from a controller's manifests.
type Drift struct {
	Differences []string
	// Unchecked is why the API server would not try out an apply. The object in question is only known to exist.
	Unchecked error
}

// ControllerDrift describes what applying a controller's manifests would change. It has the API server try each in a
// dry run, so defaults, spellings, what others added and what webhooks rewrite are no difference.
func (c *Cluster) ControllerDrift(ctx context.Context, controller Controller) (drift Drift, err error) {
	objects, err := controller.Manifests()
	if err != nil {
		return drift, err
	}
	for _, wanted := range objects {
		live, err := c.Get(ctx, wanted)
		if err != nil {
			return drift, err
		}
		if live == nil || live.GetDeletionTimestamp() != nil {
			drift.Differences = append(drift.Differences, Differences(wanted, live)...)
			continue
		}
		applied, err := c.resourceOf(wanted).Apply(ctx, wanted.GetName(), wanted, metav1.ApplyOptions{FieldManager: FieldManager, Force: true, DryRun: []string{metav1.DryRunAll}})
		switch {
		case err == nil:
			drift.Differences = append(drift.Differences, changes(wanted, applied, live)...)
		case apierrors.IsInvalid(err):
			drift.Differences = append(drift.Differences, Title(wanted)+" was changed in a way that an apply cannot undo")
		default:
			drift.Unchecked = c.failed("trying out", wanted, err)
		}
	}
	return drift, nil
}

// changes compares the result of a dry run with the live object. It uses both up.
func changes(wanted, applied, live *Object) []string {
	ignore := func(path ...string) {
		unstructured.RemoveNestedField(applied.Object, path...)
		unstructured.RemoveNestedField(live.Object, path...)
	}
	ignore("status")
	for _, name := range []string{"managedFields", "generation", "resourceVersion"} {
		ignore("metadata", name)
	}
	// A webhook may stamp each write with a label or an annotation, which no apply would settle.
	for _, at := range []string{"metadata.labels", "metadata.annotations", "spec.template.metadata.labels", "spec.template.metadata.annotations"} {
		path := strings.Split(at, ".")
		ours, _, _ := unstructured.NestedMap(wanted.Object, path...)
		all, _, _ := unstructured.NestedMap(applied.Object, path...)
		for key := range all {
			if ours[key] == nil {
				ignore(append(path, key)...)
			}
		}
	}
	return comparison{exact: true}.objects(applied, live)
}

// Differences compares the fields that wanted sets with live, which may be nil. It asks no API server, which takes
// seconds to try out a CRD, so it suits only objects that the server stores as they are written.
func Differences(wanted, live *Object) []string {
	switch {
	case live == nil:
		return []string{Title(wanted) + " is missing"}
	case live.GetDeletionTimestamp() != nil:
		return []string{Title(wanted) + " is being deleted"}
	}
	return comparison{}.objects(wanted, live)
}

// comparison puts into words where two objects differ.
type comparison struct {
	// exact also counts the fields that only the live object has.
	exact bool
}

func (c comparison) objects(wanted, live *Object) []string {
	var found []string
	for _, difference := range c.values("", wanted.Object, live.Object) {
		if label, ok := strings.CutPrefix(difference, ".metadata.labels."); ok && strings.HasSuffix(label, toBeRemoved) {
			difference = "the label " + label
		}
		found = append(found, Title(wanted)+": "+strings.TrimPrefix(difference, "."))
	}
	return found
}

const toBeRemoved = " is to be removed"

func (c comparison) values(path string, wanted, live any) []string {
	switch wanted := wanted.(type) {
	case nil:
		if c.exact && live != nil {
			return []string{path + toBeRemoved}
		}
		return nil
	case map[string]any:
		fields, _ := live.(map[string]any)
		if live == nil && len(wanted) > 0 {
			return []string{path + " is missing"}
		}
		return c.members(path, "%s.%s", wanted, fields)
	case []any:
		items, _ := live.([]any)
		return c.lists(path, wanted, items)
	}
	switch {
	case live == nil:
		return []string{path + " is missing"}
	case show(wanted) == show(live):
		return nil
	case strings.Contains(path, ".env["), strings.HasSuffix(path, recordAnnotation), len(show(wanted))+len(show(live)) > 200:
		// Environment values may be secret.
		return []string{path + " was changed"}
	}
	return []string{fmt.Sprintf("%s is %s, not %s", path, show(live), show(wanted))}
}

func (c comparison) members(path, form string, wanted, live map[string]any) []string {
	var found []string
	for _, key := range sets.List(sets.KeySet(wanted).Union(sets.KeySet(live))) {
		found = append(found, c.values(fmt.Sprintf(form, path, key), wanted[key], live[key])...)
	}
	return found
}

func (c comparison) lists(path string, wanted, live []any) []string {
	var found []string
	// Kubernetes merges these lists by name.
	if slices.Contains([]string{"containers", "env", "ports", "imagePullSecrets"}, path[strings.LastIndex(path, ".")+1:]) {
		return c.members(path, "%s[%s]", byName(wanted), byName(live))
	}
	if len(wanted) != len(live) {
		return []string{fmt.Sprintf("%s has %d items, not %d", path, len(live), len(wanted))}
	}
	for i := range wanted {
		found = append(found, c.values(fmt.Sprintf("%s[%d]", path, i), wanted[i], live[i])...)
	}
	return found
}

func byName(items []any) map[string]any {
	named := map[string]any{}
	for _, item := range items {
		fields, _ := item.(map[string]any)
		named[fmt.Sprint(fields["name"])] = item
	}
	return named
}

// show writes whole numbers alike whether they were decoded as integers or as floats.
func show(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}
