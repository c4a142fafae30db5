package instancetype

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/price"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// classOf lays YAML fields over an AL2023 class.
func classOf(fields string) *awsv1.EC2NodeClass {
	class := &awsv1.EC2NodeClass{ObjectMeta: metav1.ObjectMeta{Name: "default", UID: "class-uid", Generation: 1}}
	if err := yaml.UnmarshalStrict([]byte(fields), &class.Spec); err != nil {
		panic(err)
	}
	if class.Spec.AMISelectorTerms == nil {
		class.Spec.AMISelectorTerms = []awsv1.AMISelectorTerm{{Alias: "al2023@latest"}}
	}
	return class
}

func byName(types []*model.InstanceType) map[string]*model.InstanceType {
	named := map[string]*model.InstanceType{}
	for _, t := range types {
		named[t.Name] = t
	}
	return named
}

func spelled(list corev1.ResourceList) map[string]string {
	words := map[string]string{}
	for name, quantity := range list {
		words[string(name)] = quantity.String()
	}
	return words
}

func TestClassSettingsSizeTheNode(t *testing.T) {
	const efaLayout = "networkInterfaces: [{interfaceType: interface}, {deviceIndex: 1, interfaceType: efa-only}]"
	disks := func(list string) string { return "blockDeviceMappings: [" + list + "]" }
	for name, c := range map[string]struct {
		fields, instanceType string
		reservedENIs         int
		// want is the allocatable amount of some resources, and nil for a type that is left out.
		want map[string]string
	}{
		"defaults":                        {"", "m5.large", 0, map[string]string{"cpu": "1930m", "memory": "6903Mi", "pods": "29", "ephemeral-storage": "17Gi"}},
		"maxPods keeps AL2023's reserve":  {"kubelet: {maxPods: 110}", "m5.large", 0, map[string]string{"memory": "6903Mi", "pods": "110"}},
		"maxPods sets Bottlerocket's":     {"{amiFamily: Bottlerocket, kubelet: {maxPods: 110}}", "m5.large", 0, map[string]string{"memory": "6012Mi", "pods": "110"}},
		"podsPerCore":                     {"kubelet: {podsPerCore: 4}", "m5.large", 0, map[string]string{"pods": "8"}},
		"no podsPerCore on Bottlerocket":  {"{amiFamily: Bottlerocket, kubelet: {podsPerCore: 4}}", "m5.large", 0, map[string]string{"pods": "29"}},
		"reserved interfaces":             {"", "m5.large", 1, map[string]string{"pods": "20", "memory": "6903Mi"}},
		"no usable interface":             {"", "m5.large", 3, map[string]string{"pods": "0"}},
		"reservations":                    {"kubelet: {kubeReserved: {cpu: 500m}, systemReserved: {cpu: 100m, memory: 903Mi}}", "m5.large", 0, map[string]string{"cpu": "1400m", "memory": "6000Mi"}},
		"reservation above capacity":      {"kubelet: {systemReserved: {memory: 64Gi}}", "m5.large", 0, nil},
		"no CPU left":                     {"kubelet: {kubeReserved: {cpu: '2'}}", "m5.large", 0, nil},
		"no storage left":                 {"kubelet: {kubeReserved: {ephemeral-storage: 19Gi}}", "m5.large", 0, nil},
		"too small for Windows":           {"amiFamily: Windows2022", "t3a.nano", 0, nil},
		"hard eviction":                   {"kubelet: {evictionHard: {memory.available: 1003Mi, nodefs.available: 25%}}", "m5.large", 0, map[string]string{"memory": "6000Mi", "ephemeral-storage": "14Gi"}},
		"eviction turned off":             {"kubelet: {evictionHard: {memory.available: 100%}, evictionSoft: {memory.available: 1Gi}}", "m5.large", 0, map[string]string{"memory": "7003Mi"}},
		"Windows":                         {"amiFamily: Windows2022", "m5.large", 0, map[string]string{"pods": "110", "ephemeral-storage": "44Gi", "vpc.amazonaws.com/PrivateIPv4Address": "9"}},
		"no Windows on Graviton":          {"amiFamily: Windows2022", "m6g.large", 0, nil},
		"RAID0":                           {"instanceStorePolicy: RAID0", "m5d.large", 0, map[string]string{"ephemeral-storage": "66426258176"}},
		"RAID0 without disks":             {"instanceStorePolicy: RAID0", "m5.large", 0, map[string]string{"ephemeral-storage": "17Gi"}},
		"the family's device":             {disks("{deviceName: /dev/xvdb, ebs: {volumeSize: 50Gi}}, {deviceName: /dev/xvda, ebs: {volumeSize: 100Gi}}"), "m5.large", 0, map[string]string{"ephemeral-storage": "89Gi"}},
		"rootVolume wins":                 {disks("{deviceName: /dev/xvdb, rootVolume: true, ebs: {volumeSize: 50Gi}}, {deviceName: /dev/xvda, ebs: {volumeSize: 100Gi}}"), "m5.large", 0, map[string]string{"ephemeral-storage": "44Gi"}},
		"a snapshot's size is not known":  {disks("{deviceName: /dev/xvda, ebs: {snapshotID: snap-1}}"), "m5.large", 0, map[string]string{"ephemeral-storage": "17Gi"}},
		"Custom takes the last disk":      {"amiFamily: Custom\n" + disks("{deviceName: a, ebs: {volumeSize: 100Gi}}, {deviceName: b, ebs: {volumeSize: 50Gi}}"), "m5.large", 0, map[string]string{"ephemeral-storage": "44Gi"}},
		"EFA-only takes an interface":     {efaLayout, "c5n.18xlarge", 0, map[string]string{"pods": "688", "vpc.amazonaws.com/efa": "1"}},
		"EFA layout on a type without it": {efaLayout, "m5.large", 0, nil},
		"tracking needs Nitro":            {"connectionTracking: {udpTimeout: 30}", "m4.large", 0, nil},
		"tracking leaves out bare metal":  {"connectionTracking: {udpTimeout: 30}", "m5.metal", 0, nil},
		"nested virtualization":           {"cpuOptions: {nestedVirtualization: enabled}", "m5.large", 0, nil},
	} {
		t.Run(name, func(t *testing.T) {
			one := *Builtin()
			found, _ := one.Lookup(c.instanceType)
			one.Types = []Type{*found}
			types := must(Offline(classOf(c.fields), OfflineOptions{Market: Market{Catalog: &one}, ReservedENIs: c.reservedENIs}))
			if (len(types) == 1) != (c.want != nil) {
				t.Fatalf("got %d types", len(types))
			}
			for name, want := range c.want {
				if got := spelled(types[0].Allocatable)[name]; got != want {
					t.Errorf("%s is %s, want %s", name, got, want)
				}
			}
		})
	}
}

func TestBadQuantitiesAreNamed(t *testing.T) {
	for fields, want := range map[string]string{
		"kubelet: {kubeReserved: {memory: 1GB}}":            "kubelet.kubeReserved.memory",
		"kubelet: {evictionHard: {memory.available: 120%}}": "kubelet.evictionHard[memory.available]",
	} {
		if _, err := Offline(classOf(fields), OfflineOptions{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", fields, err)
		}
	}
}

func TestVolumeSlotsLeaveRoomForInterfacesAndOwnDisks(t *testing.T) {
	al2023, bottlerocket := byName(must(Offline(nil, OfflineOptions{}))), byName(must(Offline(classOf("amiFamily: Bottlerocket"), OfflineOptions{})))
	for name, want := range map[string]int{"m5.large": 24, "m5d.large": 23, "m5.24xlarge": 25, "m7i.large": 31, "m4.large": 38, "i7i.metal-24xl": 38, "dl1.24xlarge": 25} {
		if got, second := al2023[name].VolumeLimits[model.EBSDriver], bottlerocket[name].VolumeLimits[model.EBSDriver]; got != want || second != want-1 {
			t.Errorf("%s has %d slots, and %d with a second disk; want %d and one fewer", name, got, second, want)
		}
	}
}

func TestOfflineKeepsToALiveClassInAnotherRegion(t *testing.T) {
	class := classOf("")
	class.Status.Subnets = []awsv1.Subnet{{Zone: "eu-west-1b", ZoneID: "euw1-az2"}}
	class.Status.AMIs = []awsv1.AMI{{ID: "ami-1", Requirements: []corev1.NodeSelectorRequirement{{Key: corev1.LabelArchStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"amd64"}}}}}
	types := byName(must(Offline(class, OfflineOptions{Market: Market{Prices: must(price.Parse(`{"date": "2026-01-01", "spot": {"m5.large": {"eu-west-1b": 0.03}}}`, ""))}})))
	labels := map[string]string{v1.LabelZoneID: "euw1-az2"}
	want := []model.Offering{
		{Zone: "eu-west-1b", CapacityType: "on-demand", Labels: labels, List: 0.096, Estimated: true, Available: true},
		{Zone: "eu-west-1b", CapacityType: "spot", Labels: labels, List: 0.03, Available: true},
	}
	if diff := cmp.Diff(want, types["m5.large"].Offerings, cmpopts.IgnoreFields(model.Offering{}, "Marginal", "Extras")); diff != "" || types["m6g.large"] != nil || types["m5.large"].Labels[corev1.LabelTopologyRegion] != "eu-west-1" {
		t.Errorf("m6g.large is %v, m5.large has %v\n%s", types["m6g.large"], types["m5.large"].Labels, diff)
	}
}

func TestObservedNodesReplaceTheEstimate(t *testing.T) {
	class, now := classOf(""), time.Now()
	class.Status.AMIs = []awsv1.AMI{{ID: "ami-1"}}
	m5, _ := Builtin().Lookup("m5.large")
	see := func(image, settings, capacity, allocatable string) bool {
		claim := &v1.NodeClaim{Status: v1.NodeClaimStatus{ImageID: image}}
		claim.Labels, claim.Annotations = nodeLabels(m5, "us-east-1", ""), map[string]string{AnnotationNodeSettings: settings}
		node := &corev1.Node{Status: corev1.NodeStatus{
			Capacity:    corev1.ResourceList{"memory": resource.MustParse(capacity)},
			Allocatable: corev1.ResourceList{"memory": resource.MustParse(allocatable), "ephemeral-storage": resource.MustParse("7Gi")},
		}}
		value, changed := Observe(class, []JoinedNode{{claim, node}}, now)
		class.Annotations = map[string]string{AnnotationObservedNodes: value}
		return changed
	}
	expect := func(step, memory, storage string) {
		t.Helper()
		got := spelled(byName(must(Offline(class, OfflineOptions{})))["m5.large"].Allocatable)
		if got["memory"] != memory || got["ephemeral-storage"] != storage || got["cpu"] != "1930m" {
			t.Errorf("%s: allocatable is %v, want %s and %s", step, got, memory, storage)
		}
	}
	if see("ami-old", NodeSettings(class), "1Gi", "1Gi") {
		t.Error("a node of an older image was learned from")
	}
	see("ami-1", "", "7777Mi", "1Gi")
	expect("another controller's node shows only its memory", "7103Mi", "17Gi")
	see("ami-1", NodeSettings(class), "7777Mi", "6500Mi")
	expect("our own node", "6500Mi", "7Gi")
	if see("ami-1", NodeSettings(class), "7800Mi", "6600Mi") || see("ami-1", "", "7777Mi", "1Gi") {
		t.Error("a larger node, or a less telling one, was learned from")
	}
	see("ami-1", NodeSettings(class), "7777Mi", "6400Mi")
	expect("a smaller node", "6400Mi", "7Gi")
	class.Spec.UserData = new("echo changed")
	expect("after an edit", "7103Mi", "17Gi")
	class.Status.AMIs[0].ID = "ami-2"
	expect("after a new image", "6903Mi", "17Gi")
	if left := readObservations(class, now.Add(observationLife+time.Hour)); len(left) > 0 {
		t.Errorf("old observations remain: %v", left)
	}
	class.Annotations[AnnotationObservedNodes] = "null"
	if !see("ami-2", NodeSettings(class), "7777Mi", "6400Mi") {
		t.Error("a damaged annotation was not replaced")
	}
}

// BenchmarkInstanceTypes measures one class, apart from the labels that all classes share.
func BenchmarkInstanceTypes(b *testing.B) {
	table := Builtin()
	m := Resolver{Catalog: table, Cache: &Cache{}, Prices: &price.Sources{Builtin: table.Prices()}, Class: classOf(""), Zones: table.Zones}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	must(m.Estimates())
	before := heap()
	var types []*model.InstanceType
	for b.Loop() {
		types = must(m.Estimates())
	}
	b.ReportMetric(heap()-before, "MiB-kept")
	runtime.KeepAlive([]any{types, m})
}
