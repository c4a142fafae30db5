package convert

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"joiner.dev/joiner/internal/convert/internal/tree"
)

// Result is what a cluster's objects become.
type Result struct {
	// Objects are in the order given. One that was refused is an unchanged copy.
	Objects []*unstructured.Unstructured
	Splits  []Split
	Notes   []Note
}

// Split is a class to create, because pools that shared one have different kubelet settings.
type Split struct {
	// From is the name of the shared class.
	From  string
	Class *unstructured.Unstructured
	// Pools now name the new class, as do their claims.
	Pools []string
}

// Stored converts all the pools, classes and claims of a cluster. They may be v1beta1, or v1 with the annotations
// that Karpenter 1.0 added. Metadata and status are kept. An error is a Refusals, and the result is still filled in.
//
// A run that was interrupted can be repeated if its results were written in this order: new classes, other classes,
// claims, pools.
func Stored(objects []*unstructured.Unstructured) (Result, error) {
	c := newConversion()
	c.live = true
	for _, object := range objects {
		c.add("", tree.From(object.Object, &tree.Origin{}), func(*tree.Node) {})
	}
	c.run()

	var result Result
	for i, object := range objects {
		if o := c.objects[i]; o.refused {
			result.Objects = append(result.Objects, object.DeepCopy())
		} else {
			result.Objects = append(result.Objects, o.unstructured())
		}
	}
	for _, split := range slices.Backward(c.splits) {
		if split.existed {
			continue
		}
		created := Split{From: split.from.name, Class: split.class.unstructured()}
		for _, pool := range split.users {
			created.Pools = append(created.Pools, pool.name)
		}
		result.Splits = append(result.Splits, created)
	}
	var err error
	result.Notes, err = c.report()
	return result, err
}

func (o *object) unstructured() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: o.node.Plain().(map[string]any)}
}
