package compat

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"joiner.dev/joiner/internal/phrase"
)

// hazard is something that can go wrong in a change of Karpenter's release.
type hazard struct {
	id       string
	severity Severity
	when     trigger
	fact     string
	remedy   string
	// probe is nil where the versions alone decide.
	probe probe
}

// trigger picks changes by their versions.
type trigger struct {
	text    string
	applies func(Change) bool
}

func upgradeTo(version string) trigger {
	return trigger{"Upgrade to " + strings.TrimSuffix(version, ".0"), func(c Change) bool {
		return below(c.From.Version, version) && !below(c.To.Version, version)
	}}
}

func rollbackBelow(version string) trigger {
	return trigger{"Rollback below " + strings.TrimSuffix(version, ".0"), func(c Change) bool {
		return !below(c.From.Version, version) && below(c.To.Version, version)
	}}
}

// running picks the changes that end on a release from first up to, but without, fixed.
func running(text, first, fixed string) trigger {
	return trigger{text, func(c Change) bool { return !below(c.To.Version, first) && below(c.To.Version, fixed) }}
}

func (t trigger) and(text string, also func(Change) bool) trigger {
	return trigger{t.text + " " + text, func(c Change) bool { return t.applies(c) && also(c) }}
}

func (t trigger) or(other trigger) trigger {
	return trigger{t.text + "; " + other.text, func(c Change) bool { return t.applies(c) || other.applies(c) }}
}

func (t trigger) fromBelow(version string) trigger {
	return t.and("from below "+strings.TrimSuffix(version, ".0"), func(c Change) bool { return below(c.From.Version, version) })
}

func (t trigger) toBelow(floors patches) trigger {
	return t.and("to a patch below "+floors.String(), func(c Change) bool { return floors.missedBy(c.To.Version) })
}

var karpenterHazards = sync.OnceValue(func() []hazard {
	return slices.Concat(routeHazards(), v1Hazards(), recentHazards(), crdHazards(), earlyHazards())
})

func (h hazard) review(change Change, evidence Evidence) (Finding, bool) {
	if !h.when.applies(change) {
		return Finding{}, false
	}
	finding := Finding{ID: h.id, Severity: h.severity, Summary: strings.TrimSuffix(h.fact, "."), Detail: h.when.text + ".", Remedy: h.remedy}
	if h.probe == nil {
		return finding, true
	}
	affected, checked := h.probe(change, evidence)
	switch {
	case len(affected) > 0:
		finding.Detail += fmt.Sprintf(" It concerns %s.", phrase.AtMost(10, affected))
	case checked:
		return Finding{}, false
	default:
		finding.Severity, finding.Unconfirmed = Warning, true
		finding.Detail += " Whether this cluster is affected was not checked, so check that yourself."
	}
	return finding, true
}
