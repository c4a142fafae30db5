// Package kubeletconfig checks what a class's CRD cannot about its kubelet settings, and evaluates their expressions.
package kubeletconfig

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
	strictjson "sigs.k8s.io/json"

	"joiner.dev/joiner/internal/api/awsv1"
)

// notSettable explains the kubelet's fields that a class cannot give all its nodes.
var notSettable = map[string]string{
	"apiVersion":         "the image chooses it; remove it",
	"kind":               "the image chooses it; remove it",
	"providerID":         "each node has its own; remove it",
	"registerWithTaints": "plans would not know these taints; put them in the pool's taints or startupTaints",
}

// Validate finds the settings that would keep a kubelet from starting, or that would not reach it. path leads to the kubelet field.
func Validate(spec *awsv1.EC2NodeClassSpec, path *field.Path) field.ErrorList {
	kubelet := spec.Kubelet
	if kubelet == nil {
		return nil
	}
	_, errs := Compile(kubelet, path)
	for _, name := range slices.Sorted(maps.Keys(kubelet.Other)) {
		if fault := otherFault(name, kubelet.Other[name], spec.Family(), path); fault != nil {
			errs = append(errs, fault)
		}
	}
	if spec.Family() == awsv1.AMIFamilyCustom {
		return errs
	}
	if spec.Family() == awsv1.AMIFamilyBottlerocket {
		errs = append(errs, bottlerocketFaults(kubelet, path)...)
	}
	for _, signal := range slices.Sorted(maps.Keys(kubelet.EvictionSoftGracePeriod)) {
		text := kubelet.EvictionSoftGracePeriod[signal]
		if period, err := time.ParseDuration(text); err != nil || period < 0 {
			errs = append(errs, field.Invalid(path.Child("evictionSoftGracePeriod").Key(signal), text, "write a duration, such as 1m30s"))
		}
	}
	return errs
}

func otherFault(name string, value json.RawMessage, family string, path *field.Path) *field.Error {
	member, _ := json.Marshal(map[string]json.RawMessage{name: value})
	var config kubeletv1beta1.KubeletConfiguration
	unknown, err := strictjson.UnmarshalStrict(member, &config)
	switch {
	case notSettable[name] != "":
		return field.Forbidden(path.Child(name), notSettable[name])
	case err != nil:
		return field.Invalid(path.Child(name), field.OmitValueType{}, "the kubelet cannot read this value: "+strings.TrimPrefix(err.Error(), "json: "))
	case len(unknown) > 0:
		if inner, ok := errors.AsType[strictjson.FieldError](unknown[0]); ok {
			name = inner.FieldPath()
		}
		return field.Forbidden(path.Child(name), "unknown field; check its spelling, or set it in userData if it is newer than Kubernetes 1.36")
	case family != awsv1.AMIFamilyAL2023 && family != awsv1.AMIFamilyCustom:
		return field.Forbidden(path.Child(name), "only AL2023 takes every field of the kubelet; on "+family+", set it in userData")
	}
	return choiceFault(&config, path)
}

// choiceFault finds a word that the kubelet does not know, in the fields that take one of a few. An empty one gets its default.
func choiceFault(c *kubeletv1beta1.KubeletConfiguration, path *field.Path) (fault *field.Error) {
	check := func(name, value string, known ...string) {
		if value != "" && !slices.Contains(known, value) {
			fault = field.NotSupported(path.Child(name), value, known)
		}
	}
	check("cpuManagerPolicy", c.CPUManagerPolicy, "none", "static")
	check("memoryManagerPolicy", c.MemoryManagerPolicy, "None", "Static", "BestEffort")
	check("memoryReservationPolicy", string(c.MemoryReservationPolicy), "None", "TieredReservation")
	check("topologyManagerPolicy", c.TopologyManagerPolicy, "none", "best-effort", "restricted", "single-numa-node")
	check("topologyManagerScope", c.TopologyManagerScope, "container", "pod")
	check("cgroupDriver", c.CgroupDriver, "cgroupfs", "systemd")
	check("hairpinMode", c.HairpinMode, "promiscuous-bridge", "hairpin-veth", "none")
	check("configMapAndSecretChangeDetectionStrategy", string(c.ConfigMapAndSecretChangeDetectionStrategy), "Get", "Cache", "Watch")
	check("imagePullCredentialsVerificationPolicy", string(c.ImagePullCredentialsVerificationPolicy),
		"NeverVerify", "NeverVerifyPreloadedImages", "NeverVerifyAllowlistedImages", "AlwaysVerify")
	check("memorySwap.swapBehavior", c.MemorySwap.SwapBehavior, "NoSwap", "LimitedSwap")
	check("authorization.mode", string(c.Authorization.Mode), "AlwaysAllow", "Webhook")
	check("logging.format", c.Logging.Format, "text", "json")
	for _, enforced := range c.EnforceNodeAllocatable {
		check("enforceNodeAllocatable", enforced, "none", "pods", "system-reserved", "system-reserved-compressible", "kube-reserved", "kube-reserved-compressible")
	}
	return fault
}
