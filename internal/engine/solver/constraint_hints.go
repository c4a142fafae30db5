package solver

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/model"
)

// A pod keeps off the nodes and instance types that seemed to fit it before, but that kube-scheduler
// did not use for it.

func appendHintsKey(key []byte, avoidNodes, avoidTypes []string) []byte {
	if len(avoidNodes)+len(avoidTypes) == 0 {
		return key
	}
	return fmt.Append(key, avoidNodes, avoidTypes)
}

// avoidsNode holds a type against a node only until it joins and reports its real size.
func (f *filter) avoidsNode(n *node) bool {
	return slices.Contains(f.avoidNodes, n.source.Name) ||
		n.source.Node == nil && slices.Contains(f.avoidTypes, n.labels[corev1.LabelInstanceTypeStable])
}

func (f *filter) allowsTypeOf(o *offer) bool {
	return !slices.Contains(f.avoidTypes, o.instanceType.Name)
}

func (d *diagnosis) hintsReason() *model.Reason {
	f := d.podSet.onNew
	if d.narrow(f.allowsTypeOf) {
		return nil
	}
	return d.because(model.ReasonResources, "has only instance types that were launched for the pod and proved too small (%s); allow larger types", abridge(f.avoidTypes))
}
