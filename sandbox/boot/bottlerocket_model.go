package boot

import (
	"fmt"
	"maps"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Bottlerocket submits all of its user data to its settings API in one request. One unknown name or unreadable value
// fails that request, and no kubelet starts. The rules here follow bottlerocket-settings-models 0.28. Only
// settings.kubernetes is checked below its own name.

// rule returns what is wrong with the value at a path.
type rule func(path string, value any) error

var bottlerocketModel = table(map[string]rule{
	"autoscaling aws boot bootstrap-commands bootstrap-containers cloudformation container-registry container-runtime " +
		"container-runtime-plugins dns host-containers image-verifier-plugins kernel kubelet-device-plugins kubelet-dra-drivers " +
		"measurement metrics network ntp nvidia-container-runtime oci-defaults oci-hooks pki updates": is[map[string]any],
	"motd": is[string],
	"kubernetes": table(map[string]rule{
		"api-server bootstrap-token cloud-provider cluster-certificate cluster-domain container-runtime-endpoint hostname-override " +
			"memory-reservation-policy memory-swap-behavior node-ip pod-infra-container-image provider-id reserved-cpus " +
			"server-certificate server-key": is[string],
		"cpu-cfs-quota-enforced device-ownership-from-security-context seccomp-default server-tls-bootstrap " +
			"single-process-oom-kill standalone-mode static-pods-enabled": is[bool],
		"container-log-max-files container-log-max-workers event-burst event-qps ids-per-pod kube-api-burst kube-api-qps " +
			"max-parallel-image-pulls pod-pids-limit registry-burst registry-qps": is[int64],
		"container-log-monitor-interval cpu-manager-reconcile-period image-maximum-gc-age image-minimum-gc-age " +
			"shutdown-grace-period shutdown-grace-period-for-critical-pods": duration,
		"credential-providers memory-manager-reserved-memory node-labels node-taints static-pods topology-manager-policy-options": is[map[string]any],

		"allowed-unsafe-sysctls cpu-manager-policy-options":              is[[]any],
		"authentication-mode":                                            matches(`aws|tls`),
		"cluster-dns-ip":                                                 addresses,
		"cluster-name":                                                   matches(`[[:alnum:]][\w-]{0,99}`),
		"container-log-max-size":                                         quantity,
		"cpu-manager-policy memory-manager-policy":                       matches(`[sS]tatic|[nN]one`),
		"eviction-hard eviction-soft":                                    table(map[string]rule{evictionSignals: threshold}),
		"eviction-max-pod-grace-period":                                  upTo(math.MaxInt32),
		"eviction-soft-grace-period":                                     table(map[string]rule{evictionSignals: duration}),
		"hostname-override-source":                                       matches(`private-dns-name|instance-id`),
		"image-gc-high-threshold-percent image-gc-low-threshold-percent": wholePercent,
		"kube-reserved system-reserved":                                  table(map[string]rule{"cpu memory ephemeral-storage pid": quantity}),
		"log-level":                                                      upTo(math.MaxUint8),
		"max-pods":                                                       upTo(math.MaxUint32),
		"memory-throttling-factor":                                       func(string, any) error { return nil },
		"topology-manager-policy":                                        matches(`none|restricted|best-effort|single-numa-node`),
		"topology-manager-scope":                                         matches(`container|pod`),
	}),
})

const evictionSignals = "memory.available nodefs.available nodefs.inodesFree imagefs.available imagefs.inodesFree pid.available"

var (
	quantity = matches(`[+-]?[\d.]+(e\d*|[KMGTPE]i?|[numk])?`)
	// A duration names its units from the largest to the smallest.
	duration = matches(`\b(\d+(\.\d+)?h)?(\d+(\.\d+)?m)?(\d+(\.\d+)?s)?(\d+(\.\d+)?ms)?`)
)

// table takes the rules of a table's keys. Keys that share a rule are separated by spaces.
func table(shared map[string]rule) rule {
	rules := map[string]rule{}
	for keys, check := range shared {
		for key := range strings.FieldsSeq(keys) {
			rules[key] = check
		}
	}
	return func(path string, value any) error {
		members, isTable := value.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(members)) {
			if rules[key] == nil {
				return fmt.Errorf("%s has the unknown field %q", path, key)
			}
			if err := rules[key](path+"."+key, members[key]); err != nil {
				return err
			}
		}
		return unless(isTable, path)
	}
}

func unless(valid bool, path string) error {
	if valid {
		return nil
	}
	return fmt.Errorf("%s has an invalid value", path)
}

func is[T any](path string, value any) error {
	_, ok := value.(T)
	return unless(ok, path)
}

func matches(pattern string) rule {
	whole := regexp.MustCompile(`^(?:` + pattern + `)$`)
	return func(path string, value any) error {
		text, ok := value.(string)
		return unless(ok && whole.MatchString(text), path)
	}
}

func upTo(most int64) rule {
	return func(path string, value any) error {
		number, ok := value.(int64)
		return unless(ok && number >= 0 && number <= most, path)
	}
}

// wholePercent takes a number, or a string that holds one.
func wholePercent(path string, value any) error {
	if text, ok := value.(string); ok {
		if number, err := strconv.ParseInt(text, 10, 32); err == nil {
			value = number
		}
	}
	return upTo(100)(path, value)
}

// threshold does not take 100%, although the kubelet does.
func threshold(path string, value any) error {
	text, _ := value.(string)
	number, isShare := strings.CutSuffix(text, "%")
	if !isShare {
		return quantity(path, value)
	}
	percent, err := strconv.ParseFloat(number, 32)
	return unless(err == nil && percent >= 0 && percent < 100, path)
}

func addresses(path string, value any) error {
	for _, member := range listOf(value) {
		text, _ := member.(string)
		if _, err := netip.ParseAddr(text); err != nil {
			return unless(false, path)
		}
	}
	return nil
}

// listOf reads a setting that takes one value or a list.
func listOf(value any) []any {
	if list, ok := value.([]any); ok {
		return list
	}
	return []any{value}
}
