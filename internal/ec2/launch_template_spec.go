package ec2

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/kubeletconfig"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
	"joiner.dev/joiner/internal/userdata"
)

const mostUserDataBytes = 16384

// templateSpec is what all the launch templates of one launch have in common.
type templateSpec struct {
	class        *awsv1.EC2NodeClass
	node         userdata.Node
	tags         map[string]string
	capacityType string
	tenancy      string
	group        placementGroup
	partition    int
	efa, enclave bool
	// expressions is nil for a class whose kubelet settings are the same on every type.
	expressions *kubeletconfig.Expressions
}

func (t *LaunchTemplates) newSpec(ctx context.Context, claim *v1.NodeClaim, class *awsv1.EC2NodeClass, capacityType string) (*templateSpec, error) {
	group, err := t.placementGroups.get(ctx, class)
	if err != nil {
		return nil, &Error{Kind: Transient, Reason: ReasonOf(err), Err: err}
	}
	base := &templateSpec{
		class: class, tags: t.ownedTags(class, claim.Labels[v1.LabelNodePool]), capacityType: capacityType,
		tenancy: tenancyOf(claim), group: group, partition: partitionOf(claim, group),
		efa: model.WantsEFA(claim), enclave: class.Spec.Enclaves() || requests(claim, v1.ResourceNIPSlots),
	}
	// A class whose expressions do not compile has no instance types to launch.
	base.expressions, _ = kubeletconfig.Compile(class.Spec.Kubelet, nil)
	spec, kubelet := &class.Spec, value(class.Spec.Kubelet)
	_, release, _ := spec.Alias()
	minor := oldestBottlerocket(class.Status.AMIs)
	base.node = userdata.Node{
		ClusterName: t.clusterName, Endpoint: t.cluster.endpoint, CABundle: t.cluster.CABundle(),
		Labels: bootLabels(claim, capacityType), Taints: bootTaints(claim),
		RAID0: spec.InstanceStorePolicy == awsv1.InstanceStorePolicyRAID0,
		// The latest image of an old Kubernetes version may be older than 1.46 too.
		BindsAllStorage:   (release == "latest" || atLeast(release, "1.46")) && (minor == 0 || minor >= 46),
		BottlerocketMinor: minor,
		Custom:            value(spec.UserData),
		Kubelet:           userdata.Kubelet{KubeletConfiguration: kubelet},
	}
	if spec.Family() == awsv1.AMIFamilyAL2023 {
		facts, err := t.cluster.immutableFacts(ctx)
		if err != nil {
			return nil, failure(KindOf(err), "ClusterCIDRResolutionFailed", "AL2023 nodes need the cluster's service range: %w", err)
		}
		base.node.ServiceCIDR = facts.serviceCIDR
	}
	dns := t.cluster.dnsAddress(ctx)
	if dns == "" {
		facts, err := t.cluster.immutableFacts(ctx)
		if err != nil {
			return nil, fmt.Errorf("without the Service kube-dns, only EKS can tell the cluster's DNS address: %w", err)
		}
		// Told nothing, AL2's script guesses one of two IPv4 addresses, and stops in an IPv6 cluster.
		base.node.DefaultDNS, base.node.IPv6 = dnsAddressIn(facts.serviceCIDR), facts.ipv6
	} else {
		base.node.IPv6 = strings.Contains(dns, ":")
	}
	if dns != "" && len(kubelet.ClusterDNS) == 0 {
		base.node.Kubelet.ClusterDNS = []string{dns}
	}
	return base, nil
}

var bottlerocketMinor = regexp.MustCompile(`^bottlerocket-.*-v1\.(\d+)\.\d+`)

// oldestBottlerocket returns N of the oldest release 1.N that the images' names show, or 0.
func oldestBottlerocket(images []awsv1.AMI) (oldest int) {
	for _, image := range images {
		if match := bottlerocketMinor.FindStringSubmatch(image.Name); match != nil {
			if minor, _ := strconv.Atoi(match[1]); oldest == 0 || minor < oldest {
				oldest = minor
			}
		}
	}
	return oldest
}

func requests(claim *v1.NodeClaim, name corev1.ResourceName) bool {
	quantity := claim.Spec.Resources.Requests[name]
	return quantity.Sign() > 0
}

// bootLabels leaves out the domains that a kubelet may not set; registration adds those.
func bootLabels(claim *v1.NodeClaim, capacityType string) map[string]string {
	labels := map[string]string{}
	for key, text := range claim.Labels {
		domain, _, qualified := strings.Cut(key, "/")
		domain = "." + domain
		if !qualified || !strings.HasSuffix(domain, ".kubernetes.io") && !strings.HasSuffix(domain, ".k8s.io") {
			labels[key] = text
		}
	}
	labels[v1.LabelCapacityType], labels[v1.LabelDoNotSyncTaints] = capacityType, "true"
	return labels
}

func bootTaints(claim *v1.NodeClaim) []corev1.Taint {
	var taints []corev1.Taint
	for _, taint := range slices.Concat(claim.Spec.Taints, claim.Spec.StartupTaints, []corev1.Taint{v1.UnregisteredTaint()}) {
		if !slices.ContainsFunc(taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) }) {
			taints = append(taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	return taints
}

func (s *templateSpec) userData(variant templateVariant) (text string, err error) {
	node := s.node
	node.Kubelet.MaxPods = variant.maxPods
	if variant.reserved != "" {
		var reserved kubeletconfig.Reserved
		if err := json.Unmarshal([]byte(variant.reserved), &reserved); err != nil {
			return "", err
		}
		node.Kubelet.KubeletConfiguration = reserved.In(node.Kubelet.KubeletConfiguration)
	}
	switch s.class.Spec.Family() {
	case awsv1.AMIFamilyCustom:
		text = node.Custom
	case awsv1.AMIFamilyAL2023:
		if err = userdata.CheckForNodeadm(node.Custom); err == nil {
			text, err = userdata.AL2023(node)
		}
	case awsv1.AMIFamilyAL2:
		text, err = userdata.AL2(node)
	case awsv1.AMIFamilyBottlerocket:
		text, err = userdata.Bottlerocket(node)
	default:
		text, err = userdata.Windows(node)
	}
	if err != nil {
		return "", &Error{Kind: Configuration, Reason: ReasonUserDataInvalid, Err: err}
	}
	if len(text) > mostUserDataBytes {
		return text, failure(Configuration, reasonUserDataSize, "user data comes to %d bytes, of which %d are spec.userData, and EC2 takes %d; shorten it, or have it download the rest",
			len(text), len(node.Custom), mostUserDataBytes)
	}
	return text, nil
}

// allows reports whether a claim's labels and requirements leave a value open.
func allows(claim *v1.NodeClaim, key, text string) bool {
	if fixed, ok := claim.Labels[key]; ok {
		return fixed == text
	}
	relevant := slices.DeleteFunc(slices.Clone(claim.Spec.Requirements), func(r v1.Requirement) bool { return r.Key != key })
	return solver.NewRequirements(relevant...).Allows(key, text)
}

func tenancyOf(claim *v1.NodeClaim) string {
	if !allows(claim, v1.LabelInstanceTenancy, v1.TenancyDefault) && allows(claim, v1.LabelInstanceTenancy, v1.TenancyDedicated) {
		return v1.TenancyDedicated
	}
	return v1.TenancyDefault
}

// partitionOf is 0 when the claim takes any partition, so that EC2 picks. A fleet cannot be given
// several, so among some but not all, the claim's name picks.
func partitionOf(claim *v1.NodeClaim, group placementGroup) int {
	var allowed []int
	for partition := 1; partition <= group.Partitions; partition++ {
		if allows(claim, v1.LabelPlacementGroupPartition, strconv.Itoa(partition)) {
			allowed = append(allowed, partition)
		}
	}
	if len(allowed) == 0 || len(allowed) == group.Partitions {
		return 0
	}
	sum := 0
	for _, letter := range claim.Name {
		sum += int(letter)
	}
	return allowed[sum%len(allowed)]
}
