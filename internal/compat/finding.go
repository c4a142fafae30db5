package compat

import "fmt"

// Severity says whether a finding stops a plan.
type Severity string

// The severities of a finding.
const (
	Warning Severity = "warning"
	Error   Severity = "error"
)

// Finding is one reason why a combination of versions and settings will not work.
type Finding struct {
	// ID is stable: users name it to override the finding.
	ID       string
	Severity Severity
	Summary  string
	Detail   string
	Remedy   string
	// Unconfirmed means that the versions allow for the problem, and nothing showed whether the cluster has it.
	Unconfirmed bool
}

// The ids of findings about Joiner's controller.
const (
	KubernetesUnsupported = "kubernetes-unsupported"
	ReleaseUnknown        = "release-unknown"
	ReleaseLacksFeature   = "release-lacks-feature"
	ReleaseOlder          = "release-older"
	CRDsOutdated          = "crds-outdated"
	RoleLacksActions      = "role-lacks-actions"
	PodIdentityOnFargate  = "pod-identity-on-fargate"
)

const (
	hazardsUnknown     = "hazards-unknown"
	kubernetesLeap     = "kubernetes-leap"
	kubernetesRollback = "kubernetes-rollback"
)

// ControllerFindings lists the ids that a user can override on the controller.
func ControllerFindings() []string {
	return []string{CRDsOutdated, KubernetesUnsupported, PodIdentityOnFargate, ReleaseLacksFeature, ReleaseUnknown, RoleLacksActions}
}

func unknownRelease(product Product, pair Pair, known string) Finding {
	return Finding{
		ID: ReleaseUnknown, Severity: Error,
		Summary: fmt.Sprintf("%s %s is not a known release", product, pair.Version),
		Detail:  fmt.Sprintf("This provider cannot tell whether it runs on Kubernetes %s. It knows %s.", pair.Kubernetes, known),
		Remedy:  "Choose a known release, upgrade the provider, or describe the release in the provider's releases_file.",
	}
}
