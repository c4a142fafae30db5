package provider

import (
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/internal/shape"
)

// capacityBufferKind is joiner_capacity_buffer. Its attributes follow from the CRD, and objectResource manages it.
var capacityBufferKind = &objectKind{
	description: "A CapacityBuffer: spare room that the controller keeps for pods that do not exist yet.",
	gvk:         install.CapacityBuffer,
	namespaced:  true,
	needsOneOf:  []string{"pod_template_ref", "scalable_ref"},
	meanings:    map[string]shape.Meaning{"spec.limits": shape.Quantity},
}
