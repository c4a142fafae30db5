package compat

// Entry describes a finding for the manual.
type Entry struct {
	ID string
	// Severity is the worst that the finding gets.
	Severity           Severity
	When, What, Remedy string
}

// Catalog lists the findings about either product.
func Catalog() []Entry {
	const both = "`joiner_controller`, `joiner_compatibility`"
	return []Entry{
		{KubernetesUnsupported, Error, both, "The release does not support the version of Kubernetes. A warning in a plan that keeps the installed release, or upgrades it.", "Choose a release that does."},
		{ReleaseUnknown, Error, both, "The provider does not know the release. A warning in a plan that keeps it installed.", "Upgrade the provider, or add the release to `releases_file`."},
		{ReleaseLacksFeature, Error, "`joiner_controller`, `joiner_node_class`", "A setting or a field is newer than the controller, which would ignore it.", "Upgrade the controller in the same apply."},
		{ReleaseOlder, Warning, "`joiner_controller`", "The controller stays at an earlier release than the provider, and lacks what the warning names.", "Upgrade the controller."},
		{CRDsOutdated, Error, "`joiner_controller`", "The CRDs are older than the release needs.", "Upgrade the provider, and set `crds_version`."},
		{RoleLacksActions, Error, "`joiner_controller`", "A role that is managed elsewhere lacks an action.", "Attach the documents of `joiner_controller_policy`."},
		{PodIdentityOnFargate, Error, "`joiner_controller`", "The pods would run on Fargate, which has no Pod Identity.", "Set `identity = \"irsa\"`."},
		{kubernetesLeap, Error, "`joiner_compatibility`", "The target is more than one minor version from the cluster.", "Follow `upgrade_path`."},
		{kubernetesRollback, Warning, "`joiner_compatibility`", "The target is one minor version back, which EKS allows on conditions.", "Let `joiner_upgrade_guard` check them."},
		{hazardsUnknown, Warning, "`joiner_compatibility`", "A release of Karpenter is known only from `releases_file`.", "Read its upgrade guide."},
	}
}

// KarpenterCatalog lists the hazards of changing Karpenter's release.
func KarpenterCatalog() []Entry {
	var entries []Entry
	for _, h := range karpenterHazards() {
		entries = append(entries, Entry{h.id, h.severity, h.when.text, h.fact, h.remedy})
	}
	return entries
}
