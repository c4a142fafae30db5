// Package guard decides whether a cluster's next Kubernetes version, chosen or forced, would break autoscaling.
// Survey gathers a Situation, and Review is a pure function of it.
package guard

import (
	"fmt"
	"time"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/provider/infra"
)

// Controller is an autoscaler that runs in the cluster.
type Controller struct {
	Product compat.Product
	// Version is nil if the Deployment does not tell it.
	Version *compat.Version
	// Where names its Deployment.
	Where string
}

func (c Controller) String() string {
	if c.Version == nil {
		return fmt.Sprintf("%s of an unknown version", c.Product)
	}
	return fmt.Sprintf("%s %s", c.Product, c.Version)
}

// Intent is what the configuration asks for.
type Intent struct {
	// Pin is the version that the cluster should have, if one is given.
	Pin *compat.Kubernetes
	// AutoUpgrade is nil where the upgrade policy is left alone.
	AutoUpgrade *bool
	// NewPolicy means that AutoUpgrade is set for the first time, or changed.
	NewPolicy bool
	// Revised means that the pin or a release has moved on from the last apply's. Unlike a
	// comparison with the cluster, that still holds when other resources have applied their part.
	Revised bool
	// Horizon is how near a breaking forced upgrade must be to fail the plan.
	Horizon time.Duration
	// Releases has the release that the same configuration installs. A nil entry is one that is not known yet.
	Releases map[compat.Product]*compat.Version
	// Takeover means that Joiner's release replaces a running Karpenter.
	Takeover bool
}

// Situation is everything that a review looks at.
type Situation struct {
	Intent
	Cluster string
	Now     time.Time
	Facts   Facts

	Live      compat.Kubernetes
	Lifecycle infra.Lifecycle
	History   infra.History

	Controllers []Controller
	Classes     []Class
	// Unchecked explains what could not be read of the controllers and classes.
	Unchecked []string
}

// Class is a node class, as it will be after the apply.
type Class struct {
	Name string
	// Selector describes its image terms.
	Selector string
	// Changed means that the plan gives it these terms.
	Changed bool
	// Images are what the terms resolve to on each version that matters. A missing entry was not looked up.
	Images map[compat.Kubernetes][]Image
	// Former is the class with the terms that the plan replaces or removes, if it has any.
	Former *Class
}

// Image is a machine image.
type Image struct{ Name, Architecture string }

// Target is the version that the configuration wants the cluster at.
func (s Situation) Target() compat.Kubernetes {
	if s.Pin != nil {
		return *s.Pin
	}
	return s.Live
}

// base is the version from which EKS would next upgrade the cluster.
func (s Situation) base() compat.Kubernetes {
	if s.Target().Compare(s.Live) > 0 {
		return s.Target()
	}
	return s.Live
}

func (s Situation) autoUpgrade() bool {
	if s.AutoUpgrade != nil {
		return *s.AutoUpgrade
	}
	return s.Lifecycle.AutoUpgrade
}

func (s Situation) support(version compat.Kubernetes) (infra.Support, bool) {
	support, released := s.Lifecycle.Calendar[version.String()]
	return support, released
}

// Forced is an upgrade that EKS will make unasked, on At or soon after.
type Forced struct {
	At time.Time
	To compat.Kubernetes
}

// NextForced returns the upgrade that awaits a version under a policy, if the calendar has its date.
func NextForced(calendar map[string]infra.Support, version compat.Kubernetes, autoUpgrade bool) (Forced, bool) {
	support := calendar[version.String()]
	forced := Forced{At: support.ExtendedEnds, To: shifted(version, 1)}
	if autoUpgrade {
		forced.At = support.StandardEnds
	}
	return forced, !forced.At.IsZero()
}

func shifted(version compat.Kubernetes, minors int) compat.Kubernetes {
	return compat.Kubernetes{Major: version.Major, Minor: version.Minor + minors}
}

func day(t time.Time) string { return t.UTC().Format(time.DateOnly) }
