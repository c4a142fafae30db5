package check

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/test/bench/scenario"
	"joiner.dev/joiner/test/reference"
)

func TestMachinesAreThoseOfTheReference(t *testing.T) {
	read := func(name string) []byte {
		content, err := os.ReadFile(reference.Path(t, "ec2", name))
		if err != nil {
			t.Fatal(err)
		}
		return content
	}
	type offer struct {
		Name          string
		OnDemandPrice float64
		Zones         []string
	}
	var catalog struct{ InstanceTypes []offer }
	if err := json.Unmarshal(read("catalog.json"), &catalog); err != nil {
		t.Fatal(err)
	}
	offers := map[string]offer{}
	for _, o := range catalog.InstanceTypes {
		offers[o.Name] = o
	}
	pool, allowed := scenario.Pool{Categories: []string{"c", "m", "r", "g", "p"}}, 0
	for line := range bytes.Lines(read("expected-nodes.jsonl")) {
		var node struct {
			Name        string
			Labels      map[string]string
			Allocatable corev1.ResourceList
		}
		if err := json.Unmarshal(line, &node); err != nil {
			t.Fatal(err)
		}
		generation, _ := strconv.Atoi(node.Labels["karpenter.k8s.aws/instance-generation"])
		offer, room := offers[node.Name], node.Allocatable
		want := offer.OnDemandPrice > 0 && generation > 2 && node.Labels[corev1.LabelArchStable] == "amd64" &&
			slices.Contains(pool.Categories, node.Labels["karpenter.k8s.aws/instance-category"])
		m, known := machines()[node.Name]
		if got := known && m.allowedIn(pool); got != want {
			t.Errorf("%s is allowed: %t, want %t", node.Name, got, want)
		} else if want {
			allowed++
			wantRoom := resources{room.Cpu().MilliValue(), room.Memory().Value(), room.Name(scenario.ResourceGPU, "").Value(), room.Pods().Value()}
			if m.allocatable != wantRoom || m.OnDemandPrice != offer.OnDemandPrice || !slices.Equal(m.Zones, offer.Zones) {
				t.Errorf("%s has %v for %v in %v, want %v and %+v", node.Name, m.allocatable, m.OnDemandPrice, m.Zones, wantRoom, offer)
			}
		}
	}
	if allowed == 0 {
		t.Error("no type is allowed")
	}
}
