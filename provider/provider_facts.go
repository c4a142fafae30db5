package provider

import (
	"os"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"joiner.dev/joiner/internal/compat"
)

// loadFacts returns the built-in facts, with those of a releases file if one is named.
func loadFacts(file string, diags *diag.Diagnostics) compat.Facts {
	facts := compat.Builtin()
	if file == "" {
		return facts
	}
	text, err := os.ReadFile(file)
	if err == nil {
		facts, err = facts.With(text)
	}
	if err != nil {
		diags.AddAttributeError(path.Root("releases_file"), "Cannot read the releases file "+file, explained(err))
	}
	return facts
}

// facts returns what the provider knows of releases. Before it is configured, that is what is built in.
func (d *providerData) facts() compat.Facts {
	if d == nil {
		return compat.Builtin()
	}
	return d.knownFacts
}

// releases returns the releases of the controller that the provider knows.
func (d *providerData) releases() compat.Releases { return d.facts().Joiner }

func parseKarpenter(text string) (*compat.Version, error) {
	return compat.ParseRelease(compat.Karpenter, text)
}
