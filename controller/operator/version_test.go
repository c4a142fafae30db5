package operator

import (
	"context"
	"strings"
	"testing"

	"joiner.dev/joiner/internal/api/condition"
	"joiner.dev/joiner/test/controllertest"
)

func serving(text string) *kubernetesVersion {
	return &kubernetesVersion{read: func(context.Context) (string, error) { return text, nil }}
}

func TestPoolsCarryAConditionWhileTheVersionIsUnsupported(t *testing.T) {
	w := controllertest.New(t)
	w.Pool("web")
	w.Must(serving("1.99").check(t.Context(), w.Services))
	if got := condition.Get(w.Cluster.Pool("web"), conditionSupported); got == nil || got.Status != "False" || !strings.Contains(got.Message, "1.99") {
		t.Errorf("on 1.99 the condition is %+v", got)
	}
	w.Must(serving("1.34").check(t.Context(), w.Services))
	if got := condition.Get(w.Cluster.Pool("web"), conditionSupported); got != nil {
		t.Errorf("on 1.34 the condition is %+v", got)
	}
}

func TestOnlyTheStrictCheckStopsTheController(t *testing.T) {
	w := controllertest.New(t)
	oneRound, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		served        string
		strict, stops bool
	}{{"1.99", false, false}, {"1.34", true, false}, {"1.99", true, true}} {
		w.Settings.StrictVersionCheck = c.strict
		if err := serving(c.served).follow(oneRound, w.Services); (err != nil) != c.stops {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
