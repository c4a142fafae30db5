package preview

import (
	"strings"
	"testing"

	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

func TestAChangeOfScoringIsPricedOnTheClustersPods(t *testing.T) {
	f := newFixture(t, "m5.4xlarge", 20, 20)
	says := func(want string) {
		t.Helper()
		if got := f.ChangeScoring(model.Scoring{}, model.Scoring{MostAllocated: true}); !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
	says("the cluster's 400 movable pods would cost $")
	f.Pods = nil
	says("The saving is unknown. The cluster's pools run no pods")
	f.Pools = nil
	says("The saving is unknown. The cluster has no node pools")
}

func TestTheSavingIsToldAsItIs(t *testing.T) {
	for want, after := range map[string]solver.Rebuilt{
		"The predicted saving is $1.00 an hour, or 10%.": {HourlyCost: 9},
		"The predicted saving is about zero.":            {HourlyCost: 9.9},
		"the cost rises by $2.00 an hour, or 20%.":       {HourlyCost: 12},
		"the two bills cannot be compared":               {HourlyCost: 5, Unplaced: 3},
	} {
		if got := describeSaving(solver.Rebuilt{Pods: 9, HourlyCost: 10}, after, nil); !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
