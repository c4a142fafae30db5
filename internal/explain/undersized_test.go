package explain

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/eligibility"
)

// crowded is a full node on which a DaemonSet's pod was refused at that time.
func crowded(name, requests string, refused time.Time) string {
	agent := pod("agent-"+name, requests, ofDaemonSet, `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {
  nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [`+name+`]}]}]}}}`)
	return node(name) + pod("web-"+name, "cpu: 1800m", "", "nodeName: "+name) +
		strings.Replace(agent, "reason: Unschedulable", `reason: Unschedulable, lastTransitionTime: "`+refused.Format(time.RFC3339)+`"`, 1)
}

const agentSet = `---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: shop, name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {
  metadata: {labels: {app: agent}}, spec: {containers: [{name: main, resources: {requests: {cpu: 300m}}}]}}}}
`

func TestANodeWithNoRoomForADaemonSetPodIsReplaced(t *testing.T) {
	main := pool("main", "m5.large, m5.xlarge", "", "", "")
	report, err := New(surveyOf(t, main, agentSet, crowded("a", "cpu: 300m", friday))).Node("a")
	if got := tableOf(t, report, err); !strings.Contains(got, "will be removed, because a DaemonSet's pod has no room on it") || !strings.Contains(got, "m5.xlarge") {
		t.Error(got)
	}

	step := func(objects ...string) string {
		s := surveyOf(t, append(objects, agentSet)...)
		result := engine.Step(s.Snapshot(), s.Settings.ForEngine(), engine.NewMemory(0))
		var removed []string
		for _, move := range result.Disruption.Started {
			if move.Cause == eligibility.Undersized {
				removed = append(removed, move.Remove...)
			}
		}
		return strings.Join(removed, " ")
	}
	earlier := friday.Add(-time.Hour)
	for name, c := range map[string]struct {
		objects []string
		want    string
	}{
		"one within the budget":           {[]string{main, crowded("a", "cpu: 300m", earlier), crowded("b", "cpu: 300m", earlier)}, "claim-a"},
		"none while the budget is closed": {[]string{pool("main", "m5.large, m5.xlarge", "", `disruption: {budgets: [{nodes: "0", reasons: [Drifted]}]}`, ""), crowded("a", "cpu: 300m", earlier)}, ""},
		"none that is protected":          {[]string{main, crowded("a", "cpu: 300m", earlier), pod("job", "", `annotations: {karpenter.sh/do-not-disrupt: "true"}`, "nodeName: a")}, ""},
		"none at once":                    {[]string{main, crowded("a", "cpu: 300m", friday)}, ""},
		"none that has room":              {[]string{main, crowded("a", "cpu: 100m", earlier)}, ""},
		"none for a missing device":       {[]string{main, crowded("a", "cpu: 300m, nvidia.com/gpu: 1", earlier)}, ""},
		"none without a larger type":      {[]string{pool("main", "m5.large", "", "", ""), crowded("a", "cpu: 300m", earlier)}, ""},
	} {
		if got := step(c.objects...); got != c.want {
			t.Errorf("%s: %q is replaced, want %q", name, got, c.want)
		}
	}

	// Another leader finds the replacement crowded too.
	s := surveyOf(t, main, agentSet, crowded("a", "cpu: 300m", earlier))
	saved := storedMemory(t, engine.Step(s.Snapshot(), s.Settings.ForEngine(), engine.NewMemory(0)))
	main = pool("main", "m5.large, m5.xlarge", "annotations: {"+saved+"}", "", "")
	successor := strings.Replace(crowded("b", "cpu: 300m", earlier), "2026-07-09T00:00:00Z", friday.Format(time.RFC3339), 1)
	if got := step(main, successor, crowded("c", "cpu: 300m", earlier)); got != "claim-c" {
		t.Errorf("%q is replaced, want only the node from before the first replacement", got)
	}
}

// storedMemory is the annotation in which the step saves what must outlive it.
func storedMemory(t *testing.T, result engine.Result) string {
	t.Helper()
	for _, task := range result.Saves {
		for _, next := range task.Actions {
			if annotate, ok := next.(action.AnnotatePool); ok {
				return fmt.Sprintf("%s: %q", annotate.Key, annotate.Value)
			}
		}
	}
	t.Fatal("the step saves nothing")
	return ""
}
