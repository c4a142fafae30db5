package instancetype

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// sized returns one type as the class would boot it.
func sized(t *testing.T, class *awsv1.EC2NodeClass, name string, reservedENIs int) *model.InstanceType {
	t.Helper()
	one := *Builtin()
	found, _ := one.Lookup(name)
	one.Types = []Type{*found}
	types, err := Offline(class, OfflineOptions{Market: Market{Catalog: &one}, ReservedENIs: reservedENIs})
	if err != nil || len(types) != 1 {
		t.Fatalf("got %d types and %v", len(types), err)
	}
	return types[0]
}

func TestUserDataSizesTheNode(t *testing.T) {
	const al2, bottlerocket, custom = "amiFamily: AL2\n", "amiFamily: Bottlerocket\n", "amiFamily: Custom\n"
	const dropIns = "/etc/kubernetes/kubelet/config.json.d/"
	nodeConfig := func(kubelet string) string {
		return "{apiVersion: node.eks.aws/v1alpha1, kind: NodeConfig, spec: {kubelet: " + kubelet + "}}"
	}
	archive := "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=B\n\n"
	for _, part := range []string{"{config: {systemReserved: {memory: 1Gi, cpu: 1}}}", "{config: {systemReserved: {memory: 903Mi}}}"} {
		archive += "--B\nContent-Type: application/node.eks.aws\n\n" + nodeConfig(part) + "\n"
	}
	// An m5.large has 1930m, 6903Mi and 29 pods by default.
	for name, c := range map[string]struct{ fields, userData, want string }{
		"a NodeConfig":                  {"", nodeConfig("{config: {systemReserved: {memory: 903Mi}, kubeReserved: {cpu: 500m}}}"), "1500m 6000Mi 29"},
		"later parts win by key":        {"", archive, "930m 6000Mi 29"},
		"the class wins by key":         {"kubelet: {systemReserved: {cpu: 30m}}", archive, "1900m 6000Mi 29"},
		"flags win over the class":      {"kubelet: {maxPods: 20, systemReserved: {memory: 1Mi}}", nodeConfig("{flags: ['--system-reserved=memory=903Mi,cpu=30m', --max-pods=12]}"), "1900m 6000Mi 12"},
		"our maxPods wins":              {"", nodeConfig("{config: {maxPods: 200}}"), "1930m 6903Mi 29"},
		"eviction and podsPerCore":      {"", nodeConfig("{config: {podsPerCore: 5, evictionHard: {memory.available: 1003Mi}}}"), "1930m 6000Mi 10"},
		"a drop-in file":                {"", "#!/bin/bash\ncat > " + dropIns + "99-a.conf <<EOF\n{\"systemReserved\":{\"memory\":\"903Mi\"}}\nEOF\n", "1930m 6000Mi 29"},
		"a late drop-in wins":           {"kubelet: {maxPods: 20}", "cat <<-'END' | tee " + dropIns + "50.conf\r\n\tmaxPods: 12\r\n\tEND\r\nls", "1930m 6903Mi 12"},
		"an early drop-in gives way":    {"kubelet: {systemReserved: {cpu: 30m}}", "echo '{\"systemReserved\": {\"cpu\": 1, \"memory\": \"903Mi\"}}' > " + dropIns + "10.conf", "1900m 6000Mi 29"},
		"a file that is no drop-in":     {"", "cat > " + dropIns + "99.conf.bak <<EOF\nmaxPods: 12\nEOF", "1930m 6903Mi 29"},
		"reserved cores":                {"", nodeConfig("{config: {reservedSystemCPUs: '0'}}"), "1 6903Mi 29"},
		"an absurd range of cores":      {"", nodeConfig("{config: {reservedSystemCPUs: 0-99999999999}}"), "1930m 6903Mi 29"},
		"Bottlerocket":                  {bottlerocket, "[settings.kubernetes.system-reserved]\nmemory = '903Mi'", "1930m 6000Mi 29"},
		"Bottlerocket's dotted keys":    {bottlerocket, "[settings.kubernetes]\nkube-reserved.cpu = '1'\neviction-hard.'memory.available' = '1003Mi'\nmax-pods = 5", "1 6000Mi 29"},
		"the class's table replaces":    {bottlerocket + "kubelet: {systemReserved: {cpu: 30m}}", "[settings.kubernetes.system-reserved]\nmemory = '2Gi'", "1900m 6903Mi 29"},
		"Bottlerocket's huge pages":     {bottlerocket, "[settings.kernel.sysctl]\n\"vm.nr_hugepages\" = \"1024\"", "1930m 4855Mi 29"},
		"a script's huge pages":         {"", "#!/bin/sh\necho 2 > /sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages", "1930m 4855Mi 29"},
		"a script's flags":              {al2, "#!/bin/bash\n/etc/eks/bootstrap.sh c --kubelet-extra-args '--system-reserved memory=903Mi --kube-reserved-cgroup=/a'", "1930m 6000Mi 29"},
		"a script's jq":                 {al2, `echo "$(jq '.systemReserved={"memory":"903Mi"}' $F)" > $F`, "1930m 6000Mi 29"},
		"variables and comments":        {al2, "# --system-reserved=memory=1Gi\nX=--kube-reserved=memory=$MEM,cpu=500m", "1500m 6903Mi 29"},
		"Windows":                       {"amiFamily: Windows2022", `$args = "--system-reserved=cpu=930m,memory=12Mi"`, "1 6000Mi 110"},
		"Custom's own text is the fact": {custom + "kubelet: {maxPods: 50}", `bootstrap.sh c --use-max-pods false --kubelet-extra-args "--max-pods=12 --eviction-hard=memory.available<1003Mi"`, "1930m 6000Mi 12"},
		"Custom with a NodeConfig":      {custom, nodeConfig("{config: {maxPods: 12, systemReserved: {memory: 903Mi}}}"), "1930m 6000Mi 12"},
		"Custom with TOML":              {custom, "[settings.kubernetes]\nmax-pods = 12", "1930m 6903Mi 12"},
	} {
		class := classOf(c.fields)
		class.Spec.UserData = &c.userData
		got := sized(t, class, "m5.large", 0).Allocatable
		if got := fmt.Sprint(got.Cpu(), got.Memory(), got.Pods()); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestPodDensityFollowsTheNetwork(t *testing.T) {
	const many = "kubelet: {maxPods: 110}"
	for _, c := range []struct {
		network, fields, instanceType string
		reservedENIs, want            int
	}{
		{"", many, "t3.medium", 0, 110},
		{"secondary-ips", many, "t3.medium", 0, 17},
		{"secondary-ips", "kubelet: {maxPods: 9}", "t3.medium", 0, 9},
		{"secondary-ips", "", "m5.24xlarge", 0, 737},
		{"other", "kubelet: {maxPods: 300}", "t3.medium", 0, 300},
		{"other", "", "t3.medium", 0, 110},
		{"prefix-delegation", "", "m5.large", 0, 110},
		{"prefix-delegation", "", "m5.8xlarge", 0, 250},
		{"prefix-delegation", "", "m5.24xlarge", 0, 737},
		{"prefix-delegation", many, "t3.micro", 0, 34},
		{"prefix-delegation", many, "m4.large", 0, 20},
		{"prefix-delegation", "amiFamily: Bottlerocket", "t3.small", 0, 32},
		{"prefix-delegation", "amiFamily: Custom", "m5.large", 0, 29},
		{"custom-networking", "", "m5.large", 0, 20},
		{"custom-networking", "", "m5.large", 1, 20},
		{"pod-security-groups", "", "m5.large", 0, 20},
		{"pod-security-groups", "", "t3.medium", 0, 17},
		{"custom-networking, pod-security-groups", "", "m5.large", 0, 11},
		{"max-eni=1", "", "m5.large", 0, 11},
		{"ipv6", "", "t3.micro", 0, 110},
		{"ipv6", "", "m4.large", 0, 0},
		{"secondary-ips", "amiFamily: Windows2022", "m5.large", 0, 9},
		{"prefix-delegation", "amiFamily: Windows2022", "m5.large", 0, 110},
	} {
		class := classOf(c.fields)
		class.Annotations = map[string]string{awsv1.AnnotationPodNetwork: c.network}
		// Capacity is what the kubelet is told.
		if got := sized(t, class, c.instanceType, c.reservedENIs); got.Capacity.Pods().Value() != int64(c.want) || got.Allocatable.Pods().Value() != int64(c.want) {
			t.Errorf("%+v: got %s and %s", c, got.Capacity.Pods(), got.Allocatable.Pods())
		}
	}
}

func TestObservedHugePagesAreKnownToBeDeducted(t *testing.T) {
	class := classOf("")
	class.Status.AMIs = []awsv1.AMI{{ID: "ami-1"}}
	claim := &v1.NodeClaim{Status: v1.NodeClaimStatus{ImageID: "ami-1"}}
	claim.Labels, claim.Annotations = sized(t, class, "m5.large", 0).Labels, map[string]string{AnnotationNodeSettings: NodeSettings(class)}
	node := &corev1.Node{Status: corev1.NodeStatus{
		Capacity:    corev1.ResourceList{"memory": resource.MustParse("7777Mi"), "hugepages-2Mi": resource.MustParse("4Gi")},
		Allocatable: corev1.ResourceList{"memory": resource.MustParse("3000Mi")},
	}}
	value, _ := Observe(class, []JoinedNode{{claim, node}}, time.Now())
	class.Annotations = map[string]string{AnnotationObservedNodes: value}
	if got := sized(t, class, "m5.large", 0); got.HugePageBytes != 4<<30 || got.Allocatable.Memory().String() != "3000Mi" {
		t.Errorf("%d bytes of huge pages are left out of %s", got.HugePageBytes, got.Allocatable.Memory())
	}
}

func TestNodeadmsExpressionSizesTheReservation(t *testing.T) {
	memoryWith := func(expression string) int64 {
		class := classOf("amiFamily: AL2023")
		class.Spec.UserData = new("{apiVersion: node.eks.aws/v1alpha1, kind: NodeConfig, spec: {kubelet: {maxPodsExpression: '" + expression + "'}}}")
		return byName(must(Offline(class, OfflineOptions{})))["m5.large"].Allocatable.Memory().Value() / mebibyte
	}
	usual := memoryWith("")
	for expression, pods := range map[string]int64{"110": 110, "(default_enis - 1) * (ips_per_eni - 1) + 2": 20, "max_pods / 0": 29, "nonsense(": 29} {
		if got, want := memoryWith(expression), usual-11*(pods-29); got != want {
			t.Errorf("%s leaves %dMi, want %dMi", expression, got, want)
		}
	}
}
