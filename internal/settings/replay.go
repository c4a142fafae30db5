package settings

import (
	"fmt"
	"slices"
	"strings"

	"joiner.dev/joiner/internal/engine"
)

// replayed are the settings that can change the outcome of a replay.
var replayed = []string{
	"BATCH_IDLE_DURATION", "BATCH_MAX_DURATION", "BUY_FOR_GROWTH", "EVICTION_COST", "FEATURE_GATES", "MAX_EVICTIONS_PER_REPLICA_HOUR",
	"MIN_SAVING_PER_EVICTION", "MIN_VALUES_POLICY", "NOMINATE_PODS", "PAUSE_DISRUPTION", "PREFERENCE_POLICY", "ROLLOUT_STABILIZATION_WINDOW",
	"STEER_NEW_PODS", "STEER_SCALE_DOWNS",
}

// ForReplay returns the engine's settings with the entries, each NAME=VALUE, in place of the defaults.
func ForReplay(entries []string) (engine.Settings, error) {
	variables := map[string]string{}
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		if name = strings.ToUpper(name); !slices.Contains(replayed, name) {
			return engine.Settings{}, fmt.Errorf("%q is not a setting that a replay can try; those are %s", name, strings.Join(replayed, ", "))
		}
		if value == "" {
			return engine.Settings{}, fmt.Errorf("%s has no value; write %s=VALUE", name, name)
		}
		variables[name] = value
	}
	s, err := fromVariables(variables)
	return s.ForEngine(), err
}
