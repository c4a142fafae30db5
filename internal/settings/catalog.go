package settings

import (
	"maps"
	"slices"
)

var gateEffects = map[string]string{
	"CapacityBuffer":          "Capacity buffers keep spare room.",
	"DRAEFA":                  "Resource claims for Elastic Fabric Adapters are planned before a node exists.",
	"DRANVIDIAGPU":            "Resource claims for NVIDIA's GPUs are planned before a node exists.",
	"NodeClassCEL":            "Kubelet settings may be CEL expressions.",
	"NodeOverlay":             "Overlays correct prices and resources.",
	"NodeRepair":              "Unhealthy nodes are replaced. While it is off, only those that fail an EC2 status check are removed.",
	"ReservedCapacity":        "The capacity reservations that a class selects are used.",
	"SpotToSpotConsolidation": "Consolidation may replace spot nodes with cheaper spot nodes.",
	"StaticCapacity":          "A pool with `replicas` keeps that many nodes.",
	"TerminateFirstDrift":     "Every pool acts on drift as if it had the annotation `joiner.dev/terminate-first`.",
	"TerminateFirstRepair":    "Every pool repairs nodes as if it had the annotation `joiner.dev/terminate-first`.",
}

// GateEntry describes a feature gate for the manual.
type GateEntry struct {
	Name, Effect string
	Default      bool
}

// GateCatalog lists the feature gates by name.
func GateCatalog() []GateEntry {
	defaults := defaultGates()
	gates := defaults.byName()
	var entries []GateEntry
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		entries = append(entries, GateEntry{Name: name, Effect: gateEffects[name], Default: *gates[name]})
	}
	return entries
}
