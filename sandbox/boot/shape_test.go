package boot

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/test/reference"
)

func machine(t *testing.T, name string) Machine {
	t.Helper()
	instanceType, known := instancetype.Builtin().Lookup(name)
	if !known {
		t.Fatalf("the catalog has no %s", name)
	}
	return Machine{Type: instanceType, Drivers: true}
}

func TestShapesEqualTheReference(t *testing.T) {
	content, err := os.ReadFile(reference.Path(t, "ec2", "expected-nodes.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(content) {
		var want struct {
			Name                                           string
			Capacity, Allocatable, BottlerocketAllocatable corev1.ResourceList
		}
		if err := json.Unmarshal(line, &want); err != nil {
			t.Fatal(err)
		}
		if reference.HasLaterCards(want.Name) {
			continue
		}
		for system, wantAllocatable := range map[OS]corev1.ResourceList{AL2023: want.Allocatable, Bottlerocket: want.BottlerocketAllocatable} {
			capacity, allocatable, err := Settings{OS: system}.Shape(machine(t, want.Name))
			if err != nil {
				if wantAllocatable.Memory().Sign() >= 0 {
					t.Errorf("%s on %s: %v", want.Name, system, err)
				}
				continue
			}
			for name, amount := range wantAllocatable {
				if amount.Cmp(allocatable[name]) != 0 || !want.Capacity[name].Equal(capacity[name]) {
					t.Errorf("%s on %s: %s is %s of %s, want %s", want.Name, system, name, allocatable.Name(name, ""), capacity.Name(name, ""), &amount)
				}
			}
		}
	}
}

func TestShapeFollowsSettings(t *testing.T) {
	small, noDrivers, disks := machine(t, "m5.large"), machine(t, "g5.xlarge"), machine(t, "m5.large")
	small.MemoryShortfall, noDrivers.Drivers, disks.VolumesGiB = 10, false, map[string]int{"/dev/xvda": 4, "/dev/xvdb": 100}
	for name, c := range map[string]struct {
		settings Settings
		machine  Machine
		resource corev1.ResourceName
		want     string
	}{
		"defaults":                 {Settings{OS: AL2023}, machine(t, "m5.large"), "memory", "6903Mi"},
		"shortfall":                {Settings{OS: AL2023}, small, "memory", "6145Mi"},
		"reserve by interfaces":    {Settings{OS: AL2023, Kubelet: Kubelet{MaxPods: 110}}, machine(t, "m5.large"), "memory", "6903Mi"},
		"reserve by pod limit":     {Settings{OS: Bottlerocket, Kubelet: Kubelet{MaxPods: 110}}, machine(t, "m5.large"), "memory", "6012Mi"},
		"pods per core":            {Settings{OS: AL2, Kubelet: Kubelet{PodsPerCore: 4}}, machine(t, "m5.large"), "pods", "8"},
		"system reserved":          {Settings{OS: AL2, Kubelet: Kubelet{SystemReserved: map[string]string{"cpu": "500m"}}}, machine(t, "m5.large"), "cpu", "1430m"},
		"data volume":              {Settings{OS: Bottlerocket}, disks, "ephemeral-storage", "89Gi"},
		"instance store":           {Settings{OS: AL2023, LocalDisks: true}, machine(t, "m5d.large"), "ephemeral-storage", "66426258176"},
		"GPU":                      {Settings{OS: AL2023}, machine(t, "g5.xlarge"), "nvidia.com/gpu", "1"},
		"GPU on an image for none": {Settings{OS: AL2023}, noDrivers, "nvidia.com/gpu", "0"},
	} {
		_, allocatable, err := c.settings.Shape(c.machine)
		if got := allocatable[c.resource]; err != nil || !got.Equal(resource.MustParse(c.want)) {
			t.Errorf("%s: %s is %s (error %v), want %s", name, c.resource, &got, err, c.want)
		}
	}
}
