package interruption

import (
	"testing"

	"joiner.dev/joiner/internal/ec2"
)

func TestACheckThatEC2DoesNotDateCountsFromItsFirstSighting(t *testing.T) {
	r := newRig(t)
	claim, _ := r.Machine("a", "web")
	r.Sync()
	d := &doctor{responder: r.responder}
	for minute, want := range []bool{false, false, true} {
		r.checks = []ec2.StatusCheck{{InstanceID: "i-a", Category: ec2.CategorySystem, Since: r.Time.Now()}}
		if r.Must(d.round(r.Ctx)); r.Deleted(claim) != want {
			t.Fatalf("after %d minutes the claim is deleted: %t", minute, !want)
		}
		r.Time.Step(statusCheckInterval)
	}
}
