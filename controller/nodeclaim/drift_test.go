package nodeclaim

import (
	"testing"
	"time"

	"joiner.dev/joiner/test/controllertest"
)

func TestClaimsLookAtTheirInstancesTogether(t *testing.T) {
	w := controllertest.New(t)
	m := &driftReconciler{svc: w.Services, phase: 70 * time.Second}
	looks := map[time.Time]bool{}
	for range 3 * driftInterval / time.Second {
		next := m.nextLook()
		if wait := next.Sub(w.Time.Now()); wait <= 0 || wait > driftInterval {
			t.Fatalf("at %s the next look is %s away", w.Time.Now(), wait)
		}
		looks[next] = true
		w.Time.Step(time.Second)
	}
	if len(looks) != 4 {
		t.Errorf("claims marked over three intervals look at %d instants, want 4", len(looks))
	}
}
