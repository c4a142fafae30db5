package judges

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	cni "github.com/aws/amazon-vpc-cni-k8s/pkg/vpc"
	resourcecontroller "github.com/aws/amazon-vpc-resource-controller-k8s/pkg/aws/vpc"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ebs "github.com/kubernetes-sigs/aws-ebs-csi-driver/pkg/cloud/limits"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2/catalog"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/instancetype"
	_ "joiner.dev/joiner/test/judges/internal/cnilog"
)

var update = flag.Bool("update", false, "rewrite the table of branch interfaces from the VPC resource controller's")

// predicted returns the nodes that Joiner plans with, for a family and a pod network.
func predicted(t *testing.T, family, network string) []*model.InstanceType {
	class := &awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{AMIFamily: family}}
	class.Annotations = map[string]string{awsv1.AnnotationPodNetwork: network}
	types := must(instancetype.Offline(class, instancetype.OfflineOptions{}))
	if len(types) < 500 {
		t.Fatalf("%s on %q has only %d types", family, network, len(types))
	}
	return types
}

func branchLimit(name string) int {
	if limits := resourcecontroller.Limits[name]; limits != nil && limits.IsTrunkingCompatible {
		return limits.BranchInterface
	}
	return 0
}

func TestPodLimitsAreThoseOfTheVPCCNI(t *testing.T) {
	class := &awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{AMIFamily: awsv1.AMIFamilyAL2023}}
	for _, ours := range instancetype.Builtin().Types {
		theirs, known := cni.GetInstance(ours.Name)
		if !known {
			t.Errorf("the CNI does not know %s", ours.Name)
			continue
		}
		var cards []int
		for _, card := range theirs.NetworkCards {
			cards = append(cards, int(card.MaximumNetworkInterfaces))
		}
		if !slices.Equal(ours.NetworkCards, cards) || ours.DefaultNetworkCard != theirs.DefaultNetworkCardIndex {
			t.Errorf("%s has the cards %v, and the CNI says %v", ours.Name, ours.NetworkCards, cards)
		}
		addresses, perSlot, trunks := theirs.IPv4Limit-1, 1, min(1, branchLimit(ours.Name))
		if theirs.HypervisorType == "nitro" || theirs.IsBareMetal {
			perSlot = 16
		}
		for network, addressed := range map[string]int{
			"secondary-ips":       theirs.ENILimit * addresses,
			"prefix-delegation":   theirs.ENILimit * addresses * perSlot,
			"custom-networking":   (theirs.ENILimit - 1) * addresses,
			"pod-security-groups": (theirs.ENILimit - trunks) * addresses,
		} {
			class.Annotations = map[string]string{awsv1.AnnotationPodNetwork: network}
			want := addressed + instancetype.HostNetworkPods
			if addressed == 0 {
				want = 0
			}
			if _, got := instancetype.PodLimits(class, &ours); got != want {
				t.Errorf("%s with %s has addresses for %d pods, and by the CNI's table for %d", ours.Name, network, got, want)
			}
		}
	}
	for _, node := range predicted(t, awsv1.AMIFamilyBottlerocket, "") {
		theirs, _ := cni.GetInstance(node.Name)
		if got, want := node.Capacity.Pods().Value(), theirs.ENILimit*(theirs.IPv4Limit-1)+2; got != int64(want) {
			t.Errorf("%s takes %d pods by default, and by the CNI's table %d", node.Name, got, want)
		}
	}
	t.Logf("compared %d types", len(instancetype.Builtin().Types))
}

func TestBranchInterfacesAreThoseOfTheVPCResourceController(t *testing.T) {
	names := slices.Sorted(maps.Keys(resourcecontroller.Limits))
	if *update {
		var table strings.Builder
		for _, name := range names {
			if limit := branchLimit(name); limit > 0 {
				fmt.Fprintf(&table, "%s,%d\n", name, limit)
			}
		}
		check(os.WriteFile("../../internal/instancetype/branch_interfaces.csv", []byte(table.String()), 0o644))
		t.Skip("rewrote the table; run again to compare")
	}
	// The controller takes its types from EC2, which lists more than the built-in table has.
	for _, name := range names {
		if ours, _ := catalog.FromEC2(ec2types.InstanceTypeInfo{InstanceType: ec2types.InstanceType(name)}); ours.BranchInterfaces != branchLimit(name) {
			t.Errorf("%s from EC2 has %d branch interfaces, and the resource controller gives it %d", name, ours.BranchInterfaces, branchLimit(name))
		}
	}
	for _, node := range predicted(t, awsv1.AMIFamilyBottlerocket, "") {
		if got := node.Capacity[v1.ResourcePodENI]; got.Value() != int64(branchLimit(node.Name)) {
			t.Errorf("%s offers %d of pod-eni, and the resource controller gives it %d", node.Name, got.Value(), branchLimit(node.Name))
		}
	}
	t.Logf("compared %d types", len(names))
}

func TestWindowsAddressesAreThoseOfTheVPCResourceController(t *testing.T) {
	for _, node := range predicted(t, awsv1.AMIFamilyWindows2022, "") {
		got, theirs := node.Capacity[v1.ResourcePrivateIPv4Address], resourcecontroller.Limits[node.Name]
		if theirs == nil || got.Value() != int64(theirs.IPv4PerInterface-1) {
			t.Errorf("%s offers %d addresses, and the resource controller has %+v", node.Name, got.Value(), theirs)
		}
	}
}

// The driver reports its limit less the node's own disks, and on a shared limit less each interface but the first. The
// CNI attaches a second interface as soon as a pod runs, and may attach all.
func TestVolumeSlotsAreThoseOfTheEBSCSIDriver(t *testing.T) {
	for family, disks := range map[string]int{awsv1.AMIFamilyAL2023: 1, awsv1.AMIFamilyBottlerocket: 2} {
		for _, node := range predicted(t, family, "") {
			limit, kind := ebs.GetVolumeLimits(node.Name)
			least, most := limit-disks, limit-disks
			if network, _ := cni.GetInstance(node.Name); kind == "shared" {
				least, most = least-(network.ENILimit-1), most-min(1, network.ENILimit-1)
			}
			// The driver takes a type that it does not list to have 27 slots, and EC2 may allow fewer.
			if ours, _ := instancetype.Builtin().Lookup(node.Name); kind == "shared" && limit == 27 {
				least = min(least, ours.EBSAttachments-disks)
			}
			if got := node.VolumeLimits[model.EBSDriver]; got < least || got > max(0, most) {
				t.Errorf("%s with %s has %d slots, and the driver reports %d to %d", node.Name, family, got, least, most)
			}
		}
	}
}
