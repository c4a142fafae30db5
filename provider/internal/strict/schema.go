package strict

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/zclconf/go-cty/cty"
)

// resourceTypes are the two types of one resource.
type resourceTypes struct {
	// typed is the provider's, and shown is Terraform's.
	typed, shown cty.Type
	// dynamic names the attributes in which they differ.
	dynamic []string
}

// showResource returns a schema in which each nested attribute that can be configured is dynamic.
func showResource(typed *tfprotov6.Schema) (*tfprotov6.Schema, resourceTypes, error) {
	var types resourceTypes
	// Terraform stores a dynamic value together with its type, so the state's form changes.
	shown := copySchema(typed)
	shown.Version++
	for _, attribute := range shown.Block.Attributes {
		if attribute.NestedType == nil || !attribute.Optional && !attribute.Required {
			continue
		}
		if anyNested(attribute, func(a *tfprotov6.SchemaAttribute) bool { return a.Computed || a.WriteOnly }) {
			return nil, types, fmt.Errorf("%s has a computed or write-only field, but a dynamic attribute must be planned as it is configured", attribute.Name)
		}
		attribute.Sensitive = attribute.Sensitive || anyNested(attribute, func(a *tfprotov6.SchemaAttribute) bool { return a.Sensitive })
		attribute.NestedType, attribute.Type = nil, tftypes.DynamicPseudoType
		types.dynamic = append(types.dynamic, attribute.Name)
	}
	var err error
	if types.typed, err = ctyType(typed); err == nil {
		types.shown, err = ctyType(shown)
	}
	return shown, types, err
}

// showDataSource adapts the arguments that take a list of whole resources. They cannot be dynamic: Terraform must drop
// a resource's unknown id, or it would put the read off until apply. So every attribute of an element stays required,
// which only a resource meets, and the fields below them, which the resource has checked, become optional.
func showDataSource(typed *tfprotov6.Schema) *tfprotov6.Schema {
	shown := copySchema(typed)
	for _, attribute := range shown.Block.Attributes {
		if nested := nestedType(attribute.Type, true); nested != nil && !attribute.Computed {
			attribute.NestedType, attribute.Type = nested, nil
		}
	}
	return shown
}

// nestedType returns nil for anything but an object or a list of objects.
func nestedType(of tftypes.Type, required bool) *tfprotov6.SchemaObject {
	nested := &tfprotov6.SchemaObject{Nesting: tfprotov6.SchemaObjectNestingModeSingle}
	if list, ok := of.(tftypes.List); ok {
		nested.Nesting, of = tfprotov6.SchemaObjectNestingModeList, list.ElementType
	}
	object, ok := of.(tftypes.Object)
	if !ok {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(object.AttributeTypes)) {
		attribute := &tfprotov6.SchemaAttribute{Name: name, Required: required, Optional: !required}
		if attribute.NestedType = nestedType(object.AttributeTypes[name], false); attribute.NestedType == nil {
			attribute.Type = object.AttributeTypes[name]
		}
		nested.Attributes = append(nested.Attributes, attribute)
	}
	return nested
}

// copySchema copies as far as the top-level attributes.
func copySchema(original *tfprotov6.Schema) *tfprotov6.Schema {
	block := *original.Block
	block.Attributes = nil
	for _, attribute := range original.Block.Attributes {
		block.Attributes = append(block.Attributes, new(*attribute))
	}
	return &tfprotov6.Schema{Version: original.Version, Block: &block}
}

func anyNested(parent *tfprotov6.SchemaAttribute, matches func(*tfprotov6.SchemaAttribute) bool) bool {
	return parent.NestedType != nil && slices.ContainsFunc(parent.NestedType.Attributes, func(child *tfprotov6.SchemaAttribute) bool {
		return matches(child) || anyNested(child, matches)
	})
}

// ctyType goes through the protocol's JSON form of a type, which both libraries speak.
func ctyType(schema *tfprotov6.Schema) (of cty.Type, err error) {
	encoded, err := json.Marshal(schema.ValueType())
	if err == nil {
		err = json.Unmarshal(encoded, &of)
	}
	return of, err
}
