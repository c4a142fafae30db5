package provider

import (
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/internal/shape"
)

// nodeOverlayKind is joiner_node_overlay. Its attributes follow from the CRD, and objectResource manages it.
var nodeOverlayKind = &objectKind{
	description: "A NodeOverlay: a price or extra resources that the controller assumes for matching instance types. It changes decisions, not the nodes themselves.",
	gvk:         install.NodeOverlay,
	meanings:    map[string]shape.Meaning{"spec.capacity": shape.Quantity, "spec.price": shape.Decimal},
}
