package e2e

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// scenarioKey is the label and the taint that keep a scenario's pods and nodes to each other.
const scenarioKey = "e2e.joiner.dev/scenario"

// scenario is one test's share of a cluster. Its name is also its namespace.
type scenario struct {
	*cluster
	t    *testing.T
	name string
}

var wordStart = regexp.MustCompile(`([a-z0-9])[/_]*([A-Z])|[^A-Za-z0-9]+`)

func (c *cluster) scenario(t *testing.T) *scenario {
	t.Helper()
	name := strings.ToLower(wordStart.ReplaceAllString(strings.TrimPrefix(t.Name(), "Test"), "$1-$2"))
	s := &scenario{cluster: c, t: t, name: strings.Trim(name[:min(len(name), 24)], "-") + "-" + rand.String(4)}
	s.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.name}})
	t.Cleanup(func() {
		if t.Failed() {
			out, _ := c.Command(t, "", "kubectl", "get", "nodepools,nodeclaims,nodes,pods", "-o", "wide", "-n", s.name, "-l", scenarioKey+"="+s.name).CombinedOutput()
			warnings, _ := c.Command(t, "", "kubectl", "get", "events", "-n", s.name, "--field-selector", "type=Warning,source=karpenter").CombinedOutput()
			var blocked strings.Builder
			for _, event := range s.events("DisruptionBlocked") {
				fmt.Fprintf(&blocked, "%s %s was blocked: %s\n", event.LastTimestamp.UTC().Format(time.TimeOnly), event.InvolvedObject.Name, event.Message)
			}
			t.Logf("the scenario ended with:\n%s\n%s\n%s%s", out, warnings, &blocked, strings.Join(c.logLines(s.name), ""))
		}
		// Nothing waits for this: it only spares later tests the load.
		_ = c.kube.Delete(context.Background(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.name}})
		_ = c.kube.DeleteAllOf(context.Background(), &v1.NodePool{}, s.own())
	})
	return s
}

func (s *scenario) own() client.MatchingLabels { return client.MatchingLabels{scenarioKey: s.name} }

func (s *scenario) create(objects ...client.Object) {
	s.t.Helper()
	for _, object := range objects {
		must(s.t, s.kube.Create(s.t.Context(), object))
	}
}

// patch sends a JSON merge patch.
func (s *scenario) patch(object client.Object, format string, args ...any) {
	s.t.Helper()
	must(s.t, s.kube.Patch(s.t.Context(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

// class creates a copy of the default class, for a test that edits it or makes its launches fail.
func (s *scenario) class(edits ...func(*awsv1.EC2NodeClass)) *awsv1.EC2NodeClass {
	s.t.Helper()
	var standard awsv1.EC2NodeClass
	must(s.t, s.kube.Get(s.t.Context(), client.ObjectKey{Name: "default"}, &standard))
	class := &awsv1.EC2NodeClass{ObjectMeta: metav1.ObjectMeta{Name: s.name + "-" + rand.String(3), Labels: s.own()}, Spec: standard.Spec}
	for _, edit := range edits {
		edit(class)
	}
	s.create(class)
	return class
}

// pool creates the pool "<scenario>-<name>" of on-demand amd64 nodes, which are never consolidated
// unless an edit says so, and waits until it is Ready.
func (s *scenario) pool(name string, edits ...func(*v1.NodePool)) *v1.NodePool {
	s.t.Helper()
	pool := &v1.NodePool{
		ObjectMeta: metav1.ObjectMeta{Name: s.name + "-" + name, Labels: s.own()},
		Spec: v1.NodePoolSpec{
			Disruption: v1.Disruption{ConsolidateAfter: v1.Never},
			Template: v1.NodeClaimTemplate{
				Metadata: v1.TemplateMetadata{Labels: s.own()},
				Spec: v1.NodeClaimTemplateSpec{
					NodeClassRef: v1.EC2NodeClassRef("default"),
					Taints:       []corev1.Taint{{Key: scenarioKey, Value: s.name, Effect: corev1.TaintEffectNoSchedule}},
				},
			},
		},
	}
	requiring(corev1.LabelArchStable, "amd64")(pool)
	requiring(v1.LabelCapacityType, v1.CapacityTypeOnDemand)(pool)
	requiring(v1.LabelInstanceFamily, "c5", "c6a", "m5", "m6a", "r5", "r6a")(pool)
	for _, edit := range edits {
		edit(pool)
	}
	s.create(pool)
	eventually(s.t, "pool "+pool.Name+" to be Ready", func() error {
		if err := s.kube.Get(s.t.Context(), client.ObjectKeyFromObject(pool), pool); err != nil || condition.IsTrue(pool, v1.ConditionReady) {
			return err
		}
		return fmt.Errorf("its conditions are %v", pool.Status.Conditions)
	})
	return pool
}

// requiring replaces a pool's requirement on a key.
func requiring(key string, values ...string) func(*v1.NodePool) {
	return func(pool *v1.NodePool) {
		spec := &pool.Spec.Template.Spec
		spec.Requirements = slices.DeleteFunc(spec.Requirements, func(r v1.Requirement) bool { return r.Key == key })
		spec.Requirements = append(spec.Requirements, v1.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values})
	}
}

func weighing(weight int32) func(*v1.NodePool) {
	return func(pool *v1.NodePool) { pool.Spec.Weight = &weight }
}

func limited(name corev1.ResourceName, amount string) func(*v1.NodePool) {
	return func(pool *v1.NodePool) { pool.Spec.Limits = corev1.ResourceList{name: resource.MustParse(amount)} }
}

func ofClass(class *awsv1.EC2NodeClass) func(*v1.NodePool) {
	return func(pool *v1.NodePool) { pool.Spec.Template.Spec.NodeClassRef = v1.EC2NodeClassRef(class.Name) }
}

// template returns a pod labelled app=name that runs only on the scenario's nodes.
func (s *scenario) template(name, cpu, memory string, edits ...func(*corev1.PodSpec)) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name, scenarioKey: s.name}},
		Spec: corev1.PodSpec{
			NodeSelector: s.own(),
			Tolerations:  []corev1.Toleration{{Key: scenarioKey, Value: s.name}},
			Containers: []corev1.Container{{Name: "main", Image: "pause", Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)},
			}}},
		},
	}
	for _, edit := range edits {
		edit(&template.Spec)
	}
	return template
}

func app(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

// deploy creates a Deployment of template's pods.
func (s *scenario) deploy(name string, replicas int32, cpu, memory string, edits ...func(*corev1.PodSpec)) *appsv1.Deployment {
	s.t.Helper()
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: app(name), Template: s.template(name, cpu, memory, edits...)},
	}
	s.create(deployment)
	return deployment
}

// barePod creates one of template's pods, with no owner.
func (s *scenario) barePod(name, cpu, memory string, edits ...func(*corev1.PodSpec)) *corev1.Pod {
	s.t.Helper()
	// Admission refuses pods until the controller manager has made their service account.
	eventually(s.t, "the namespace's service account", func() error {
		return s.kube.Get(s.t.Context(), client.ObjectKey{Namespace: s.name, Name: "default"}, &corev1.ServiceAccount{})
	})
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: name}, Spec: s.template(name, cpu, memory, edits...).Spec}
	s.create(pod)
	return pod
}

func (s *scenario) daemon(name string, edit func(*corev1.PodSpec)) {
	s.t.Helper()
	s.create(&appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: name},
		Spec:       appsv1.DaemonSetSpec{Selector: app(name), Template: s.template(name, "10m", "10Mi", edit)},
	})
}

// scale sets the replicas of a Deployment or a static pool.
func (s *scenario) scale(object client.Object, replicas int) {
	s.t.Helper()
	s.patch(object, `{"spec":{"replicas":%d}}`, replicas)
}

func (s *scenario) claims() []v1.NodeClaim {
	s.t.Helper()
	var list v1.NodeClaimList
	must(s.t, s.kube.List(s.t.Context(), &list, s.own()))
	return list.Items
}

func (s *scenario) nodes() []corev1.Node {
	s.t.Helper()
	var list corev1.NodeList
	must(s.t, s.kube.List(s.t.Context(), &list, s.own()))
	return list.Items
}

// pods leaves out DaemonSet pods and those that are terminating.
func (s *scenario) pods() []corev1.Pod {
	s.t.Helper()
	var list corev1.PodList
	must(s.t, s.kube.List(s.t.Context(), &list, client.InNamespace(s.name)))
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || !model.Movable(&pod) && !model.Detached(&pod)
	})
}

// running checks that exactly count of the scenario's pods run.
func (s *scenario) running(count int) error {
	pods, running := s.pods(), 0
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodRunning {
			running++
		}
	}
	if running != count {
		return fmt.Errorf("%d of %d pods are Running", running, len(pods))
	}
	return nil
}

func (s *scenario) awaitRunning(count int) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("%d pods to run", count), func() error { return s.running(count) })
}

// events returns the controller's events of a reason about the scenario's pods, pools and claims.
func (s *scenario) events(reason string) []corev1.Event {
	s.t.Helper()
	var events []corev1.Event
	for _, object := range s.published.List() {
		event := object.(*corev1.Event)
		if event.Reason == reason && (event.InvolvedObject.Namespace == s.name || strings.HasPrefix(event.InvolvedObject.Name, s.name)) {
			events = append(events, *event)
		}
	}
	slices.SortFunc(events, func(a, b corev1.Event) int { return strings.Compare(a.Name, b.Name) })
	return events
}

// awaitEvent waits for an event whose message contains the text, and returns it.
func (s *scenario) awaitEvent(reason, text string) (found corev1.Event) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("an event %s that says %q", reason, text), func() error {
		var messages []string
		for _, found = range s.events(reason) {
			if strings.Contains(found.Message, text) {
				return nil
			}
			messages = append(messages, found.Message)
		}
		return fmt.Errorf("there are only %q", messages)
	})
	return found
}

// launched counts the instances ever launched for a pool, those that are gone included.
func (s *scenario) launched(pool *v1.NodePool) int {
	return len(s.logLines(`"launched nodeclaim"`, `"name":"`+pool.Name+"-"))
}
