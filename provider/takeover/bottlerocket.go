package takeover

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/bom"
	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/provider/install"
)

// Karpenter sends a node only those parts of a class's Bottlerocket user data that it has a field for. Joiner sends
// everything, and Bottlerocket does not boot with a setting that it does not know.

// sentSince lists, by the first release of Karpenter that sent them, the keys under settings.kubernetes. A key with a
// dot lies within another, and * is any name.
var sentSince = map[string][]string{
	"0.33.0": {
		"allowed-unsafe-sysctls", "api-server", "cloud-provider", "cluster-certificate", "cluster-dns-ip", "cluster-name",
		"container-log-max-files", "container-log-max-size", "cpu-cfs-quota-enforced", "cpu-manager-policy", "cpu-manager-reconcile-period",
		"event-burst", "event-qps", "eviction-hard", "image-gc-high-threshold-percent", "image-gc-low-threshold-percent",
		"kube-api-burst", "kube-api-qps", "kube-reserved", "max-pods", "node-labels", "node-taints", "registry-burst", "registry-qps",
		"server-tls-bootstrap", "shutdown-grace-period", "shutdown-grace-period-for-critical-pods",
		"static-pods.*.enabled", "static-pods.*.manifest", "system-reserved", "topology-manager-scope",
	},
	"0.34.0": {"credential-providers.*.cache-duration", "credential-providers.*.enabled", "credential-providers.*.environment", "credential-providers.*.image-patterns"},
	"0.37.0": {"cluster-domain", "seccomp-default", "topology-manager-policy"},
	"1.0.0":  {"pod-pids-limit"},
	"1.2.2":  {"device-ownership-from-security-context"},
	"1.5.0":  {"eviction-max-pod-grace-period", "eviction-soft", "eviction-soft-grace-period", "single-process-oom-kill"},
	"1.6.0":  {"container-log-max-workers", "container-log-monitor-interval"},
	"1.9.0":  {"cpu-manager-policy-options", "hostname-override-source", "ids-per-pod", "log-level"},
	"1.10.0": {"memory-manager-policy"},
	"1.13.0": {"topology-manager-policy-options.max-allowable-numa-nodes", "topology-manager-policy-options.prefer-closest-numa-nodes"},
	"1.15.0": {
		"memory-manager-reserved-memory.*.enabled", "memory-manager-reserved-memory.*.memory",
		"memory-manager-reserved-memory.*.hugepages-1Gi", "memory-manager-reserved-memory.*.hugepages-2Mi",
	},
}

// droppedSettings returns the keys in Bottlerocket user data that a release of Karpenter leaves out. A nil release
// is taken to be the newest.
func droppedSettings(userData string, release *compat.Version) []string {
	var root map[string]any
	// Karpenter launches nothing from what is not TOML, and the controller reports it on the class.
	if toml.Unmarshal([]byte(bom.Decode(userData)), &root) != nil {
		return nil
	}
	var sent [][]string
	for since, keys := range sentSince {
		if first, _ := compat.ParseVersion(since); release == nil || !release.LessThan(first) {
			for _, key := range keys {
				sent = append(sent, strings.Split(key, "."))
			}
		}
	}
	settings, _ := root["settings"].(map[string]any)
	kubernetes, _ := settings["kubernetes"].(map[string]any)
	dropped := outside(kubernetes, "settings.kubernetes.", sent)
	// From 1.1 it reads bootstrap commands too.
	if first, _ := compat.ParseVersion("1.1.0"); release == nil || !release.LessThan(first) {
		commands, _ := settings["bootstrap-commands"].(map[string]any)
		dropped = append(dropped, outside(commands, "settings.bootstrap-commands.", [][]string{{"*", "commands"}, {"*", "essential"}, {"*", "mode"}})...)
	}
	return append(dropped, outside(root, "", [][]string{{"settings"}})...)
}

// outside returns the keys of a table that lie on none of the paths.
func outside(table map[string]any, prefix string, paths [][]string) (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(table)) {
		var rest [][]string
		for _, path := range paths {
			if path[0] == key || path[0] == "*" {
				rest = append(rest, path[1:])
			}
		}
		if len(rest) == 0 {
			keys = append(keys, prefix+key)
		} else if inner, ok := table[key].(map[string]any); ok && len(rest[0]) > 0 {
			keys = append(keys, outside(inner, prefix+key+".", rest)...)
		}
	}
	return keys
}

// bottlerocketFaults has nothing to say once the CRDs are ours: classes may then have been written for Joiner.
func (s *survey) bottlerocketFaults() (faults []string) {
	for _, o := range s.next.objects[install.NodeClass] {
		class, err := typed[awsv1.EC2NodeClass](o)
		if err != nil || len(s.crds) == 0 || class.DeletionTimestamp != nil || class.Spec.Family() != awsv1.AMIFamilyBottlerocket {
			continue
		}
		if dropped := droppedSettings(at[string](o, "spec.userData"), s.version()); len(dropped) > 0 {
			faults = append(faults, fmt.Sprintf("The userData of %s sets %s, which Karpenter drops. Joiner would send that to new nodes, and Bottlerocket does not boot "+
				"with a setting that it does not know. Remove it, and add it again after the takeover if you want it. Each edit replaces the class's nodes, within their budgets.",
				install.Title(o), strings.Join(dropped, ", ")))
		}
	}
	return faults
}
