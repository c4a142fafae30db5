package provider

import (
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"joiner.dev/joiner/provider/internal/mistakes"
)

func TestOnlyWhatCannotBeMeantIsAMistake(t *testing.T) {
	pool, class, overlay, buffer := nodePoolKind.resource(), nodeClassKind.resource(), nodeOverlayKind.resource(), capacityBufferKind.resource()
	require := func(key, operator, values string) string {
		return `{template: {requirements: [{key: "` + key + `", operator: ` + operator + `, values: [` + values + `]}]}}`
	}
	const instance = "karpenter.k8s.aws/instance-"
	for _, c := range []struct {
		resource     resource.Resource
		config, want string
	}{
		{pool, require("karpenter.sh/capacity-type", "In", "spot, ondemand"), `template.requirements[0].values[1]: "ondemand" is not a value of karpenter.sh/capacity-type. Did you mean "on-demand"?`},
		{pool, require("karpenter.sh/capacity-type", "NotIn", "Spot"), `"spot"?`},
		{pool, require("karpenter.sh/capacity-type", "In", `spot, reserved, "?"`), ""},
		{pool, require("kubernetes.io/arch", "In", "x86_64"), `"amd64"?`},
		{pool, require("beta.kubernetes.io/arch", "In", "aarch64"), `"arm64"?`},
		{pool, require("kubernetes.io/os", "In", "bottlerocket"), "Choose from linux, windows."},
		{pool, require("kubernetes.io/ach", "In", "amd64"), `"kubernetes.io/arch"?`},
		{pool, require("kubernets.io/os", "In", "linux"), `"kubernetes.io/os"?`},
		{pool, require("karpenter.k8s.aws/instance-type", "In", "m5.large"), `"node.kubernetes.io/instance-type"?`},
		{pool, require("kubernetes.io/role", "In", "Worker"), ""},
		{pool, require("example.com/arch", "In", "riscv"), ""},
		{pool, require("node.kubernetes.io/instance-type", "In", "m99z.640xlarge, c9i.metal-96xl, u7i-12tb.224xlarge, x1.huge"), ""},
		{pool, require("node.kubernetes.io/instance-type", "In", "m5.2xlrge"), `"m5.2xlarge"?`},
		{pool, require("node.kubernetes.io/instance-type", "In", "M5.large"), `"m5.large"?`},
		{pool, require("node.kubernetes.io/instance-type", "In", "m5"), `the key "` + instance + `family"?`},
		{pool, require(instance+"family", "In", "m5.large"), `the key "node.kubernetes.io/instance-type"?`},
		{pool, require(instance+"family", "In", "m99z, c7i-flex, u-6tb1"), ""},
		{pool, require(instance+"category", "In", "c, m, inf, hpc"), ""},
		{pool, require(instance+"size", "NotIn", "nano, large, xlarge, 2xlarge, metal, metal-24xl"), ""},
		{pool, require(instance+"size", "Gt", `"2"`), "Gt compares numbers"},
		{pool, require(instance+"cpu-manufacturer", "In", "graviton"), `"aws"?`},
		{pool, require(instance+"cpu-manufacturer", "In", "amd, aws, intel, nvidia"), ""},
		{pool, require(instance+"memory", "In", "16Gi"), "without a unit"},
		{pool, require(instance+"memory", "Lt", `"64"`), `"65536"?`},
		{pool, require(instance+"memory", "Gt", `"0"`), ""},
		{pool, require("topology.kubernetes.io/zone", "In", "use1-az1"), `"topology.k8s.aws/zone-id"?`},
		{pool, require("topology.kubernetes.io/zone", "In", "us-east-1"), `"topology.kubernetes.io/region"?`},
		{pool, require("topology.kubernetes.io/zone", "In", "us-east-1a, us-west-2-lax-1a, us-east-1-wl1-bos-wlz-1"), ""},
		{pool, `{template: {labels: {kubernetes.io/arch: arm}}}`, `"arm64"?`},

		{pool, `{limits: {cpus: "10"}}`, `limits["cpus"]: there is no such resource; the name of an extended one has a domain. Did you mean "cpu"?`},
		{pool, `{limits: {gpu: "1"}}`, `"nvidia.com/gpu"?`},
		{pool, `{limits: {nvidia.com/gpus: "1"}}`, `"nvidia.com/gpu"?`},
		{pool, `{limits: {memory: "800"}}`, `"800" is 800 bytes. Did you mean "800Gi"?`},
		{pool, `{limits: {cpu: 100Gi}}`, "a unit of memory"},
		{pool, `{limits: {cpu: "-1"}}`, "negative"},
		{pool, `{limits: {cpu: 1k, memory: "0", nodes: "3", pods: "9", hugepages-2Mi: 1Gi, nvidia.com/pgpu: "1", example.com/dongle: "2", ephemeral-storage: "107374182400"}}`, ""},
		{class, `{kubelet: {kube_reserved: {memory: 500m}}}`, `"500Mi"?`},
		{class, `{kubelet: {system_reserved: {cpu: "100"}}}`, `"100m"?`},
		{class, `{kubelet: {eviction_hard: {nodefs.available: "10"}}}`, `"10%"?`},
		{class, `{kubelet: {kube_reserved: {cpu: "2", memory: "0", pid: "1000"}, eviction_hard: {memory.available: 5%, nodefs.inodesFree: "1000"}}}`, ""},
		{overlay, `{capacity: {hugepages-2Mi: "100"}}`, "100 bytes"},
		{overlay, `{requirements: [{key: kubernetes.io/arch, operator: In, values: [arm]}]}`, `"arm64"?`},
		{buffer, `{limits: {memory: "8"}}`, `"8Gi"?`},
		{buffer, `{scalable_ref: {kind: deployment, name: web}}`, `"Deployment"?`},
		{&controllerResource{}, `{resources: {requests: {memory: "800"}}}`, `"800Mi"?`},

		{pool, `{annotations: {joiner.dev/disruption-window: x}}`, `"joiner.dev/disruption-windows"?`},
		{pool, `{annotations: {joiner.io/terminate-first: "true"}}`, `"joiner.dev/terminate-first"?`},
		{pool, `{annotations: {joiner.dev/time-zone: UTC}}`, `"joiner.dev/disruption-time-zone"?`},
		{pool, `{annotations: {joiner.dev/labels-in-place: "yes"}}`, "Choose from true, false."},
		{pool, `{annotations: {joiner.dev/deletion-protection: "true"}}`, "attribute deletion_protection"},
		{pool, `{template: {annotations: {joiner.dev/terminate-first: "true"}}}`, "top-level annotations of joiner_node_pool"},
		{pool, `{template: {annotations: {karpenter.sh/do-not-disrupts: "true"}}}`, `"karpenter.sh/do-not-disrupt"?`},
		{pool, `{annotations: {joiner.dev/terminate-first: "true", example.com/owner: web}, template: {annotations: {karpenter.sh/do-not-disrupt: "true"}}}`, ""},
		{class, `{labels: {joiner.dev/team: web}}`, "no such key"},
		{class, `{annotations: {joiner.dev/ignore-security-groups: "*"}}`, ""},
	} {
		var named resource.MetadataResponse
		c.resource.Metadata(t.Context(), resource.MetadataRequest{ProviderTypeName: "joiner"}, &named)
		var got string
		for _, mistake := range mistakes.In(named.TypeName, configOf(t, c.resource, c.config).Raw) {
			got += mistake.Detail + "\n"
		}
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.config, got, c.want)
		}
	}
}

func TestAMistakeFailsOnlyAPlanThatChangesTheObject(t *testing.T) {
	prior := configOf(t, nodePoolKind.resource(), `{limits: {cpus: "1000"}}`).Raw
	for planned, fails := range map[string]bool{
		`{limits: {cpus: "1k"}, timeouts: {read: 1m}}`: false,
		`{limits: {cpus: "1000"}, weight: 1}`:          true,
	} {
		var diags diag.Diagnostics
		nodePoolKind.reportMistakes(prior, configOf(t, nodePoolKind.resource(), planned).Raw, &diags)
		if len(diags) != 1 || diags.HasError() != fails {
			t.Errorf("%s: got %v, want one finding with error = %t", planned, diags, fails)
		}
	}
}
