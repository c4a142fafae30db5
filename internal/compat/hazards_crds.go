package compat

import (
	"fmt"
	"slices"
	"strings"
)

// crdChange is what a release adds to Karpenter's CRDs.
type crdChange struct {
	version   string
	additions []addition
}

// addition is a field, an enumerated value, or with neither a whole CRD.
type addition struct {
	crd          Source
	field, value string
}

const (
	nodeOverlays    Source = "nodeoverlays.karpenter.sh"
	capacityBuffers Source = "capacitybuffers.autoscaling.x-k8s.io"
)

func crdChanges() []crdChange {
	in := func(crd Source, fields ...string) (additions []addition) {
		for _, field := range fields {
			additions = append(additions, addition{crd: crd, field: field})
		}
		return additions
	}
	return []crdChange{
		{"0.10.0", in(Provisioners, "startupTaints")},
		{"0.11.0", in(Provisioners, "providerRef")},
		{"0.13.0", []addition{{crd: NodeTemplates}}},
		{"0.14.0", in(NodeTemplates, "amiSelector")},
		{"0.15.0", in(Provisioners, "consolidation")},
		{"0.16.0", in(Provisioners, "weight")},
		{"0.16.2", in(Provisioners, "systemReserved")},
		{"0.28.0", []addition{{crd: Machines}}},
		{"0.32.0", []addition{{crd: NodePools}, {crd: NodeClasses}, {crd: NodeClaims}}},
		{"0.34.0", in(NodePools, "budgets")},
		{"0.37.0", in(NodeClasses, "conditions")},
		{"1.0.0", slices.Concat(in(NodePools, "terminationGracePeriod"), in(NodeClasses, "alias"))},
		{"1.2.0", in(NodeClasses, "deprecated")},
		{"1.3.0", in(NodeClasses, "capacityReservationSelectorTerms")},
		{"1.4.0", slices.Concat(in(NodeClasses, "ssmParameter"), in(NodePools, "nodeClassObservedGeneration"))},
		{"1.5.0", in(NodeClasses, "volumeInitializationRate")},
		{"1.6.0", in(NodeClasses, "reservationType", "state")},
		{"1.7.0", []addition{{crd: nodeOverlays}}},
		{"1.8.0", slices.Concat(in(NodePools, "replicas"), in(NodeClasses, "ipPrefixCount", "instanceMatchCriteria"))},
		{"1.9.0", []addition{{crd: NodeClaims, value: "Gte"}, {crd: NodeClaims, value: "Lte"}, {crd: NodePools, value: "Gte"}, {crd: NodePools, value: "Lte"}, {crd: NodeClasses, value: "Windows2025"}}},
		{"1.10.0", in(NodeClasses, "interruptible")},
		{"1.11.0", in(NodeClasses, "placementGroupSelector", "networkInterfaces")},
		{"1.13.0", in(NodeClasses, "connectionTracking", "cpuOptions")},
		{"1.14.0", []addition{{crd: capacityBuffers}, {crd: NodePools, value: "Balanced"}}},
		{"1.15.0", []addition{{crd: NodePools, value: "Unhealthy"}}},
	}
}

func (a addition) String() string {
	if name := a.field + a.value; name != "" {
		return "`" + name + "`"
	}
	return "`" + string(a.crd) + "`"
}

// marker is how the addition shows in the JSON of a schema, and of an object that uses it.
func (a addition) marker() string {
	switch {
	case a.field != "":
		return `"` + a.field + `":`
	case a.value != "":
		return `"` + a.value + `"`
	}
	return ""
}

func (a addition) missing(_ Change, evidence Evidence) ([]string, bool) {
	crds, read := evidence(CRDs)
	present := all(is("metadata.name", string(a.crd)), mentions("spec.versions.schema", a.marker()))
	if !read || slices.ContainsFunc(crds, present) {
		return nil, read
	}
	return []string{"CustomResourceDefinition " + string(a.crd)}, true
}

func crdHazards() []hazard {
	minorUpgrade := trigger{"Upgrade to another minor", func(c Change) bool {
		return c.From.Version.LessThan(c.To.Version) && !sameMinor(c.From.Version, c.To.Version)
	}}
	hazards := []hazard{
		{"crds-not-managed", Warning, minorUpgrade,
			"The main chart never upgrades CRDs, and the `karpenter-crd` chart refuses CRDs that lack its ownership metadata.",
			"Apply the new CRDs yourself, or label and annotate them for that chart.",
			where(CRDs, is("spec.group", "karpenter.sh", "karpenter.k8s.aws"), not(annotated("meta.helm.sh/release-name")))},
		{"range-operators-rejected", Error, upgradeTo("1.9.0"),
			"Claims are written with `Gte` and `Lte`, which the older CRD rejects, so a pool or pod that uses `Gt` or `Lt` gets no nodes.", "Apply the new CRDs first.",
			given(addition{crd: NodeClaims, value: "Gte"}.missing, anyOf(where(NodePools, mentions("spec", `"Gt"`, `"Lt"`)), where(Pods, mentions("spec", `"Gt"`, `"Lt"`))))},
		{"capacity-buffer-crd-shared", Warning, upgradeTo("1.14.0"),
			"Cluster Autoscaler installs a CapacityBuffer CRD of the same name, and Karpenter's serves only v1beta1.", "Let only one of the two install that CRD, and migrate its stored versions.",
			where(CRDs, is("metadata.name", string(capacityBuffers)), is("status.storedVersions", "v1alpha1"))},
	}
	for _, change := range crdChanges() {
		var names []string
		var probes []probe
		for _, a := range change.additions {
			if probes = append(probes, a.missing); !slices.Contains(names, a.String()) {
				names = append(names, a.String())
			}
		}
		when := upgradeTo(change.version)
		if below(literal(change.version), "0.32.0") {
			when = when.and("that stays below 0.33", func(c Change) bool { return below(c.To.Version, "0.33.0") })
		}
		hazards = append(hazards, hazard{"crds-" + strings.TrimSuffix(change.version, ".0"), Error, when,
			fmt.Sprintf("The CRDs gain %s.", strings.Join(names, ", ")), "Apply the new CRDs before the controller.", anyOf(probes...)})
	}
	return hazards
}

// lostFields lists the additions to the v1 API that a rollback undoes.
func lostFields(change Change) (lost []addition) {
	for _, c := range crdChanges() {
		if !below(literal(c.version), "1.1.0") && rollbackBelow(c.version).applies(change) {
			lost = append(lost, c.additions...)
		}
	}
	return lost
}

func usesLostFields(change Change, evidence Evidence) ([]string, bool) {
	var probes []probe
	for _, a := range lostFields(change) {
		probes = append(probes, where(a.crd, mentions("spec", a.marker())))
	}
	return anyOf(probes...)(change, evidence)
}
