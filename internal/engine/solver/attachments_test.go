package solver_test

import (
	"testing"

	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

func TestAClaimNamesTheDriversWhoseLimitsItsPodsCountOn(t *testing.T) {
	for name, test := range map[string]struct {
		limits  map[string]int
		mounted bool
		want    string
	}{
		"volumes":    {map[string]int{ebs: 3}, true, ebs},
		"no volumes": {map[string]int{ebs: 3}, false, ""},
		"no limit":   {nil, true, ""},
	} {
		s := snapshot(defaultPool(), one())
		for _, instanceType := range s.Pools[0].InstanceTypes {
			instanceType.VolumeLimits = test.limits
		}
		if test.mounted {
			s.Pending = one(mounting(s.Storage, "", ""))
		}
		if got := solver.Provision(s, model.Settings{}).NewNodes[0].NodeClaim().Annotations[model.AnnotationVolumeDrivers]; got != test.want {
			t.Errorf("%s: the claim waits for %q, want %q", name, got, test.want)
		}
	}
}
