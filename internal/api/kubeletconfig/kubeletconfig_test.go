package kubeletconfig

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/internal/api/awsv1"
)

func parse(t *testing.T, text string) *awsv1.KubeletConfiguration {
	t.Helper()
	kubelet := &awsv1.KubeletConfiguration{}
	if err := yaml.Unmarshal([]byte(text), kubelet); err != nil {
		t.Fatal(err)
	}
	return kubelet
}

func TestExpressions(t *testing.T) {
	m5 := Machine{InstanceType: "m5.large", VCPUs: 2, MemoryMiB: 8192, DefaultENIs: 3, IPsPerENI: 10, MaxPods: 29}
	for text, want := range map[string]string{
		"maxPods: (default_enis - 1) * (ips_per_eni - 1) + 2":                                                  "20 {map[] map[]}",
		`maxPods: "instance_type.startsWith('m5.') ? min(12, max_pods) : 50"`:                                  "12 {map[] map[]}",
		"maxPods: max(double(vcpus) * 2.9, 3)":                                                                 "5 {map[] map[]}",
		"kubeReserved: {cpu: vcpus * 31, memory: 11 * max_pods + 255, ephemeral-storage: vcpus + 1, pid: '7'}": "0 {map[cpu:70m ephemeral-storage:3Gi memory:576Mi] map[]}",
		"systemReserved: {memory: memory_mib / 64, pid: vcpus * 501}":                                          "0 {map[] map[memory:128Mi pid:1002]}",
		"maxPods: vcpus - 3":                  "kubelet.maxPods is -1 for m5.large",
		"maxPods: 1 / (vcpus - 2)":            "kubelet.maxPods fails for m5.large",
		"kubeReserved: {cpu: 0.0 / 0.0}":      "kubelet.kubeReserved.cpu is NaN",
		"maxPods: memory_mib * 1000 * 100000": "it must be from 0 to",
	} {
		expressions, errs := Compile(parse(t, text), field.NewPath("kubelet"))
		if len(errs) > 0 {
			t.Fatal(errs)
		}
		pods, podsErr := expressions.MaxPods(m5)
		reserved, reservedErr := expressions.Reserved(m5)
		if pods == nil {
			pods = new(0)
		}
		if got := fmt.Sprint(*pods, reserved, podsErr, reservedErr); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestFaultsNameTheirField(t *testing.T) {
	for _, c := range []struct{ family, kubelet, want string }{
		{"AL2023", "{registryPullQPS: 10, shutdownGracePeriod: 30s, featureGates: {A: true}, maxPods: 5}", ""},
		{"Custom", "registryPullQPS: 10", ""},
		{"AL2023", "{cpuManagerPolicy: static, topologyManagerScope: '', memorySwap: {swapBehavior: LimitedSwap}}", ""},
		{"AL2023", "cpuManagerPolicy: statik", `kubelet.cpuManagerPolicy: Unsupported value: "statik": supported values: "none", "static"`},
		{"AL2023", "memoryManagerPolicy: static", "kubelet.memoryManagerPolicy: Unsupported value"},
		{"AL2023", "memorySwap: {swapBehavior: UnlimitedSwap}", "kubelet.memorySwap.swapBehavior: Unsupported value"},
		{"AL2023", "enforceNodeAllocatable: [pods, system]", "kubelet.enforceNodeAllocatable: Unsupported value"},
		{"Bottlerocket", "registryPullQPS: 10", "kubelet.registryPullQPS: Forbidden: only AL2023"},
		{"AL2023", "{evictionHard: {containerfs.available: 5%}, evictionMaxPodGracePeriod: -1}", ""},
		{"Bottlerocket", "{evictionHard: {nodefs.available: 100%}, evictionMaxPodGracePeriod: 0, clusterDNS: ['fd00::a']}", ""},
		{"Bottlerocket", "evictionHard: {containerfs.available: 5%}", "kubelet.evictionHard[containerfs.available]: Forbidden: Bottlerocket does not boot"},
		{"Bottlerocket", "evictionMaxPodGracePeriod: -1", "a negative period"},
		{"Bottlerocket", "clusterDNS: [kube-dns]", "kubelet.clusterDNS[0]"},
		{"AL2023", "registryPullQps: 10", "kubelet.registryPullQps: Forbidden: unknown field"},
		{"AL2023", "MaxPods: 10", "kubelet.MaxPods: Forbidden: unknown field"},
		{"AL2023", "logging: {formt: json}", "kubelet.logging.formt: Forbidden: unknown field"},
		{"AL2023", "serializeImagePulls: 'no'", "kubelet.serializeImagePulls: Invalid value: the kubelet cannot read"},
		{"AL2023", "maxPods: true", "kubelet.maxPods: Invalid value: the kubelet cannot read"},
		{"AL2023", "registerWithTaints: []", "the pool's taints"},
		{"AL2023", "maxPods: cores * 4", "undeclared reference to 'cores'"},
		{"AL2023", "maxPods: vcpus > 4", "not a number"},
		{"AL2023", "maxPods: '[1, 2].map(x, x)[0]'", "kubelet.maxPods"},
		{"AL2023", "maxPods: " + strings.Repeat("1 + ", 300) + "1", "exceeds limit"},
		{"AL2", "kubeReserved: {memory: 1GB}", "write a quantity such as"},
	} {
		errs := Validate(&awsv1.EC2NodeClassSpec{AMIFamily: c.family, Kubelet: parse(t, c.kubelet)}, field.NewPath("kubelet"))
		if (len(errs) == 0) != (c.want == "") || !strings.Contains(fmt.Sprint(errs), c.want) {
			t.Errorf("%s: got %v, want %q", c.kubelet, errs, c.want)
		}
	}
}

func TestEveryStoredValueSurvivesDecoding(t *testing.T) {
	const stored = `{"clusterDNS":"one","logging":{"format":"json"},"maxPods":"vcpus * 8","podsPerCore":3}`
	if got, err := json.Marshal(parse(t, stored)); err != nil || string(got) != stored {
		t.Errorf("got %s and %v", got, err)
	}
}
