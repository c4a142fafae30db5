package provider

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/internal/shape"
)

// The record is the attributes of joiner_controller as JSON. It is kept in the cluster, where import and rollback find
// it. It names the environment variables and leaves out their values, which are read from the Deployment's container.

func controllerConfigOf(attributes tftypes.Value) (controllerConfig, error) {
	fields, _ := shape.Plain(attributes).(map[string]any)
	for _, name := range []string{"id", "drift", "timeouts", adopt} {
		delete(fields, name)
	}
	return parseControllerFields(fields)
}

func parseControllerFields(fields map[string]any) (controllerConfig, error) {
	var config controllerConfig
	attributes, err := json.Marshal(fields)
	if err == nil {
		err = json.Unmarshal(attributes, &config)
	}
	if err != nil {
		return config, fmt.Errorf("reading the controller's configuration: %w", err)
	}
	record, err := json.Marshal(withEnvValues(fields, func(string) (string, bool) { return "", true }))
	config.attributes, config.record = string(attributes), string(record)
	return config, err
}

// withEnvValues returns a copy of the fields in which each variable has another value, or is gone if there is none.
func withEnvValues(fields map[string]any, value func(name string) (string, bool)) map[string]any {
	fields = maps.Clone(fields)
	if names, ok := fields["env"].(map[string]any); ok {
		env := map[string]any{}
		for name := range names {
			if text, found := value(name); found {
				env[name] = text
			}
		}
		fields["env"] = env
	}
	if inherited, ok := fields["inherited"].(map[string]any); ok {
		fields["inherited"] = withEnvValues(inherited, value)
	}
	return fields
}

// installedController returns nil for a cluster without Joiner's controller.
func installedController(ctx context.Context, cluster *install.Cluster) (*controllerConfig, error) {
	installed, err := cluster.Installed(ctx)
	return recordedController(installed), err
}

// recordedController takes a record that an outside edit has spoilt for none. The next apply rewrites it.
func recordedController(installed install.Installation) *controllerConfig {
	var fields map[string]any
	if json.Unmarshal([]byte(installed.Record), &fields) != nil {
		return nil
	}
	config, err := parseControllerFields(withEnvValues(fields, func(name string) (string, bool) {
		value, found := installed.Env[name]
		return value, found
	}))
	if err != nil || config.Namespace == "" || config.ServiceAccount == "" {
		return nil
	}
	return &config
}

// restoreRecord makes the state describe an installed controller.
func restoreRecord(ctx context.Context, config controllerConfig, cluster string, state *tfsdk.State, diags *diag.Diagnostics) {
	// A later release may have recorded attributes that this one lacks.
	options := tfprotov6.UnmarshalOpts{ValueFromJSONOpts: tftypes.ValueFromJSONOpts{IgnoreUndefinedAttributes: true}}
	raw, err := tfprotov6.RawState{JSON: []byte(config.attributes)}.UnmarshalWithOpts(state.Schema.Type().TerraformType(ctx), options)
	if err != nil {
		addError(diags, "Cannot read the installed controller's configuration", err)
		return
	}
	state.Raw = raw
	setAttributes(ctx, state, map[string]any{"id": cluster, "cluster_name": cluster, "drift": []string{}}, diags)
}
