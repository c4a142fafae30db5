package compat

import (
	"fmt"
	"slices"

	"joiner.dev/joiner/internal/phrase"
)

// Features that are not one setting or gate, as they are written in a sentence.
const (
	FeaturePause              = "a pause"
	FeatureEnclaves           = "enclave_options"
	FeatureKubeletExpressions = "expressions in kubelet"
	FeatureKubeletFields      = "further fields of kubelet"
)

// additions lists, for each release after the first, the settings, feature gates and features that older controllers ignore.
var additions = []struct {
	release  *Version
	features []string
	// missing says what a cluster goes without while its controller is older.
	missing string
}{{
	literal("0.2.0"),
	[]string{
		"aws_feature_gates", "aws_sdk_debug_log", "buy_for_growth", "eviction_cost", "legacy_node_repair", "nominate_pods", "pause_disruption", "pricing",
		"rollout_stabilization_window", "scheduler_config", "steer_new_pods", "steer_scale_downs",
		"DRAEFA", "DRANVIDIAGPU", "NodeClassCEL", "TerminateFirstDrift", "TerminateFirstRepair",
		FeaturePause, FeatureEnclaves, FeatureKubeletExpressions, FeatureKubeletFields,
	},
	"a pool or class that you remove or rename keeps its nodes and goes on launching, a bad node image is not stopped at a canary, and Joiner's annotations on pools and classes have no effect",
}}

func upgradeController(to *Version) string {
	return fmt.Sprintf("To upgrade, set the module's controller_version, or the version of joiner_controller, to %q. "+
		"If you give image_repository, push that release's image there first, or remove image_repository from the module so that the provider publishes the image.", to)
}

// CheckFeatures objects to those of the used features that came after a release.
func CheckFeatures(release *Version, used ...string) []Finding {
	var findings []Finding
	for _, added := range additions {
		ignored := slices.DeleteFunc(slices.Clone(added.features), func(feature string) bool { return !slices.Contains(used, feature) })
		if precedes(release, added.release) && len(ignored) > 0 {
			findings = append(findings, Finding{
				ID: ReleaseLacksFeature, Severity: Error,
				Summary: fmt.Sprintf("The controller, Joiner %s, would ignore %s", release, phrase.AtMost(len(ignored), ignored)),
				Detail:  fmt.Sprintf("That needs release %s or later.", added.release),
				Remedy:  upgradeController(added.release),
			})
		}
	}
	return findings
}

// CheckOlder warns of what the provider promises and a controller of an earlier release does not do.
func CheckOlder(release *Version) []Finding {
	var findings []Finding
	for _, added := range additions {
		if precedes(release, added.release) {
			findings = append(findings, Finding{
				ID: ReleaseOlder, Severity: Warning,
				Summary: fmt.Sprintf("The controller stays at Joiner %s, and the provider is %s", release, Current()),
				Detail:  fmt.Sprintf("It goes on launching and removing nodes. Until it is upgraded to %s, %s.", added.release, added.missing),
				Remedy:  upgradeController(Current()),
			})
		}
	}
	return findings
}
