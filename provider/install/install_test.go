package install

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/internal/deployment"
	"joiner.dev/joiner/provider/infra"
)

func parsed[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func objectOf(t *testing.T, kind schema.GroupVersionKind, text string) *Object {
	t.Helper()
	object := &Object{}
	converted, err := yaml.YAMLToJSON([]byte("kind: " + kind.Kind + "\n" + text))
	if err == nil {
		err = object.UnmarshalJSON(converted)
	}
	if err != nil {
		t.Fatal(err)
	}
	object.SetGroupVersionKind(kind)
	return object
}

func TestDifferencesCoverOnlyWhatWeSet(t *testing.T) {
	wanted := objectOf(t, deploymentKind, `spec: {replicas: 2, args: [run], containers: [{name: c, resources: {limits: {memory: 1.5Gi}}, env: [{name: A, value: a}]}]}`)
	for live, want := range map[string][]string{
		`spec: {replicas: 2, paused: false, args: [run], containers: [{name: sidecar}, {name: c, resources: {limits: {memory: 1.5Gi}}, env: [{name: B}, {name: A, value: a}]}]}`: nil,
		`spec: {replicas: 0, args: [run, more], containers: [{name: c, env: [{name: A, value: secret}]}]}`: {
			"Deployment : spec.args has 2 items, not 1",
			"Deployment : spec.containers[c].env[A].value was changed",
			"Deployment : spec.containers[c].resources is missing",
			"Deployment : spec.replicas is 0, not 2",
		},
	} {
		if diff := cmp.Diff(want, Differences(wanted, objectOf(t, deploymentKind, live))); diff != "" {
			t.Errorf("%s:\n%s", live, diff)
		}
	}
}

func TestTheControllerGetsNoSecretsAndMakesNoNodes(t *testing.T) {
	for _, rule := range clusterRules() {
		for _, name := range rule.Resources {
			if slices.Contains([]string{"*", "secrets", "configmaps", "customresourcedefinitions"}, name) || slices.Contains(rule.Verbs, "*") ||
				(name == "nodes" || name == "pods") && slices.Contains(rule.Verbs, "create") {
				t.Errorf("the controller may %v %s", rule.Verbs, name)
			}
		}
	}
}

func TestThePod(t *testing.T) {
	preference := parsed[*corev1.Affinity](t, `nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}`)
	controller := Controller{Replicas: 2, Affinity: preference, Env: map[string]string{"TEXT": "$(CLUSTER_NAME) $$ $5", "METRICS_PORT": "9090"}}
	controller.Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("1.5")}
	controller.Resources.Limits = corev1.ResourceList{"memory": resource.MustParse("1Gi")}
	pod := controller.pod()

	for _, want := range []corev1.EnvVar{{Name: "TEXT", Value: "$$(CLUSTER_NAME) $$$$ $5"}, {Name: "CPU_REQUESTS", Value: "1500"}, {Name: "MEMORY_LIMIT", Value: "1073741824"}} {
		if !slices.Contains(pod.Containers[0].Env, want) {
			t.Errorf("%v lacks %v", pod.Containers[0].Env, want)
		}
	}
	if pod.Containers[0].Ports[0].ContainerPort != 9090 || controller.service().Spec.Ports[0].Port != 9090 {
		t.Error("the ports do not follow METRICS_PORT")
	}
	if pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil || pod.Affinity.PodAntiAffinity == nil {
		t.Error("a preference removed the rules that keep replicas apart and off Joiner's nodes")
	}
	controller.Replicas = 1
	if spec := controller.deployment().Spec; spec.Strategy.RollingUpdate.MaxUnavailable.IntValue() != 0 || spec.Template.Spec.Affinity.PodAntiAffinity != nil {
		t.Error("a lone replica must stay until its successor is ready, and let it start on the same node")
	}
}

func TestKarpenterIsRecognisedUnderAnyName(t *testing.T) {
	for deployment, want := range map[string]bool{
		`{metadata: {labels: {app.kubernetes.io/name: karpenter}}, spec: {template: {spec: {containers: [{image: mirror/k:1}]}}}}`:                                                       true,
		`{spec: {template: {spec: {containers: [{image: mirror/k:1, env: [{name: KARPENTER_SERVICE}]}]}}}}`:                                                                              true,
		`{spec: {template: {spec: {containers: [{image: proxy}, {image: "mirror/karpenter/controller:1.1.1"}]}}}}`:                                                                       true,
		`{metadata: {name: karpenter-dashboard}, spec: {template: {spec: {containers: [{image: grafana}]}}}}`:                                                                            false,
		`{metadata: {labels: {app.kubernetes.io/name: joiner, app.kubernetes.io/instance: joiner}}, spec: {template: {spec: {containers: [{image: mirror/karpenter/controller:0.1}]}}}}`: false,
	} {
		if found, ok := recognise(parsed[*appsv1.Deployment](t, deployment)); (ok && !found.Joiner) != want {
			t.Errorf("%s: got %+v, %t", deployment, found, ok)
		}
	}
}

func TestARolloutReportsThePodsOwnReason(t *testing.T) {
	const crash = `{spec: {nodeName: a}, status: {containerStatuses: [{name: controller, restartCount: %d, state: {waiting: {reason: CrashLoopBackOff}},
		lastState: {terminated: {exitCode: 1, message: "Error: no credentials"}}}]}}`
	const pull = `{spec: {nodeName: a}, status: {containerStatuses: [{name: controller, state: {waiting: {reason: ImagePullBackOff, message: not found}}}]}}`
	const pending = `{status: {conditions: [{type: PodScheduled, message: 0/2 nodes are available}]}}`
	for _, c := range []struct {
		pods     string
		waited   time.Duration
		want     string
		hopeless bool
	}{
		{fmt.Sprintf(crash, 1), time.Hour, "Error: no credentials", false},
		{pending + "," + fmt.Sprintf(crash, 3), 0, "Error: no credentials", true},
		{pull, time.Second, "(ImagePullBackOff): not found", false},
		{pull, time.Hour, "(ImagePullBackOff): not found", true},
		{pending, time.Hour, "0/2 nodes are available", false},
	} {
		reason, hopeless := rollout{&appsv1.Deployment{}, parsed[[]corev1.Pod](t, "["+c.pods+"]")}.trouble(c.waited)
		if !strings.Contains(reason, c.want) || hopeless != c.hopeless {
			t.Errorf("%s after %s: got %q, %t", c.pods, c.waited, reason, hopeless)
		}
	}
}

func TestAVerdictOnAnEarlierSpecDoesNotCount(t *testing.T) {
	for conditions, want := range map[string][2]bool{
		`{type: Ready, status: "True", observedGeneration: 2}`:           {true, false},
		`{type: Ready, status: "True", observedGeneration: 1}`:           {false, false},
		`{type: SubnetsReady, status: "False", observedGeneration: 2}`:   {false, true},
		`{type: SubnetsReady, status: "False", observedGeneration: 1}`:   {false, false},
		`{type: SubnetsReady, status: "Unknown", observedGeneration: 2}`: {false, false},
		`{type: NodeClassReady, status: "False", observedGeneration: 2}`: {false, false},
	} {
		got := ReadinessOf(objectOf(t, NodeClass, "metadata: {generation: 2}\nstatus: {conditions: ["+conditions+"]}"))
		if [2]bool{got.Ready, got.Rejected} != want {
			t.Errorf("%s: got %+v", conditions, got)
		}
	}
}

func TestAScopeTakesOnlyItsOwnNodes(t *testing.T) {
	node := func(name, labels string) *Object {
		return objectOf(t, nodeKind, fmt.Sprintf("metadata: {name: %s, labels: {%s}}\nspec: {providerID: id-%[1]s}", name, labels))
	}
	all := Fleet{
		Pools: []*Object{Named(NodePool, "", "a"), Named(NodePool, "", "b"),
			objectOf(t, NodePool, "metadata: {name: general-purpose}\nspec: {template: {spec: {nodeClassRef: {kind: NodeClass, name: x}}}}")},
		Classes: []*Object{Named(NodeClass, "", "x")},
		Claims: []*Object{objectOf(t, NodeClaim,
			"metadata: {name: claim, labels: {karpenter.sh/nodepool: a}}\nspec: {nodeClassRef: {name: x}}\nstatus: {providerID: id-joining}"),
			objectOf(t, NodeClaim, "metadata: {name: theirs}\nspec: {nodeClassRef: {kind: NodeClass, name: x}}\nstatus: {providerID: id-auto-mode}")},
		Nodes: []*Object{
			node("joining", ""),
			node("other", poolLabel+": b, "+classLabel+": z"),
			node("auto-mode", poolLabel+": a"),
			node("system", ""),
		},
	}
	for scope, want := range map[infra.Scope]string{
		{NodePool: "a"}:  "joining claim a",
		{NodePool: "b"}:  "other b",
		{NodeClass: "x"}: "joining claim x",
		{}:               "joining other claim a b x",
	} {
		var names []string
		for _, object := range all.within(scope).objects() {
			names = append(names, object.GetName())
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%+v: got %q, want %q", scope, got, want)
		}
	}
}

func TestASlowDrainIsNotAStalledOne(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(minute int) time.Time { return start.Add(time.Duration(minute) * time.Minute) }
	blocked, leaving := &corev1.Pod{}, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{Time: at(30)}}}
	p := progress{patience: 5 * time.Minute}
	for _, step := range []struct {
		minute  int
		pods    []*corev1.Pod
		stalled bool
	}{
		{0, []*corev1.Pod{blocked, blocked, blocked}, false},
		{6, []*corev1.Pod{blocked, blocked}, false},
		{20, []*corev1.Pod{blocked, leaving}, false},
		{29, []*corev1.Pod{blocked}, false},
		{31, []*corev1.Pod{blocked, blocked}, false},
		{35, []*corev1.Pod{blocked}, true},
	} {
		p.observe(Fleet{Pods: step.pods}, at(step.minute))
		if got := p.stalled(at(step.minute)); got != step.stalled {
			t.Errorf("minute %d: stalled = %t", step.minute, got)
		}
	}
}

func TestFargateSelectors(t *testing.T) {
	for selector, want := range map[string]bool{
		`{Namespace: kube-system}`:                               true,
		`{Namespace: "kube-*", Labels: {"app.*name": "j?iner"}}`: true,
		`{Namespace: default}`:                                   false,
		`{Namespace: kube-system, Labels: {k8s-app: kube-dns}}`:  false,
	} {
		if got := deployment.FargateSelects(parsed[ekstypes.FargateProfileSelector](t, selector), "kube-system", deployment.SelectorLabels()); got != want {
			t.Errorf("%s: got %t", selector, got)
		}
	}
}
