package provider

import (
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"joiner.dev/joiner/provider/infra"
)

// addError reports err, with the fix where it is a known kind of AWS failure.
func addError(diags *diag.Diagnostics, summary string, err error) {
	diags.AddError(summary, explained(err))
}

// explained turns an error into the detail of a diagnostic. It capitalises a plain first word, but not a name.
func explained(err error) string {
	detail := infra.Explain(err)
	if first, _, _ := strings.Cut(detail, " "); first != "" && strings.Trim(first, "abcdefghijklmnopqrstuvwxyz") == "" {
		detail = strings.ToUpper(detail[:1]) + detail[1:]
	}
	if !strings.HasSuffix(detail, ".") {
		detail += "."
	}
	return detail
}

func addErrorOrWarning(diags *diag.Diagnostics, isError bool, summary, detail string) {
	if isError {
		diags.AddError(summary, detail)
	} else {
		diags.AddWarning(summary, detail)
	}
}

func warnNotRefreshed(diags *diag.Diagnostics) {
	diags.AddWarning("Not refreshed", "The provider's configuration is not known yet, so changes made outside Terraform show in the next plan.")
}

// bullets has no indent, because Terraform does not wrap an indented line.
func bullets(items []string) string { return "- " + strings.Join(items, "\n- ") }
