package settings

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAReplayTakesOnlySettingsThatItActsOn(t *testing.T) {
	got, err := ForReplay([]string{"EVICTION_COST=30m", "buy_for_growth=false"})
	if err != nil || got.EvictionCost != 30*time.Minute || !got.Solver.IgnoreGrowth || !got.SteerNewPods {
		t.Errorf("got %+v, %v", got, err)
	}
	for entry, want := range map[string]string{
		"LOG_LEVEL=debug":   "is not a setting that a replay can try; those are BATCH_IDLE_DURATION",
		"STEER_NEW_PODS":    "write STEER_NEW_PODS=VALUE",
		"EVICTION_COST=2":   "use a duration with a unit",
		"EVICTION_COST=-1h": "use 0s or more",
	} {
		if _, err := ForReplay([]string{entry}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", entry, err)
		}
	}
	for _, name := range replayed {
		if !slices.Contains(Names(), name) {
			t.Errorf("%s is no setting", name)
		}
	}
}
