package scenario

import (
	"bytes"
	"math"
	"testing"
	"time"

	"joiner.dev/joiner/internal/replay"
	"joiner.dev/joiner/internal/settings"
)

func replayed(t *testing.T, day Day, entries ...string) *replay.Result {
	t.Helper()
	var text bytes.Buffer
	events, err := day.Timeline()
	if err != nil || events.Write(&text) != nil {
		t.Fatal(err)
	}
	timeline, err := replay.Load([]string{"-"}, &text)
	if err != nil {
		t.Fatal(err)
	}
	options := replay.Options{Skip: WarmUp}
	options.BootTime = 40 * time.Second
	if options.Settings, err = settings.ForReplay(entries); err != nil {
		t.Fatal(err)
	}
	result, err := timeline.Play(options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestTheDefaultsWinAWorkingDay(t *testing.T) {
	if testing.Short() {
		t.Skip("it replays six days")
	}
	var cost, evictions, plainCost, plainEvictions float64
	for seed := range uint64(3) {
		day := DefaultDay()
		day.Seed = 1 + seed
		got := replayed(t, day)
		plain := replayed(t, day, "STEER_SCALE_DOWNS=false", "STEER_NEW_PODS=false", "BUY_FOR_GROWTH=false", "NOMINATE_PODS=false", "EVICTION_COST=0s")
		cost, evictions = cost+got.HourlyCost, evictions+float64(got.Evictions)
		plainCost, plainEvictions = plainCost+plain.HourlyCost, plainEvictions+float64(plain.Evictions)
		if got.Outages > 0 {
			t.Errorf("seed %d has %d outages", day.Seed, got.Outages)
		}
		unexplained := got.HourlyCost - got.Floor
		for _, part := range got.Excess.Parts() {
			unexplained -= *part
		}
		if math.Abs(unexplained) > 0.001 {
			t.Errorf("seed %d: $%.4f an hour above the floor is in none of %+v", day.Seed, unexplained, got.Excess)
		}
	}
	if cost > 0.94*plainCost || evictions > plainEvictions/2 {
		t.Errorf("the days cost $%.2f with %.0f evictions, against $%.2f with %.0f when Joiner only reacts", cost, evictions, plainCost, plainEvictions)
	}
}
