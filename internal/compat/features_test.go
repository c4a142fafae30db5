package compat

import (
	"strings"
	"testing"
)

func TestAFeatureIsRefusedOnlyBeforeItsRelease(t *testing.T) {
	found := CheckFeatures(literal("0.1.9"), "log_level", "pricing", "NodeRepair", "pause_disruption")
	if len(found) != 1 || found[0].Severity != Error || !strings.Contains(found[0].Summary, "pause_disruption") ||
		!strings.Contains(found[0].Summary, "pricing") || strings.Contains(found[0].Summary, "log_level") {
		t.Errorf("0.1.9 with two newer settings: got %+v", found)
	}
	if found := CheckFeatures(literal("0.1.0"), "log_level", "NodeRepair"); len(found) > 0 {
		t.Errorf("0.1.0 with its own settings: got %+v", found)
	}
	if found := CheckFeatures(literal("0.2.0"), "pause_disruption"); len(found) > 0 {
		t.Errorf("0.2.0 with its own setting: got %+v", found)
	}
}

func TestOnlyAnOlderControllerIsWarnedOf(t *testing.T) {
	if found := CheckOlder(literal("0.1.0")); len(found) == 0 || found[0].Severity != Warning {
		t.Errorf("0.1.0: got %+v", found)
	}
	if found := CheckOlder(Current()); len(found) > 0 {
		t.Errorf("the provider's own release: got %+v", found)
	}
}
