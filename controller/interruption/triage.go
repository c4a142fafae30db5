package interruption

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
)

const (
	// statusCheckPatience lets an instance come back from a reboot.
	statusCheckPatience = 2 * time.Minute
	// maxUnhealthyPercent of a pool, rounded up, may be unhealthy before removals stop. Beyond it the
	// cause is likely shared, and new nodes would fail the same way.
	maxUnhealthyPercent = 20
)

// patience is how long each Node condition may be bad. All but Ready come from a monitoring agent.
var patience = map[corev1.NodeConditionType]time.Duration{
	corev1.NodeReady:           30 * time.Minute,
	"AcceleratedHardwareReady": 10 * time.Minute,
	"StorageReady":             30 * time.Minute,
	"NetworkingReady":          30 * time.Minute,
	"KernelReady":              30 * time.Minute,
	"ContainerRuntimeReady":    30 * time.Minute,
}

// kindUnhealthy is the reason of a removal for a Node's conditions.
const kindUnhealthy kind = "unhealthy"

// symptom is one way in which a machine is unhealthy.
type symptom struct {
	kind kind
	// due is when it warrants removal.
	due  time.Time
	text string
}

// patient is a launched machine, healthy or not.
type patient struct {
	claim    *v1.NodeClaim
	symptoms []symptom
}

// verdict concerns a machine that is due for removal.
type verdict struct {
	claim   *v1.NodeClaim
	symptom symptom
	// held says why it stays all the same, and is empty if it goes.
	held string
}

func nodeSymptoms(node *corev1.Node) []symptom {
	var symptoms []symptom
	for _, c := range node.Status.Conditions {
		wait, watched := patience[c.Type]
		if !watched || c.Status != corev1.ConditionFalse && (c.Type != corev1.NodeReady || c.Status != corev1.ConditionUnknown) {
			continue
		}
		since := c.LastTransitionTime.Time
		if since.IsZero() {
			since = node.CreationTimestamp.Time
		}
		symptoms = append(symptoms, symptom{kindUnhealthy, since.Add(wait), fmt.Sprintf("%s has been %s since %s", c.Type, c.Status, since.UTC().Format(time.RFC3339))})
	}
	return symptoms
}

// triage judges the machines that are due. Symptoms of a kind that acts rejects still count towards
// the share of unhealthy machines. One with no pool is judged against the whole cluster.
func triage(patients []patient, acts func(kind) bool, now time.Time) []verdict {
	type tally struct{ all, unhealthy int }
	const cluster = ""
	tallies := map[string]tally{}
	for _, p := range patients {
		for _, group := range slices.Compact([]string{cluster, p.claim.Labels[v1.LabelNodePool]}) {
			t := tallies[group]
			t.all++
			if len(p.symptoms) > 0 {
				t.unhealthy++
			}
			tallies[group] = t
		}
	}
	var verdicts []verdict
	for _, p := range patients {
		i := slices.IndexFunc(p.symptoms, func(s symptom) bool { return acts(s.kind) && !now.Before(s.due) })
		if i < 0 {
			continue
		}
		v := verdict{claim: p.claim, symptom: p.symptoms[i]}
		pool := p.claim.Labels[v1.LabelNodePool]
		if t := tallies[pool]; t.unhealthy > (t.all*maxUnhealthyPercent+99)/100 {
			group := "the cluster"
			if pool != cluster {
				group = "pool " + pool
			}
			v.held = fmt.Sprintf("%d of the %d nodes of %s are unhealthy, which is more than %d%%; look for a shared cause, or delete the claim to replace the node now", t.unhealthy, t.all, group, maxUnhealthyPercent)
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}
