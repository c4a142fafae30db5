package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// known reports whether the values, and everything nested in them, are known.
func known(ctx context.Context, values ...attr.Value) bool {
	for _, value := range values {
		if raw, err := value.ToTerraformValue(ctx); err != nil || !raw.IsFullyKnown() {
			return false
		}
	}
	return true
}

// onByDefault reads a switch whose default is true. It is null only during an import.
func onByDefault(value types.Bool) bool { return value.IsNull() || value.ValueBool() }

func textOrNull(text string) types.String {
	if text == "" {
		return types.StringNull()
	}
	return types.StringValue(text)
}

// keepText returns the observed text, or the prior value if it means the same: null and "" both mean none.
func keepText(prior types.String, text string) types.String {
	if prior.ValueString() == text {
		return prior
	}
	return textOrNull(text)
}

func textValues(texts []string) []attr.Value {
	values := make([]attr.Value, len(texts))
	for i, text := range texts {
		values[i] = types.StringValue(text)
	}
	return values
}

func textList(texts []string) types.List {
	return types.ListValueMust(types.StringType, textValues(texts))
}

// keepSet returns the observed texts, and keeps a null set null while there are none.
func keepSet(prior types.Set, texts []string) types.Set {
	if prior.IsNull() && len(texts) == 0 {
		return types.SetNull(types.StringType)
	}
	return types.SetValueMust(types.StringType, textValues(texts))
}

func textMap(texts map[string]string) types.Map {
	values := map[string]attr.Value{}
	for key, text := range texts {
		values[key] = types.StringValue(text)
	}
	return types.MapValueMust(types.StringType, values)
}

// textsIn returns the known strings of a set.
func textsIn(set types.Set) []string {
	var texts []string
	for _, element := range set.Elements() {
		if text, ok := element.(types.String); ok && !text.IsUnknown() {
			texts = append(texts, text.ValueString())
		}
	}
	return texts
}

func textsByKey(values types.Map) map[string]string {
	texts := map[string]string{}
	for key, element := range values.Elements() {
		if text, ok := element.(types.String); ok {
			texts[key] = text.ValueString()
		}
	}
	return texts
}
