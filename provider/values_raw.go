package provider

import (
	"context"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/provider/internal/shape"
)

// rawAttribute returns a top-level attribute; those of a null object are null.
func rawAttribute(object tftypes.Value, name string) tftypes.Value {
	var attributes map[string]tftypes.Value
	if err := object.As(&attributes); err != nil || attributes[name].Type() == nil {
		return tftypes.NewValue(tftypes.String, nil)
	}
	return attributes[name]
}

// stringAttribute returns a top-level string, or "" if it is null or unknown.
func stringAttribute(object tftypes.Value, name string) string {
	text, _ := shape.Plain(rawAttribute(object, name)).(string)
	return text
}

func fullyKnown(object tftypes.Value, names ...string) bool {
	for _, name := range names {
		if !rawAttribute(object, name).IsFullyKnown() {
			return false
		}
	}
	return true
}

// topLevel returns a copy of an object's attributes.
func topLevel(object tftypes.Value) map[string]tftypes.Value {
	var attributes map[string]tftypes.Value
	_ = object.As(&attributes) // A resource's plan and state are always known objects.
	return maps.Clone(attributes)
}

// attributeSetter is a plan or a state.
type attributeSetter interface {
	SetAttribute(ctx context.Context, at path.Path, value any) diag.Diagnostics
}

func setAttributes(ctx context.Context, target attributeSetter, values map[string]any, diags *diag.Diagnostics) {
	for name, value := range values {
		// The framework would write a nil slice as null.
		if list, ok := value.([]string); ok && list == nil {
			value = []string{}
		}
		diags.Append(target.SetAttribute(ctx, path.Root(name), value)...)
	}
}
