package virtual

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// pods gives a Deployment with that pod spec.
func pods(name string, replicas int, spec string) string {
	return fmt.Sprintf("Deployment %s {replicas: %d, template: {spec: {%s}}}", name, replicas, spec)
}

func asks(requests string) string { return "containers: [{resources: {requests: {" + requests + "}}}]" }
func at(node string) string       { return "nodeSelector: {kubernetes.io/hostname: " + node + "}" }

func selecting(app, topology string) string {
	topology = map[string]string{"zone": corev1.LabelTopologyZone, "node": corev1.LabelHostname, "rack": "rack"}[topology]
	return fmt.Sprintf("topologyKey: %s, labelSelector: {matchLabels: {app: %s}}", topology, app)
}

func requires(kind, term string) string {
	return "affinity: {" + kind + ": {requiredDuringSchedulingIgnoredDuringExecution: [{" + term + "}]}}"
}

func prefers(kind, term string) string {
	return "affinity: {" + kind + ": {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, " + term + "}]}}"
}

func spreads(topology, more string) string {
	return "topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, " + selecting("web", topology) + ", " + more + "}]"
}

type placement struct {
	nodes, objects []string
	want           string
}

func list(items ...string) []string { return items }

func testPlacements(t *testing.T, mostAllocated bool, tests map[string]placement) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			k := newKubernetes(t, test.nodes...)
			k.MostAllocated = mostAllocated
			k.must(k.Apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "other", Labels: map[string]string{"team": "x"}}}))
			k.must(k.Apply(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "polite"}, Value: 9, PreemptionPolicy: new(corev1.PreemptNever)}))
			k.apply(test.objects...)
			k.wait(5 * time.Minute)
			k.wantPlaces(test.want)
		})
	}
}

func TestFilters(t *testing.T) {
	one, zones := list("a c.4"), list("a c.16 zone=1", "b c.2 zone=2")
	port := func(more string) string {
		return "containers: [{ports: [{containerPort: 80, hostPort: 80, " + more + "}]}]"
	}
	const closed = "b c.2 zone=2 closed:NoSchedule"
	testPlacements(t, false, map[string]placement{
		"CPU":                  {one, list(pods("web", 5, "")), "a: web*4; pending: web"},
		"memory":               {one, list(pods("web", 3, asks("memory: 3Gi"))), "a: web*2; pending: web"},
		"pod slots":            {one, list(pods("web", 111, asks(""))), "a: web*110; pending: web"},
		"an extended resource": {one, list(pods("web", 1, asks("nvidia.com/gpu: 1"))), "pending: web"},
		"limits as requests":   {one, list(pods("web", 2, "containers: [{resources: {limits: {cpu: 3}}}]")), "a: web; pending: web"},
		"an init container":    {one, list(pods("web", 3, "initContainers: [{resources: {requests: {cpu: 2}}}]")), "a: web*2; pending: web"},
		"a sidecar":            {one, list(pods("web", 2, "initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 2}}}]")), "a: web; pending: web"},

		"a host port":                 {one, list(pods("web", 2, port(""))), "a: web; pending: web"},
		"the host's network":          {one, list(pods("web", 2, "hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]")), "a: web; pending: web"},
		"a port of another protocol":  {one, list(pods("dns", 1, port("protocol: UDP")), pods("web", 1, port(""))), "a: dns web"},
		"a port on another address":   {one, list(pods("db", 1, port("hostIP: 10.0.0.1")), pods("web", 1, port("hostIP: 10.0.0.2")), pods("any", 1, port(""))), "a: db web; pending: any"},
		"a port of an init container": {one, list(pods("web", 2, "initContainers: [{ports: [{containerPort: 80, hostPort: 80}]}]")), "a: web*2"},
		"a port of a sidecar":         {one, list(pods("web", 2, "initContainers: [{restartPolicy: Always, ports: [{containerPort: 80, hostPort: 80}]}]")), "a: web; pending: web"},

		"a node selector": {zones, list(pods("web", 3, at("b"))), "b: web*2; pending: web"},
		"node affinity, with terms as alternatives": {list("a c.2 size=1", "b c.2 size=5", "c c.2"), list(pods("web", 5,
			`affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: size, operator: Gt, values: ["3"]}]}, {matchExpressions: [{key: size, operator: DoesNotExist}]}]}}}`)),
			"b: web*2; c: web*2; pending: web"},
		"taints":       {list("a c.2 x:NoSchedule", "b c.2 x:NoExecute", "c c.2 x:PreferNoSchedule"), list(pods("web", 3, "")), "c: web*2; pending: web"},
		"a toleration": {list("a c.2 x:NoSchedule", "b c.2 x:NoExecute"), list(pods("web", 3, "tolerations: [{key: x, operator: Exists, effect: NoExecute}]")), "b: web*2; pending: web"},

		"anti-affinity":                       {zones, list(pods("web", 3, requires("podAntiAffinity", selecting("web", "node")))), "a: web; b: web; pending: web"},
		"anti-affinity of a bound pod":        {zones, list(pods("db", 1, at("a")+", "+requires("podAntiAffinity", selecting("web", "zone"))), pods("web", 3, "")), "a: db; b: web*2; pending: web"},
		"anti-affinity without the label":     {one, list(pods("web", 2, requires("podAntiAffinity", selecting("web", "rack")))), "a: web*2"},
		"a term keeps to its namespace":       {one, list(pods("other/db", 1, ""), pods("web", 1, requires("podAntiAffinity", selecting("db", "node")))), "a: db web"},
		"a term names namespaces":             {one, list(pods("other/db", 1, ""), pods("web", 1, requires("podAntiAffinity", selecting("db", "node")+", namespaces: [other]"))), "a: db; pending: web"},
		"a term selects namespaces":           {one, list(pods("other/db", 1, ""), pods("web", 1, requires("podAntiAffinity", selecting("db", "node")+", namespaceSelector: {matchLabels: {team: x}}"))), "a: db; pending: web"},
		"affinity, to a pod that comes later": {zones, list(pods("web", 2, requires("podAffinity", selecting("db", "zone"))), pods("db", 1, at("b"))), "b: db web; pending: web"},
		"affinity to its own kind":            {list("a c.4", "b c.2"), list(pods("web", 5, requires("podAffinity", selecting("web", "node")))), "a: web*4; pending: web"},
		"affinity without the label":          {one, list(pods("web", 1, requires("podAffinity", selecting("web", "rack")))), "pending: web"},

		"a spread":                         {zones, list(pods("web", 6, spreads("zone", ""))), "a: web*3; b: web*2; pending: web"},
		"a spread with too few domains":    {zones, list(pods("web", 3, spreads("zone", "minDomains: 3"))), "a: web; b: web; pending: web"},
		"a spread needs the label":         {list("a c.2 rack=1", "b c.16"), list(pods("web", 3, spreads("rack", ""))), "a: web*2; pending: web"},
		"a spread counts a tainted node":   {list(zones[0], closed), list(pods("web", 2, spreads("zone", ""))), "a: web; pending: web"},
		"a spread that honors taints":      {list(zones[0], closed), list(pods("web", 2, spreads("zone", "nodeTaintsPolicy: Honor"))), "a: web*2"},
		"a spread honors node affinity":    {zones, list(pods("web", 2, at("a")+", "+spreads("zone", ""))), "a: web*2"},
		"a spread that ignores affinity":   {zones, list(pods("web", 2, at("a")+", "+spreads("zone", "nodeAffinityPolicy: Ignore"))), "a: web; pending: web"},
		"anti-affinity holds a surge back": {one, list(pods("web", 1, ""), pods("web", 1, requires("podAntiAffinity", selecting("web", "node")))), "a: web; pending: web"},
		"matchLabelKeys lets a surge run":  {one, list(pods("web", 1, ""), pods("web", 1, requires("podAntiAffinity", selecting("web", "node")+", matchLabelKeys: [pod-template-hash]"))), "a: web"},
	})
}

func TestScores(t *testing.T) {
	two, busy := list("a m.8", "b m.8"), pods("db", 4, at("a"))
	job := func(replicas int) string { return fmt.Sprintf("Job web {parallelism: %d}", replicas) }
	t.Run("LeastAllocated", func(t *testing.T) {
		testPlacements(t, false, map[string]placement{
			"the emptier node":            {two, list(busy, job(3)), "a: db*4; b: web*3"},
			"the larger node":             {list("a m.2", "b m.16"), list(job(4)), "b: web*4"},
			"pods that request nothing":   {two, list(pods("db", 20, at("a")+", "+asks("")), job(1)), "a: db*20; b: web"},
			"a soft taint outweighs room": {list("a m.8", "b m.8 x:PreferNoSchedule"), list(busy, job(5)), "a: db*4 web*4; b: web"},
			"preferred node affinity": {two, list(busy, pods("web", 1, prefers("nodeAffinity", "preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [a]}]}"))),
				"a: db*4 web"},
			"preferred affinity":            {two, list(busy, pods("web", 1, prefers("podAffinity", "podAffinityTerm: {"+selecting("db", "node")+"}"))), "a: db*4 web"},
			"the preference of a bound pod": {two, list(pods("db", 4, at("a")+", "+prefers("podAffinity", "podAffinityTerm: {"+selecting("web", "node")+"}")), job(1)), "a: db*4 web"},
			// Both nodes would have the same mean share left, and only b equal shares of CPU and memory.
			"balance": {two, list(pods("db", 1, at("a")+", "+asks("cpu: 4")), pods("cache", 1, at("b")+", "+asks("memory: 16Gi")), pods("web", 1, asks("cpu: 4"))), "a: db; b: cache web"},
		})
	})
	t.Run("MostAllocated", func(t *testing.T) {
		testPlacements(t, true, map[string]placement{
			"the fuller node, until it is full": {two, list(busy, job(5)), "a: db*4 web*4; b: web"},
			"the smaller node":                  {list("a m.2", "b m.16"), list(job(2)), "a: web*2"},
			"replicas spread by default":        {two, list(pods("db", 1, at("a")), pods("web", 2, "")), "a: db web; b: web"},
			"preferred anti-affinity":           {two, list(busy, pods("web", 1, prefers("podAntiAffinity", "podAffinityTerm: {"+selecting("db", "node")+"}"))), "a: db*4; b: web"},
			"a soft spread gives way": {list("a m.8 zone=1", "b m.2 zone=2"), list(busy, pods("web", 6,
				"topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, "+selecting("web", "zone")+"}]")), "a: db*4 web*4; b: web*2"},
		})
	})
}

func TestPreemption(t *testing.T) {
	one, two, low := list("a c.2"), list("a c.2", "b c.2"), pods("low", 2, "priority: 1")
	testPlacements(t, false, map[string]placement{
		"only as many as needed":  {one, list(low, pods("top", 1, "priority: 9")), "a: low top; pending: low"},
		"not of equal priority":   {one, list(low, pods("top", 1, "priority: 1")), "a: low*2; pending: top"},
		"not with Never":          {one, list(low, pods("top", 1, "priorityClassName: polite")), "a: low*2; pending: top"},
		"not if it would not fit": {one, list(low, pods("top", 1, "priority: 9, "+asks("cpu: 3"))), "a: low*2; pending: top"},
		"not on the wrong node":   {one, list(low, pods("top", 1, "priority: 9, "+at("b"))), "a: low*2; pending: top"},
		"the least important pod": {one, list(pods("low", 1, "priority: 1"), pods("mid", 1, "priority: 5"), pods("top", 1, "priority: 9")), "a: mid top; pending: low"},
		"the node with the least important": {two, list(pods("mid", 2, "priority: 5, "+at("a")), pods("low", 2, "priority: 1, "+at("b")), pods("top", 1, "priority: 9")),
			"a: mid*2; b: low top; pending: low"},
		"the node with the fewest": {two, list(pods("low", 2, at("a")), pods("big", 1, at("b")+", "+asks("cpu: 2")), pods("top", 1, "priority: 9, "+asks("cpu: 2"))),
			"a: low*2; b: top; pending: big"},
		"the node where no PDB is broken": {two, list(pods("low", 2, "priority: 1, "+at("a")), pods("mid", 2, "priority: 5, "+at("b")), "PDB low {maxUnavailable: 0, selector: {matchLabels: {app: low}}}", pods("top", 1, "priority: 9")),
			"a: low*2; b: mid top; pending: mid"},
		"past a PDB if it must": {one, list(low, "PDB low {maxUnavailable: 0, selector: {matchLabels: {app: low}}}", pods("top", 1, "priority: 9")), "a: low top; pending: low"},
	})
}

func TestRoomIsKeptForAPodThatHasPreempted(t *testing.T) {
	k := newKubernetes(t, "a c.2")
	k.apply(pods("quick", 1, ""), "Deployment slow {template: {"+behaves("1", "shutdown-seconds: 20")+"}}", pods("top", 1, "priority: 9, "+asks("cpu: 2")))
	k.wantPlaces("pending: quick slow top")
	k.wait(20 * time.Second)
	k.wantPlaces("a: top; pending: quick slow")
	k.want("evictions", k.totals.Evictions, 2)
}

func TestTheMostImportantWaitingPodGoesFirst(t *testing.T) {
	k := newKubernetes(t)
	k.apply(pods("low", 2, ""), pods("top", 2, "priority: 9"))
	k.add("a c.2")
	k.wait(time.Second)
	k.wantPlaces("a: top*2; pending: low*2")
	k.want("evictions", k.totals.Evictions, 0)
}
