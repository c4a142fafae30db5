package virtual

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/model"
)

// kubernetes is a world with no autoscaler, for tests of what Kubernetes itself does.
type kubernetes struct{ *world }

// newKubernetes takes each node as "NAME TYPE [LABEL=VALUE | TAINT:EFFECT]...". The label zone stands for the real one.
func newKubernetes(t *testing.T, nodes ...string) kubernetes {
	k := kubernetes{newWorld(t)}
	k.hooks.step = func(_ *model.Snapshot, _ engine.Settings, memory *engine.Memory) engine.Result {
		return engine.Result{Memory: memory}
	}
	k.editPool("default", func(*v1.NodePool) {})
	for _, description := range nodes {
		k.add(description)
	}
	return k
}

func (k kubernetes) add(description string) {
	words := strings.Fields(description)
	n := k.addNode(words[0], k.pools["default"], words[1])
	for _, word := range words[2:] {
		if label, value, is := strings.Cut(word, "="); is {
			n.object.Labels[strings.Replace(label, "zone", corev1.LabelTopologyZone, 1)] = value
		} else {
			taint, effect, _ := strings.Cut(word, ":")
			k.setTaint(n, corev1.Taint{Key: taint, Effect: corev1.TaintEffect(effect)}, true)
		}
	}
}

// apply takes "KIND [NAMESPACE/]NAME {YAML of the spec}". A template gets the label app, and by default asks for one CPU.
func (k kubernetes) apply(descriptions ...string) {
	k.t.Helper()
	for _, description := range descriptions {
		k.must(k.Apply(k.parse(description)))
		k.wait(time.Second)
	}
}

func (k kubernetes) parse(description string) model.Object {
	k.t.Helper()
	words := strings.SplitN(description, " ", 3)
	namespace, name, namespaced := strings.Cut(words[1], "/")
	if !namespaced {
		namespace, name = "default", words[1]
	}
	deployment, replicaSet, statefulSet, daemonSet, job := &appsv1.Deployment{}, &appsv1.ReplicaSet{}, &appsv1.StatefulSet{}, &appsv1.DaemonSet{}, &batchv1.Job{}
	kind := map[string]struct {
		object   model.Object
		template *corev1.PodTemplateSpec
	}{
		"Deployment": {deployment, &deployment.Spec.Template}, "ReplicaSet": {replicaSet, &replicaSet.Spec.Template}, "StatefulSet": {statefulSet, &statefulSet.Spec.Template},
		"DaemonSet": {daemonSet, &daemonSet.Spec.Template}, "Job": {job, &job.Spec.Template}, "PDB": {&policyv1.PodDisruptionBudget{}, &corev1.PodTemplateSpec{}},
	}[words[0]]
	k.must(yaml.UnmarshalStrict([]byte("spec: "+words[2]), kind.object))
	kind.object.SetNamespace(namespace)
	kind.object.SetName(name)
	metav1.SetMetaDataLabel(&kind.template.ObjectMeta, "app", name)
	if kind.template.Spec.Containers == nil {
		kind.template.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: quantities(1000, 1024)}}}
	}
	return kind.object
}

// behaves gives a template's metadata, for a revision and annotations such as "start-seconds: 10".
func behaves(revision string, annotations ...string) string {
	for i, annotation := range annotations {
		name, value, _ := strings.Cut(annotation, ": ")
		if !strings.Contains(name, "/") {
			name = "sandbox.joiner.dev/" + name
		}
		annotations[i] = fmt.Sprintf("%s: %q", name, value)
	}
	return fmt.Sprintf("metadata: {labels: {revision: %q}, annotations: {%s}}", revision, strings.Join(annotations, ", "))
}

// running returns the pods that are not terminating, by name.
func (k kubernetes) running(matches func(*pod) bool) []*pod {
	var pods []*pod
	for _, p := range k.pods {
		if p.DeletionTimestamp == nil && matches(p) {
			pods = append(pods, p)
		}
	}
	slices.SortFunc(pods, func(a, b *pod) int { return strings.Compare(a.Name, b.Name) })
	return pods
}

func ofApp(name string) func(*pod) bool { return func(p *pod) bool { return appOf(p) == name } }

// wantPlaces takes "NODE: APPS; ...", without the empty nodes, and with pending pods last.
func (k kubernetes) wantPlaces(want string) {
	k.t.Helper()
	var places []string
	for _, n := range k.nodes {
		if pods := k.running(func(p *pod) bool { return p.node == n }); len(pods) > 0 {
			places = append(places, n.claim.Name+": "+appsOf(pods))
		}
	}
	if pending := k.running(func(p *pod) bool { return p.node == nil }); len(pending) > 0 {
		places = append(places, "pending: "+appsOf(pending))
	}
	k.want("the pods", strings.Join(places, "; "), want)
}

// revisions counts the pods that are not terminating, as "1:8 2:5".
func (k kubernetes) revisions() string {
	var counts []string
	for _, revision := range []string{"1", "2", "3"} {
		if pods := k.running(func(p *pod) bool { return p.Labels["revision"] == revision }); len(pods) > 0 {
			counts = append(counts, fmt.Sprint(revision, ":", len(pods)))
		}
	}
	return strings.Join(counts, " ")
}

// trace returns each change of what describe says over a span, with the second at which it was seen.
func (k kubernetes) trace(seconds int, describe func() string) string {
	var changes []string
	for second, last := 0, "?"; second <= seconds; second++ {
		if now := describe(); now != last {
			changes, last = append(changes, strings.TrimSpace(fmt.Sprint(second, "s ", now))), now
		}
		k.wait(time.Second)
	}
	return strings.Join(changes, ", ")
}

func (k kubernetes) want(what string, got, want any) {
	if k.t.Helper(); got != want {
		k.t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}
