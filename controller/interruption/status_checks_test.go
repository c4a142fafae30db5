package interruption

import (
	"testing"

	"joiner.dev/joiner/internal/ec2"
)

func TestACheckThatEC2DoesNotDateCountsFromItsFirstSighting(t *testing.T) {
	r := newRig(t)
	claim, _ := r.Node("a", "web")
	checks := &statusChecks{responder: r.responder}
	r.Cluster.Extend(checks.extend)
	for minute, want := range []bool{false, false, true} {
		r.checks = []ec2.StatusCheck{
			{InstanceID: "i-a", Category: ec2.CategorySystem, Since: r.Time.Now()}, {InstanceID: "i-foreign", Category: ec2.CategorySystem},
		}
		r.Must(checks.round(r.ctx))
		for _, task := range r.Decide().Tasks {
			r.Must(r.executor.Run(r.ctx, task))
		}
		if r.Deleted(claim) != want {
			t.Fatalf("after %d minutes the claim is deleted: %t", minute, !want)
		}
		r.Time.Step(statusCheckInterval)
	}
}
