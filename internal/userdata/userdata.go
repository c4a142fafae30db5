// Package userdata writes what a node reads at first boot, merged with the user's own text, for each
// image family. Values are quoted for the language that holds them. Those that end up in kubelet
// flags, which have no quoting, are refused unless they are single words. It also reads from the user's text
// what makes a node smaller.
package userdata

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"joiner.dev/joiner/internal/api/awsv1"
)

// Node is what a machine needs to know in order to join.
type Node struct {
	ClusterName string
	Endpoint    string
	// CABundle is base64.
	CABundle    string
	ServiceCIDR string
	IPv6        bool
	// DefaultDNS is where the cluster's DNS service is likely to be. It gives way to Kubelet.ClusterDNS and to an address
	// in Custom. AL2023 does without it, because nodeadm has the same default.
	DefaultDNS string

	Labels  map[string]string
	Taints  []corev1.Taint
	Kubelet Kubelet
	RAID0   bool
	// BindsAllStorage is set for Bottlerocket releases that know which folders belong on instance storage.
	BindsAllStorage bool
	// BottlerocketMinor is N of the oldest release 1.N among the class's images, or 0 if their names do not tell.
	BottlerocketMinor int
	// Custom is the user's own text.
	Custom string
}

// Kubelet is a class's settings, whose JSON names are those of the kubelet's configuration file.
type Kubelet struct {
	awsv1.KubeletConfiguration
	// MaxPods stands in for the class's, since it is always set and depends on the instance type.
	MaxPods int
}

// table is a kubelet setting with several keys. Its flag and its Bottlerocket setting share the name.
type table struct {
	name      string
	separator string
	values    map[string]string
}

func (k *Kubelet) tables() []table {
	return slices.DeleteFunc([]table{
		{"system-reserved", "=", k.SystemReserved},
		{"kube-reserved", "=", k.KubeReserved},
		{"eviction-hard", "<", k.EvictionHard},
		{"eviction-soft", "<", k.EvictionSoft},
		{"eviction-soft-grace-period", "=", k.EvictionSoftGracePeriod},
	}, func(t table) bool { return len(t.values) == 0 })
}

var word = regexp.MustCompile(`^[\pL0-9.%+:_-]+$`)

func (n *Node) check() error {
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		if err := checkPair("label", key, n.Labels[key]); err != nil {
			return err
		}
	}
	for _, taint := range n.Taints {
		if err := checkPair("taint", taint.Key, taint.Value); err != nil {
			return err
		}
		if !word.MatchString(string(taint.Effect)) {
			return fmt.Errorf("taint %q has the effect %q; use NoSchedule, PreferNoSchedule or NoExecute", taint.Key, taint.Effect)
		}
	}
	for _, table := range n.Kubelet.tables() {
		for key, value := range table.values {
			if !word.MatchString(key) || !word.MatchString(value) {
				return fmt.Errorf("the kubelet's %s has %q: %q; write a plain quantity, percentage or duration", table.name, key, value)
			}
		}
	}
	for _, address := range n.Kubelet.ClusterDNS {
		if !word.MatchString(address) {
			return fmt.Errorf("the kubelet's clusterDNS has %q; write one IP address in each entry", address)
		}
	}
	return nil
}

func checkPair(kind, key, value string) error {
	if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(problems) > 0 {
		return fmt.Errorf("%s %q=%q would be refused by the kubelet: %s", kind, key, value, problems[0])
	}
	return nil
}

func joinPairs(values map[string]string, separator string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, key+separator+values[key])
	}
	return strings.Join(pairs, ",")
}

func (n *Node) labelsFlag() string { return "--node-labels=" + joinPairs(n.Labels, "=") }

// kubeletFlags serves the families whose bootstrap script takes no configuration file.
func (n *Node) kubeletFlags() string {
	var taints []string
	for _, taint := range n.Taints {
		taints = append(taints, taint.ToString())
	}
	k := &n.Kubelet
	flags := []string{n.labelsFlag(), "--register-with-taints=" + strings.Join(taints, ","), "--max-pods=" + strconv.Itoa(k.MaxPods)}
	for _, table := range k.tables() {
		flags = append(flags, "--"+table.name+"="+joinPairs(table.values, table.separator))
	}
	flags = appendFlag(flags, "pods-per-core", k.PodsPerCore)
	flags = appendFlag(flags, "eviction-max-pod-grace-period", k.EvictionMaxPodGracePeriod)
	flags = appendFlag(flags, "image-gc-high-threshold", k.ImageGCHighThresholdPercent)
	flags = appendFlag(flags, "image-gc-low-threshold", k.ImageGCLowThresholdPercent)
	flags = appendFlag(flags, "cpu-cfs-quota", k.CPUCFSQuota)
	if len(k.ClusterDNS) > 1 {
		// The scripts' own option takes one address.
		flags = append(flags, "--cluster-dns="+strings.Join(k.ClusterDNS, ","))
	}
	return strings.Join(flags, " ")
}

func appendFlag[T any](flags []string, name string, value *T) []string {
	if value == nil {
		return flags
	}
	return append(flags, fmt.Sprintf("--%s=%v", name, *value))
}
