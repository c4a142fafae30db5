package catalog

import (
	"bufio"
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/test/reference"
)

const podENI = "vpc.amazonaws.com/pod-eni"

// These types have gained branch interfaces since the reference was made. test/judges compares them with AWS's later table.
var laterTrunking = strings.Fields(`c8gb.metal-24xl c8gb.metal-48xl c8gn.metal-24xl c8gn.metal-48xl hpc7g.16xlarge hpc7g.4xlarge hpc7g.8xlarge
		i4i.large m8gb.metal-24xl m8gb.metal-48xl m8gn.metal-24xl m8gn.metal-48xl r8gb.metal-24xl r8gb.metal-48xl r8gn.metal-24xl r8gn.metal-48xl`)

func TestNodesAreThoseThatKarpenterComputes(t *testing.T) {
	file := must(ReadFile(reference.Path(t, "ec2", "catalog.json")))
	for name, source := range map[string]*instancetype.Catalog{"built in": nil, "file": file} {
		al2023 := byName(must(instancetype.Offline(nil, instancetype.OfflineOptions{Market: instancetype.Market{Catalog: source}})))
		bottlerocket := byName(must(instancetype.Offline(&awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{AMIFamily: awsv1.AMIFamilyBottlerocket}}, instancetype.OfflineOptions{Market: instancetype.Market{Catalog: source}})))
		lines := bufio.NewScanner(strings.NewReader(string(must(os.ReadFile(reference.Path(t, "ec2", "expected-nodes.jsonl"))))))
		count := 0
		for ; lines.Scan(); count++ {
			var want struct {
				Name                                                   string
				Labels, Capacity, Allocatable, BottlerocketAllocatable map[string]string
			}
			if err := json.Unmarshal(lines.Bytes(), &want); err != nil {
				t.Fatal(err)
			}
			// Karpenter gives a slice of a GPU no resource, and the device plugin offers it as one.
			if want.Labels["karpenter.k8s.aws/instance-gpu-count"] == "0" {
				want.Capacity["nvidia.com/gpu"], want.Allocatable["nvidia.com/gpu"], want.BottlerocketAllocatable["nvidia.com/gpu"] = "1", "1", "1"
			}
			if slices.Contains(laterTrunking, want.Name) {
				count := strconv.Itoa(instancetype.BranchInterfaces(want.Name))
				want.Capacity[podENI], want.Allocatable[podENI], want.BottlerocketAllocatable[podENI] = count, count, count
			}
			if source == nil && reference.HasLaterCards(want.Name) {
				continue
			}
			check := func(got *model.InstanceType, allocatable map[string]string) {
				if got == nil {
					t.Fatalf("%s: %s is missing", name, want.Name)
				}
				expected, actual := []map[string]string{want.Labels, want.Capacity, allocatable}, []map[string]string{got.Labels, spelled(got.Capacity), spelled(got.Allocatable)}
				if !reflect.DeepEqual(expected, actual) {
					t.Errorf("%s: %s: %s", name, want.Name, cmp.Diff(expected, actual))
				}
			}
			check(bottlerocket[want.Name], want.BottlerocketAllocatable)
			if !strings.HasPrefix(want.Name, "a1.") {
				check(al2023[want.Name], want.Allocatable)
			} else if al2023[want.Name] != nil {
				t.Errorf("%s: AL2023 cannot run on %s", name, want.Name)
			}
		}
		if count == 0 || count != len(bottlerocket) {
			t.Errorf("%s: %d types were expected and %d found", name, count, len(bottlerocket))
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func byName(types []*model.InstanceType) map[string]*model.InstanceType {
	named := map[string]*model.InstanceType{}
	for _, t := range types {
		named[t.Name] = t
	}
	return named
}

func spelled(list corev1.ResourceList) map[string]string {
	words := map[string]string{}
	for name, quantity := range list {
		words[string(name)] = quantity.String()
	}
	return words
}
