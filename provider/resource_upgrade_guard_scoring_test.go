package provider_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"joiner.dev/joiner/sandbox/awssim"
)

const packing = `scheduler_scoring = "MostAllocated"`

func TestScoringIsSetOnlyWhenAsked(t *testing.T) {
	parallel(t)
	env := simulated(t, awssim.Config{Delays: awssim.Delays{ClusterSeconds: 1}}, awssim.Cluster{Name: "sandbox", ScoringWeights: map[string]int32{"cpu": 3}})
	shows := func(mostAllocated bool) {
		t.Helper()
		lifecycle, err := env.AWS.Lifecycle(t.Context(), env.Cluster)
		if check(t, err); lifecycle.Scoring.MostAllocated != mostAllocated || lifecycle.Scoring.Weights["cpu"] != 3 {
			t.Fatalf("the scoring is %+v", lifecycle.Scoring)
		}
	}
	const warning = "The scheduler's scoring changes from LeastAllocated to MostAllocated"
	w := env.workspace(t, guardWith())
	w.run("apply").lacks("scoring")

	// The state of release 0.1.0 lacks the attribute.
	path := filepath.Join(w.dir, "terraform.tfstate")
	state, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, regexp.MustCompile(`"scheduler_scoring":\s*null,`).ReplaceAll(state, nil), 0o600))
	w.run("plan", "-detailed-exitcode")

	w.write(guardWith(packing, "auto_upgrade = true"))
	w.run("apply").says(warning, "The saving is unknown. The cluster could not be read")
	shows(true)
	w.run("plan", "-detailed-exitcode").lacks("scoring")

	check(t, env.AWS.SetScoring(t.Context(), env.Cluster, "LeastAllocated"))
	w.run("apply").says(`"LeastAllocated" -> "MostAllocated"`, warning)
	w.write(guardWith())
	w.run("apply").lacks("scoring changes")
	w.run("plan", "-detailed-exitcode")
	shows(true)
	w.write(guardWith(packing))
	w.run("apply").lacks("scoring changes")
	w.destroy()
	shows(true)
}

func TestScoringThatEKSWouldRefuseFailsThePlan(t *testing.T) {
	parallel(t)
	env := simulated(t, awssim.Config{}, awssim.Cluster{Name: "sandbox", Version: "1.30"})
	w := env.workspace(t, guardWith(packing))
	w.fail("plan").says("Error: scheduler_scoring needs Kubernetes 1.31 or later")
	w.write(guardWith(`scheduler_scoring = "most"`))
	w.fail("plan").says("scheduler_scoring", "MostAllocated")
}

func TestTheModuleTakesScoringAlone(t *testing.T) {
	parallel(t)
	env := simulated(t, awssim.Config{}, awssim.Cluster{Name: "sandbox"})
	w := env.workspace(t, moduleWith("cluster_config = { "+packing+" }"))
	w.run("apply", "-target=module.karpenter.joiner_upgrade_guard.this").says("scoring changes from LeastAllocated to MostAllocated")
}
