package attribute

import (
	"fmt"
	"sync"

	"joiner.dev/joiner/internal/api"
)

// layout is where a resource departs from its CRD. Paths are written as in Field.At.
type layout struct {
	typeName string
	// flatten lists the objects whose fields take their place.
	flatten []string
	// references turn an object into one attribute that holds its name.
	references map[string]reference
	// fallbacks make optional a field that the API requires.
	fallbacks map[string]any
	// sensitive lists the strings that may hold secrets.
	sensitive []string
}

type reference struct{ attribute, description string }

var layouts = map[string]layout{
	"EC2NodeClass":   {typeName: "joiner_node_class", sensitive: []string{"spec.userData"}},
	"CapacityBuffer": {typeName: "joiner_capacity_buffer"},
	"NodeOverlay":    {typeName: "joiner_node_overlay", fallbacks: map[string]any{"spec.requirements": []any{}}},
	"NodePool": {
		typeName:   "joiner_node_pool",
		flatten:    []string{"spec.template.spec", "spec.template.metadata"},
		references: map[string]reference{"spec.template.spec.nodeClassRef": {"node_class", "Name of the node class."}},
		fallbacks:  map[string]any{"spec.disruption.consolidateAfter": "0s", "spec.template.spec.requirements": []any{}},
	},
}

// ResourceType returns the type of the resource that manages a kind, or "" if none does.
func ResourceType(kind string) string { return layouts[kind].typeName }

// Of returns the object whose fields are a resource's attributes, or nil for a kind that has no resource. Callers must
// not change it.
func Of(kind string) *Field { return roots()[kind] }

// roots panics only if the embedded CRDs are at fault, which any test of the provider's schema shows.
var roots = sync.OnceValue(func() map[string]*Field {
	all := map[string]*Field{}
	for _, crd := range api.CRDs() {
		kind := crd.Spec.Names.Kind
		if l, ok := layouts[kind]; ok {
			var err error
			if all[kind], err = l.root(crd.Spec.Versions[0].Schema.OpenAPIV3Schema); err != nil {
				panic(fmt.Errorf("deriving the attributes of %s: %w", kind, err))
			}
		}
	}
	return all
})
