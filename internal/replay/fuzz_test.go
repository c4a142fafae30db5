package replay

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"joiner.dev/joiner/internal/manifest"
)

// everyKind is a timeline that applies, changes and deletes objects of most kinds within two minutes.
func everyKind() []string {
	template := `template: {metadata: {labels: {app: other}}, spec: {` + container + `}}`
	return []string{
		apply(0, class),
		apply(0, pool("m5.xlarge, c5.2xlarge", `weight: 1, limits: {cpu: 64}, disruption: {consolidateAfter: 0s, budgets: [{nodes: "50%", schedule: "@daily", duration: 1h}]}`)),
		apply(0, `{apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: cheap}, spec: {weight: 1, requirements: [], priceAdjustment: "-10%"}}`),
		apply(0, `{apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: [{type: Container, defaultRequest: {cpu: 100m}, max: {cpu: "4"}}]}}`),
		apply(0, `{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: boxed}, handler: box, overhead: {podFixed: {cpu: 100m}}}`),
		apply(0, `{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 10, globalDefault: false}`),
		apply(0, `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}`),
		apply(0, workload("DaemonSet", "agent", "", `tolerations: [{operator: Exists}]`)),
		apply(1, workload("Deployment", "web", "replicas: 3, minReadySeconds: 1, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}",
			`terminationGracePeriodSeconds: 5, topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]`)),
		apply(2, workload("StatefulSet", "db", "replicas: 1, updateStrategy: {rollingUpdate: {partition: 0}}", "priorityClassName: high, runtimeClassName: boxed")),
		apply(3, job(`sandbox.joiner.dev/run-seconds: "10", sandbox.joiner.dev/start-seconds: "1"`, "parallelism: 1, completions: 2, backoffLimit: 1, activeDeadlineSeconds: 80")),
		apply(4, `{apiVersion: v1, kind: Pod, metadata: {name: bare, namespace: default}, spec: {`+container+`}}`),
		apply(5, `{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: other}, spec: {replicas: 1, selector: {matchLabels: {app: other}}, `+template+`}}`),
		apply(6, `{apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: spare}, spec: {scalableRef: {apiGroup: apps, kind: Deployment, name: web}, percentage: 10}}`),
		apply(50, `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 1, maxReplicas: 2}}`),
		apply(55, web(2)),
		eventLine(60, "delete", `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}}`),
	}
}

// checkTimeline holds any text to this: it is refused with the place of its fault, or it plays, and gives the same figures
// in another layout.
func checkTimeline(t *testing.T, text string) {
	t.Helper()
	play := func(text string) (*Result, error) {
		timeline, err := Load([]string{"-"}, strings.NewReader(text))
		if err != nil {
			return nil, err
		}
		for i, e := range timeline.events {
			if e.at < 0 || e.at > MaxDuration || i > 0 && e.at < timeline.events[i-1].at {
				t.Fatalf("event %d is at %s", i, e.at)
			}
			if pods := size(e.applied()); !e.delete && pods < 0 {
				t.Fatalf("%s wants %d pods", e, pods)
			} else if pods > 200 {
				t.Skip("a large cluster is too slow to fuzz")
			}
		}
		options := options()
		options.Duration = 2 * time.Minute
		return timeline.Play(options)
	}
	result, err := play(text)
	if err != nil {
		if !slices.ContainsFunc([]string{"standard input", "-: the timeline has no event", "the input has no "}, func(start string) bool { return strings.HasPrefix(err.Error(), start) }) {
			t.Fatalf("the error does not say where the fault is: %v", err)
		}
		return
	}
	if _, err := json.Marshal(result); err != nil || min(result.HourlyCost, result.Floor, result.Nodes, result.Pods, result.WaitingPodMinutes, result.P99WaitSeconds) < 0 {
		t.Fatalf("a figure is negative or no number (%v): %+v", err, result)
	}
	decoded, _ := manifest.ToUTF8([]byte(text))
	again, err := play("\ufeff" + strings.ReplaceAll(string(decoded), "\n", " \r\n") + "\n\n")
	if diff := cmp.Diff(result, again); diff != "" {
		t.Fatalf("with a byte order mark and CRLF (error: %v): %s", err, diff)
	}
}

func TestTheTimelineToFuzzPlays(t *testing.T) {
	options := options()
	options.Duration = 2 * time.Minute
	if r := played(t, options, strings.Join(everyKind(), "\n")); r.Launches == 0 || r.Pods == 0 || len(r.Unschedulable) > 0 {
		t.Errorf("too little happens: %+v", r)
	}
}

func FuzzTimelineText(f *testing.F) {
	start := strings.Join(with(), "\n") + "\n"
	for _, line := range everyKind() {
		f.Add(true, line)
	}
	f.Add(false, start+apply(0.5, web(1)))
	f.Fuzz(func(t *testing.T, afterAPool bool, text string) {
		if afterAPool {
			text = start + text
		}
		checkTimeline(t, text)
	})
}

// oddValues are JSON that mutation of bytes would seldom reach.
var oddValues = []string{
	`null`, `0`, `-1`, `2147483647`, `9223372036854775807`, `1e-9`, `true`, `""`, `"0"`, `"-1"`, `"1e18"`, `"1e-9"`, `"NaN"`, `"0%"`, `"-200%"`, `"99999999999%"`, `"Never"`, `{}`, `[]`, `[null]`, `[{}]`,
}

// Most changes to a timeline's bytes only break its JSON. This changes one value, and so reaches what follows the parser.
func FuzzTimelineValues(f *testing.F) {
	for i := range uint16(len(oddValues)) {
		f.Add(uint8(i), 7*i, uint8(i), "")
	}
	f.Add(uint8(8), uint16(9), uint8(255), "web")
	f.Fuzz(func(t *testing.T, lineIndex uint8, place uint16, odd uint8, text string) {
		var value any = text
		if odd < 200 {
			value = json.RawMessage(oddValues[int(odd)%len(oddValues)])
		} else if json.Valid([]byte(text)) {
			value = json.RawMessage(text)
		}
		lines := everyKind()
		line := &lines[int(lineIndex)%len(lines)]
		var event any
		if err := json.Unmarshal([]byte(*line), &event); err != nil {
			t.Fatal(err)
		}
		setters := settersIn(event)
		setters[int(place)%len(setters)](value)
		changed, err := json.Marshal(event)
		if err != nil {
			t.Fatal(err)
		}
		*line = string(changed)
		t.Log(*line)
		checkTimeline(t, strings.Join(lines, "\n"))
	})
}

// settersIn returns a function for each value within a JSON value, which replaces it.
func settersIn(parent any) (setters []func(any)) {
	switch parent := parent.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(parent)) {
			setters = append(append(setters, func(value any) { parent[key] = value }), settersIn(parent[key])...)
		}
	case []any:
		for i := range parent {
			setters = append(append(setters, func(value any) { parent[i] = value }), settersIn(parent[i])...)
		}
	}
	return setters
}
