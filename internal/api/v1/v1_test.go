package v1

import (
	"encoding/json"
	"testing"
	"time"
)

func TestDurationValue(t *testing.T) {
	for text, want := range map[Duration]time.Duration{"0s": 0, "90m": 90 * time.Minute, "1h30m": 90 * time.Minute, "": -1, Never: -1, "9999999999h": -1} {
		if got, finite := text.Value(); finite != (want >= 0) || finite && got != want {
			t.Errorf("%q is %v, %v", text, got, finite)
		}
	}
	if !Duration("90m").Equal("1h30m0s") || Duration("0s").Equal(Never) {
		t.Error("Equal does not compare by meaning")
	}
}

// An empty list of budgets means no cap, and a missing one means the default cap.
func TestDisruptionSurvivesARoundTrip(t *testing.T) {
	for _, text := range []string{`{"consolidateAfter":"90m"}`, `{"consolidateAfter":"Never","budgets":[]}`} {
		var disruption Disruption
		if err := json.Unmarshal([]byte(text), &disruption); err != nil {
			t.Fatal(err)
		}
		if got, err := json.Marshal(disruption.DeepCopy()); err != nil || string(got) != text {
			t.Errorf("%s became %s, %v", text, got, err)
		}
	}
}

func TestRestrictedLabels(t *testing.T) {
	for key, want := range map[string]bool{
		"kubernetes.io/hostname": true, LabelNodeClass: true, LabelInitialized: true, "a.karpenter.sh/b": true,
		LabelNodePool: false, LabelInstanceGPUName: false, "team": false, "notkarpenter.sh/a": false, "node-role.kubernetes.io/a": false,
	} {
		if got := IsRestrictedLabel(key); got != want {
			t.Errorf("IsRestrictedLabel(%q) = %v", key, got)
		}
	}
}
