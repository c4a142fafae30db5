package survey

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/manifest"
)

const oneNode = "---\n{apiVersion: v1, kind: Node, metadata: {name: a}}\n"

func load(text string, now time.Time) (*Survey, error) {
	documents, err := manifest.Parse("dump.yaml", []byte(text))
	if err != nil {
		return nil, err
	}
	return Load(documents, now)
}

func controller(name, ready, env string) string {
	return `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: ` + name + `, labels: {app.kubernetes.io/name: ` + name + `}},
  spec: {template: {spec: {containers: [{name: controller, env: [` + env + `]}]}}}, status: {readyReplicas: ` + ready + "}}\n"
}

func TestASnapshotKeepsItsTimeAndSettingsAndNoEnvironment(t *testing.T) {
	taken := time.Date(2026, time.July, 10, 12, 0, 0, 0, time.UTC)
	s, err := load(oneNode+controller("joiner", "1", `{name: MIN_SAVING_PER_EVICTION, value: "0.5"}, {name: HTTPS_PROXY, value: hush}`)+`---
{apiVersion: v1, kind: Pod, metadata: {name: web, annotations: {token: hush}}, spec: {containers: [{name: web, args: [hush], env: [{name: KEY, value: hush}]}]}}`, taken)
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	if err := s.Save(&file); err != nil || strings.Contains(file.String(), "hush") {
		t.Fatalf("%v: %s", err, &file)
	}
	again, err := load(file.String(), taken.Add(time.Hour))
	if err != nil || !again.Now.Equal(taken) || again.Settings.MinSavingPerEviction != 0.5 || again.Runner != RunnerJoiner || len(again.Pods) != 1 || len(again.Nodes) != 1 {
		t.Errorf("got %+v, %v", again, err)
	}
}

func TestASnapshotKeepsItsScoringAndOpensWithoutOne(t *testing.T) {
	for field, want := range map[string]model.Scoring{
		"": {},
		", scoring: {mostAllocated: true, weights: {cpu: 3}}": {MostAllocated: true, Weights: map[corev1.ResourceName]int64{"cpu": 3}},
	} {
		s, err := load("---\n{apiVersion: joiner.dev/v1, kind: Snapshot"+field+"}", time.Now())
		if err != nil {
			t.Fatal(err)
		}
		var file bytes.Buffer
		if err := s.Save(&file); err != nil {
			t.Fatal(err)
		}
		if again, err := load(file.String(), time.Now()); err != nil || !reflect.DeepEqual(again.Snapshot().Scoring, want) {
			t.Errorf("%v: %s lacks %+v", err, &file, want)
		}
	}
}

func TestWhoRunsTheCluster(t *testing.T) {
	observer := controller("joiner", "1", "{name: MODE, value: observe}")
	for objects, want := range map[string]Runner{
		"":                               "",
		controller("karpenter", "1", ""): RunnerKarpenter,
		controller("joiner", "0", ""):    RunnerPaused,
		observer:                         RunnerPaused,
		observer + controller("karpenter", "1", ""):                      RunnerKarpenter,
		controller("joiner", "1", "") + controller("karpenter", "0", ""): RunnerJoiner,
	} {
		if s, err := load(oneNode+objects, time.Now()); err != nil || s.Runner != want {
			t.Errorf("%s: want %q, got %+v, %v", objects, want, s, err)
		}
	}
}

func TestLoadSaysWhatItCannotUse(t *testing.T) {
	for text, want := range map[string]string{
		"{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}": "not a snapshot of a cluster",
		oneNode + oneNode: "it is also at dump.yaml:2",
		oneNode + "---\n{apiVersion: karpenter.sh/v1beta1, kind: NodePool, metadata: {name: a}}": "only karpenter.sh/v1 can be replayed",
		"{apiVersion: v1, kind: Node, metadata: {name: a}, spec: {taints: 3}}":                   "dump.yaml:1",
		"{apiVersion: v1, kind: Node, metadata: {name: a}, spec: {taint: []}}":                   "fields of the input are ignored: Node spec.taint.",
		oneNode + "---\n{apiVersion: longhorn.io/v1, kind: Node, metadata: {name: a}}":           "kinds of the input are ignored: Node.",
		oneNode + controller("karpenter", "1", "{name: RESERVED_ENIS, value: many}"):             "Default settings stand in",
	} {
		var got string
		if s, err := load(text, time.Now()); err != nil {
			got = err.Error()
		} else {
			got = strings.Join(s.Gaps, " ")
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: %q lacks %q", text, got, want)
		}
	}
}
