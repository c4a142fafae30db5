package provider

import (
	"reflect"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/internal/attribute"
	"joiner.dev/joiner/provider/internal/mistakes"
)

// reportMistakes fails a plan that would write a value which can only be a mistake. A plan that changes nothing only
// warns, so that a resource which has the value already can be imported and destroyed.
func reportMistakes(resourceType string, planned tftypes.Value, changes bool, diags *diag.Diagnostics) {
	for _, mistake := range mistakes.In(resourceType, planned) {
		if changes {
			diags.AddAttributeError(path.Root(mistake.Attribute), "Mistaken value", mistake.Detail)
		} else {
			diags.AddAttributeWarning(path.Root(mistake.Attribute), "Mistaken value", mistake.Detail+"\n\nThe next plan that changes this resource fails until this is corrected.")
		}
	}
}

// reportMistakes counts as a change only what reaches the object.
func (k *objectKind) reportMistakes(prior, planned tftypes.Value, diags *diag.Diagnostics) {
	changes := prior.IsNull() || !reflect.DeepEqual(k.object(prior), k.object(k.shape().Settle(planned, prior)))
	reportMistakes(attribute.ResourceType(k.gvk.Kind), planned, changes, diags)
}
