package kubeletconfig

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"joiner.dev/joiner/internal/api/awsv1"
)

// bottlerocketFaults finds what a kubelet would take and Bottlerocket's settings cannot hold, so that no node would boot.
func bottlerocketFaults(kubelet *awsv1.KubeletConfiguration, path *field.Path) (errs field.ErrorList) {
	signals := func(name string, thresholds map[string]string) {
		for _, signal := range slices.Sorted(maps.Keys(thresholds)) {
			if strings.HasPrefix(signal, "containerfs.") {
				errs = append(errs, field.Forbidden(path.Child(name).Key(signal), "Bottlerocket does not boot with this signal; use that of nodefs or imagefs"))
			}
		}
	}
	signals("evictionHard", kubelet.EvictionHard)
	signals("evictionSoft", kubelet.EvictionSoft)
	if seconds := kubelet.EvictionMaxPodGracePeriod; seconds != nil && *seconds < 0 {
		errs = append(errs, field.Invalid(path.Child("evictionMaxPodGracePeriod"), *seconds, "Bottlerocket does not boot with a negative period; write the most seconds that a pod may take"))
	}
	for i, address := range kubelet.ClusterDNS {
		if _, err := netip.ParseAddr(address); err != nil {
			errs = append(errs, field.Invalid(path.Child("clusterDNS").Index(i), address, "Bottlerocket boots only with an IP address here"))
		}
	}
	return errs
}
