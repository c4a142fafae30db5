package ec2

import (
	"fmt"
	"strings"

	"github.com/hashicorp/go-version"
	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/instancetype"
)

type requirements = []corev1.NodeSelectorRequirement

// variant is one image of an alias: where SSM names it, and the hardware that it serves.
type variant struct {
	parameter string
	serves    []requirements
}

// What an instance type must have to get each variant.
var (
	standardHardware = requirements{
		{Key: v1.LabelInstanceGPUCount, Operator: corev1.NodeSelectorOpDoesNotExist},
		{Key: v1.LabelInstanceAcceleratorCount, Operator: corev1.NodeSelectorOpDoesNotExist},
	}
	nvidiaHardware = requirements{{Key: v1.LabelInstanceGPUCount, Operator: corev1.NodeSelectorOpExists}}
	neuronHardware = requirements{{Key: v1.LabelInstanceAcceleratorCount, Operator: corev1.NodeSelectorOpExists}}
)

func equals(key, value string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}
}

// aliasVariants lists the images of family@release for a Kubernetes minor version.
func aliasVariants(family, release, minor string) ([]variant, error) {
	eksOptimized := func(folder, prefix string) string {
		name := "recommended"
		if release != "latest" {
			name = prefix + "-" + minor + "-" + release
		}
		return fmt.Sprintf("/aws/service/eks/optimized-ami/%s/%s/%s/image_id", minor, folder, name)
	}
	switch family {
	case awsv1.AMIFamilyAL2023:
		image := func(architecture, name string, hardware requirements) variant {
			return variant{eksOptimized("amazon-linux-2023/"+architecture+"/"+name, "amazon-eks-node-al2023-"+architecture+"-"+name), []requirements{hardware}}
		}
		return []variant{
			image("x86_64", "standard", standardHardware), image("x86_64", "nvidia", nvidiaHardware), image("x86_64", "neuron", neuronHardware),
			image("arm64", "standard", standardHardware), image("arm64", "nvidia", nvidiaHardware),
		}, nil
	case awsv1.AMIFamilyAL2:
		if atLeast(minor, "1.33") {
			return nil, failure(Configuration, reasonUnsupportedAlias, "EKS publishes no AL2 images for Kubernetes %s; use an al2023 or bottlerocket alias", minor)
		}
		return []variant{
			{eksOptimized("amazon-linux-2", "amazon-eks-node"), []requirements{standardHardware}},
			{eksOptimized("amazon-linux-2-arm64", "amazon-eks-arm64-node"), []requirements{standardHardware}},
			{eksOptimized("amazon-linux-2-gpu", "amazon-eks-gpu-node"), []requirements{nvidiaHardware, neuronHardware}},
		}, nil
	case awsv1.AMIFamilyBottlerocket:
		image := func(suffix, architecture string, hardware ...requirements) variant {
			return variant{fmt.Sprintf("/aws/service/bottlerocket/aws-k8s-%s%s/%s/%s/image_id", minor, suffix, architecture, strings.TrimPrefix(release, "v")), hardware}
		}
		return []variant{
			image("", "x86_64", standardHardware, neuronHardware), image("", "arm64", standardHardware),
			image("-nvidia", "x86_64", nvidiaHardware), image("-nvidia", "arm64", nvidiaHardware),
		}, nil
	}
	if family == awsv1.AMIFamilyWindows2025 && !atLeast(minor, "1.35") {
		return nil, failure(Configuration, reasonUnsupportedAlias, "Windows Server 2025 needs Kubernetes 1.35 or later, and the cluster runs %s; use windows2022@latest", minor)
	}
	return []variant{{
		fmt.Sprintf("/aws/service/ami-windows-latest/Windows_Server-%s-English-Core-EKS_Optimized-%s/image_id", strings.TrimPrefix(family, "Windows"), minor),
		[]requirements{{equals(corev1.LabelOSStable, string(corev1.Windows)), equals(corev1.LabelWindowsBuild, instancetype.WindowsBuild(family))}},
	}}, nil
}

// atLeast is false for text that is no version.
func atLeast(text, floor string) bool {
	parsed, err := version.NewVersion(text)
	return err == nil && parsed.GreaterThanOrEqual(version.Must(version.NewVersion(floor)))
}
