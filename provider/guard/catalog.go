package guard

import "joiner.dev/joiner/internal/compat"

// The ids of the guard's findings. Users name them in allow_findings, so they never change.
const (
	SkipsMinor            = "upgrade-skips-minor"
	VersionUnavailable    = "kubernetes-version-unavailable"
	BreaksController      = "upgrade-breaks-controller"
	PlannedUnsupported    = "planned-release-unsupported"
	ReleaseHazard         = "planned-release-hazard"
	BreaksImage           = "upgrade-breaks-image"
	Unchecked             = "upgrade-unchecked"
	UpgradePending        = "upgrade-pending"
	DowngradeRefused      = "downgrade-refused"
	RollbackOpen          = "rollback-open"
	ControllerUnsupported = "running-controller-unsupported"
	ImageUnfit            = "image-unfit"
	ImageBehind           = "image-behind"
	ImageUnverified       = "image-unverified"
	ForcedUpgradeBreaks   = "forced-upgrade-breaks"
	AutoUpgradeRefused    = "auto-upgrade-refused"
	UpgradePostponed      = "upgrade-postponed"
	ExtendedSupportBilled = "extended-support-billed"
)

// Entry describes a finding for the manual.
type Entry struct {
	ID string
	// Severity is the worst that the finding gets.
	Severity     compat.Severity
	When, Remedy string
}

// Catalog lists every finding that Review can make.
func Catalog() []Entry {
	return []Entry{
		{SkipsMinor, compat.Error, "The pin is more than one minor version ahead of the cluster.", "Upgrade one minor version at a time."},
		{VersionUnavailable, compat.Error, "EKS does not offer the pinned version in the region.", "Pin a version that it offers."},
		{BreaksController, compat.Error, "The running controller does not support the version that the pin moves to, or is unknown.", "Change the controller first, in an apply of its own."},
		{PlannedUnsupported, compat.Error, "The release that the configuration installs does not support the version that the cluster will have, or is unknown.", "Choose a release that does."},
		{ReleaseHazard, compat.Error, "`karpenter_version` names a bad patch, skips a required stop, or rolls back too far.", "Follow the path of `joiner_compatibility`."},
		{BreaksImage, compat.Error, "On that version a node class has no image, or its kubelet is too new or too old.", "Change the class's image terms."},
		{Unchecked, compat.Error, "The controller or the images could not be read. A warning unless the pin moves.", "Restore access to the cluster."},
		{UpgradePending, compat.Warning, "The pin is one version ahead of the cluster, and nothing stands in the way.", "Upgrade the cluster: the guard does not."},
		{DowngradeRefused, compat.Error, "The cluster is ahead of the pin, and EKS would not roll it back.", "Raise the pin, or meet the rollback's conditions."},
		{RollbackOpen, compat.Warning, "The cluster is ahead of the pin, and can still be rolled back.", "Roll back before the date given, or raise the pin."},
		{ControllerUnsupported, compat.Warning, "The running controller does not support the cluster's present version.", "Upgrade the controller."},
		{ImageUnfit, compat.Error, "A node class has no usable image on the present version. A warning unless the plan sets those terms.", "Change the class's image terms."},
		{ImageBehind, compat.Warning, "After the upgrade a node class would still launch the older kubelet.", "Change its image terms after the upgrade."},
		{ImageUnverified, compat.Warning, "A node class keeps its image through the upgrade, and the image's name does not tell its kubelet's version.", "Check the version yourself."},
		{ForcedUpgradeBreaks, compat.Error, "EKS's next forced upgrade would break the controller or an image. It is reported from 120 days ahead. A warning outside the horizon, in a plan that helps, or where the version is newer than the provider's facts.", "Upgrade the controller, change the image, or turn auto-upgrade off."},
		{AutoUpgradeRefused, compat.Error, "Auto-upgrade is turned on for a cluster in extended support, which EKS refuses.", "Upgrade to a version in standard support first."},
		{UpgradePostponed, compat.Warning, "Auto-upgrade is being turned off, which delays the forced upgrade at a price.", "Upgrade before standard support ends."},
		{ExtendedSupportBilled, compat.Warning, "The cluster is in extended support, or enters it within the horizon.", "Upgrade to a version in standard support."},
	}
}

// Overridable lists the ids of the findings that can fail a plan.
func Overridable() []string {
	var ids []string
	for _, entry := range Catalog() {
		if entry.Severity == compat.Error {
			ids = append(ids, entry.ID)
		}
	}
	return ids
}

func severity(isError bool) compat.Severity {
	if isError {
		return compat.Error
	}
	return compat.Warning
}
