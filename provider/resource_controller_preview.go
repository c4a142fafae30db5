package provider

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/spf13/pflag"

	"joiner.dev/joiner/controller/settings"
	"joiner.dev/joiner/internal/preview"
)

// previewSettings covers all that a change of the controller can do to nodes: a new release replaces none.
func (r *controllerResource) previewSettings(ctx context.Context, prior, planned tftypes.Value, diags *diag.Diagnostics) {
	if prior.IsNull() {
		return
	}
	before, errBefore := controllerSettings(prior)
	after, errAfter := controllerSettings(planned)
	known := fullyKnown(planned, "settings", "env", "feature_gates")
	// Settings that cannot be read are refused by validation.
	if known && (errors.Join(errBefore, errAfter) != nil || !preview.SettingsMatter(before, after)) {
		return
	}
	r.provider.previewChange(ctx, nodeChange{
		title: "the controller", planned: planned, known: known,
		try: func(cluster preview.Cluster) (*preview.Impact, error) {
			return cluster.EditSettings(ctx, before, after)
		},
		spell: func(setting string) string { return setting },
	}, diags)
}

func controllerSettings(attributes tftypes.Value) (*settings.Settings, error) {
	config, err := controllerConfigOf(attributes)
	if err != nil {
		return nil, err
	}
	controller, err := config.controller("")
	if err != nil {
		return nil, err
	}
	var environ []string
	for name, value := range controller.Env {
		environ = append(environ, name+"="+value)
	}
	flags := pflag.NewFlagSet("controller", pflag.ContinueOnError)
	found := settings.Bind(flags)
	_, err = found.Resolve(flags, environ)
	return found, err
}
