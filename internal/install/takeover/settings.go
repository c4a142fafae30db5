package takeover

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"joiner.dev/joiner/controller/settings"
)

// ownSettings describe one installation's pods and where they run, and say nothing about how nodes are treated.
var ownSettings = []string{
	"CLUSTER_CA_BUNDLE", "CLUSTER_NAME", "CPU_REQUESTS", "DISABLE_LEADER_ELECTION", "HEALTH_PROBE_PORT",
	"LEADER_ELECTION_NAME", "LEADER_ELECTION_NAMESPACE", "LOG_ERROR_OUTPUT_PATHS", "LOG_OUTPUT_PATHS", "MEMORY_LIMIT", "METRICS_PORT",
}

// SettingsLost compares the settings of a Karpenter that is not stopped with the environment that Joiner's controller
// will have. It leaves out the settings that are named as unknown.
func (t *Takeover) SettingsLost(ctx context.Context, ours map[string]string, unknown ...string) ([]string, error) {
	controllers, _, err := t.controllers(ctx)
	var list []string
	for _, controller := range controllers {
		if !controller.Stopped {
			list = append(list, compareSettings(controller.env, ours, unknown)...)
		}
	}
	return list, err
}

func compareSettings(theirs, ours map[string]string, unknown []string) []string {
	var list []string
	for _, name := range settings.Names() {
		if name == "FEATURE_GATES" || theirs[name] == "" || slices.Contains(ownSettings, name) || slices.Contains(unknown, name) {
			continue
		}
		if before, after := effective(name, theirs[name]), effective(name, ours[name]); before != after {
			list = append(list, fmt.Sprintf("%s is %s and will be %s.", strings.ToLower(name), theirs[name], cmp.Or(after, "unset")))
		}
	}
	// Repair is the one feature that Joiner turns on which acts with no object of its own.
	before, after := gates("NodeRepair=false,"+theirs["FEATURE_GATES"]), gates(effective("FEATURE_GATES", ours["FEATURE_GATES"]))
	for _, gate := range slices.Sorted(maps.Keys(before)) {
		if after[gate] != "" && after[gate] != before[gate] && !slices.Contains(unknown, "FEATURE_GATES") {
			list = append(list, fmt.Sprintf("The feature gate %s is %s and will be %s.", gate, before[gate], after[gate]))
		}
	}
	if role := theirs["ASSUME_ROLE_ARN"]; role != "" {
		list = append(list, fmt.Sprintf("Karpenter assumes the role %s. Joiner acts as its service account's role.", role))
	}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} {
		// The value may hold a password.
		if _, set := theirs[name]; set && ours[name] == "" && !slices.Contains(unknown, name) {
			list = append(list, fmt.Sprintf("Karpenter has %s, and Joiner's env does not.", name))
		}
	}
	return list
}

// effective spells a setting's value as the controller would, and gives the default for none.
func effective(name, value string) string {
	flags := pflag.NewFlagSet(name, pflag.ContinueOnError)
	settings.Bind(flags)
	flag := flags.Lookup(strings.ToLower(strings.ReplaceAll(name, "_", "-")))
	if value != "" && flag.Value.Set(strings.TrimSpace(value)) != nil {
		return value
	}
	return flag.Value.String()
}

func gates(list string) map[string]string {
	found := map[string]string{}
	for pair := range strings.SplitSeq(list, ",") {
		if name, value, ok := strings.Cut(pair, "="); ok {
			found[strings.TrimSpace(name)] = strings.ToLower(strings.TrimSpace(value))
		}
	}
	return found
}
