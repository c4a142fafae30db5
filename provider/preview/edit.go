package preview

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"joiner.dev/joiner/internal/api/admission"
	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/image"
)

// Edit is an object as it was last applied and as it will be. Before is nil for a new one.
type Edit struct {
	Before, After *unstructured.Unstructured
}

// applied returns the live object, which may be nil, as the edit would leave it. Fields that others have set stay, and
// those that the edit drops go back to their defaults.
func applied[T any](edit Edit, live *T) (*T, error) {
	current, errCurrent := json.Marshal(live)
	before, errBefore := document(edit.Before)
	after, errAfter := document(edit.After)
	if live == nil {
		current, before = []byte("{}"), []byte("{}")
	}
	patch, errPatch := jsonpatch.CreateMergePatch(before, after)
	merged, errMerge := jsonpatch.MergePatch(current, patch)
	object := &unstructured.Unstructured{}
	err := errors.Join(errCurrent, errBefore, errAfter, errPatch, errMerge, json.Unmarshal(merged, &object.Object))
	result := new(T)
	if err == nil {
		object.SetGroupVersionKind(edit.After.GroupVersionKind())
		admission.Default(object.Object)
		if merged, err = json.Marshal(object.Object); err == nil {
			err = json.Unmarshal(merged, result)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("trying the change on %s %s: %w", edit.After.GetKind(), edit.After.GetName(), err)
	}
	return result, nil
}

// document always has a table of annotations, so that dropping the last of one's own leaves those of others.
func document(object *unstructured.Unstructured) ([]byte, error) {
	if object == nil {
		return []byte("{}"), nil
	}
	fields := runtime.DeepCopyJSON(object.Object)
	if len(object.GetAnnotations()) == 0 {
		if err := unstructured.SetNestedMap(fields, map[string]any{}, "metadata", "annotations"); err != nil {
			return nil, err
		}
	}
	return json.Marshal(fields)
}

// resolved returns an edited class with the status that the controller would give it. A selector that the edit leaves
// alone keeps what the controller has found, because it may know of a new image later than AWS would tell us.
func (c Cluster) resolved(ctx context.Context, edit Edit) (*awsv1.EC2NodeClass, error) {
	live := named(c.Classes, edit.After.GetName())
	class, err := applied(edit, live)
	if err != nil {
		return nil, err
	}
	var old awsv1.EC2NodeClassSpec
	if live != nil {
		old = live.Spec
	}
	spec, status := &class.Spec, &class.Status
	err = errors.Join(
		reselect(ctx, class, old.AMISelectorTerms, spec.AMISelectorTerms, &status.AMIs, c.selectImages),
		reselect(ctx, class, old.SubnetSelectorTerms, spec.SubnetSelectorTerms, &status.Subnets, c.AWS.Subnets.Resolve),
		reselect(ctx, class, old.SecurityGroupSelectorTerms, spec.SecurityGroupSelectorTerms, &status.SecurityGroups, c.AWS.SecurityGroups.Resolve),
	)
	if err == nil && c.Settings.Gates.ReservedCapacity {
		err = reselect(ctx, class, old.CapacityReservationSelectorTerms, spec.CapacityReservationSelectorTerms, &status.CapacityReservations, c.AWS.Reservations.Resolve)
	}
	// An apply fails unless the class becomes ready, so what follows it is judged as if it had.
	for _, dependency := range class.ReadyDependsOn() {
		condition.SetTrue(class, dependency, c.Now)
	}
	return class, err
}

// selectImages returns the images that the controller would give a class whose terms have been edited.
func (c Cluster) selectImages(ctx context.Context, class *awsv1.EC2NodeClass) ([]awsv1.AMI, error) {
	found, err := c.AWS.Images.Find(ctx, class)
	if err != nil {
		return nil, err
	}
	edited := new(*class)
	edited.Generation++
	return image.Select(image.Inherit(edited, c.Classes), found, func(string) bool { return true }, c.Now).Current, nil
}

// Unusable returns an error if AWS answers that a class, as edited, selects nothing that it could launch with.
func (c Cluster) Unusable(ctx context.Context, edit Edit) error {
	if _, err := c.resolved(ctx, edit); ec2.IsNotFound(err) {
		return err
	}
	return nil
}

func reselect[Term, Found any](ctx context.Context, class *awsv1.EC2NodeClass, before, after []Term, into *[]Found,
	resolve func(context.Context, *awsv1.EC2NodeClass) ([]Found, error),
) (err error) {
	if !equality.Semantic.DeepEqual(before, after) {
		*into, err = resolve(ctx, class)
	}
	return err
}

func named[T metav1.Object](objects []T, name string) (found T) {
	if i := slices.IndexFunc(objects, func(object T) bool { return object.GetName() == name }); i >= 0 {
		found = objects[i]
	}
	return found
}

// with returns a list in which the object takes the place of any that has its name.
func with[T metav1.Object](objects []T, object T) []T {
	return append(slices.DeleteFunc(slices.Clone(objects), func(other T) bool { return other.GetName() == object.GetName() }), object)
}
