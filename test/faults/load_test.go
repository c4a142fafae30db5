package faults

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/sandbox/kubelet"
)

const (
	// The load often asks for more than the small pool may have. The spot pool has room for every job.
	smallPool = "small"
	spotPool  = "spot"
	// mostWebPods is more than fit in the small pool.
	mostWebPods = 11
	// jobLabel has a new value for each job, which therefore needs new nodes.
	jobLabel = "example.com/job"
)

func newRules() Rules {
	return Rules{
		CPULimits:    map[string]int64{smallPool: 8, spotPool: 40},
		Budgets:      map[string]int{smallPool: 1, spotPool: 2},
		MinAvailable: map[string]int{"guarded": 2, "pinned": 1},
		Surging:      sets.New("solo", "guarded"),
		Warned:       sets.New[string](),
	}
}

// pools returns the module's argument.
func pools(rules Rules) string {
	pool := func(name, instanceTypes, capacityTypes string) string {
		return fmt.Sprintf(`
    %s = {
      limits     = { cpu = %d }
      disruption = { consolidate_after = "0s", budgets = [{ nodes = "%d" }] }
      template = { requirements = [
        { key = "node.kubernetes.io/instance-type", operator = "In", values = [%s] },
        { key = "karpenter.sh/capacity-type", operator = "In", values = [%s] },
        { key = %q, operator = "Exists" },
      ] }
    }`, name, rules.CPULimits[name], rules.Budgets[name], instanceTypes, capacityTypes, jobLabel)
	}
	return `controller = { settings = { rollout_stabilization_window = "2s" } }` + "\nnode_pools = {" + pool(smallPool, `"m5.large", "c5.large", "m5.xlarge"`, `"on-demand"`) +
		pool(spotPool, `"m5.large", "c5.large", "m6a.large"`, `"spot", "on-demand"`) + "\n  }"
}

// deployment returns one whose pods run in the pool, and take two seconds to stop.
func deployment(name, pool string, replicas int32, cpu string) *appsv1.Deployment {
	labels := map[string]string{AppLabel: name}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: map[string]string{kubelet.AnnotationShutdownSeconds: "2"}},
			Spec: corev1.PodSpec{
				NodeSelector: map[string]string{v1.LabelNodePool: pool},
				Containers: []corev1.Container{{Name: "main", Image: "pause", Resources: corev1.ResourceRequirements{
					Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)},
				}}},
			},
		}},
	}
}

// load is the cluster's owner at work.
type load struct {
	*run
	web  *appsv1.Deployment
	jobs []*appsv1.Deployment
}

func startLoad(r *run, rules Rules) *load {
	l := &load{run: r, web: deployment("web", smallPool, 3, "800m")}
	guarded, pinned := deployment("guarded", spotPool, 3, "600m"), deployment("pinned", smallPool, 1, "100m")
	pinned.Spec.Template.Annotations[v1.AnnotationDoNotDisrupt] = "true"
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: guarded.ObjectMeta, Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: guarded.Spec.Selector, MinAvailable: new(intstr.FromInt(rules.MinAvailable[guarded.Name])),
	}}
	solo := deployment("solo", spotPool, 1, "100m")
	solo.Spec.Template.Annotations[kubelet.AnnotationStartSeconds] = "3"
	for _, object := range []client.Object{budget, guarded, pinned, solo, l.web} {
		l.create(object)
	}
	return l
}

func (r *run) create(object client.Object) {
	r.eventually("the creation of "+object.GetName(), func() error { return client.IgnoreAlreadyExists(r.kube.Create(r.t.Context(), object)) })
}

func (r *run) patch(object client.Object, format string, args ...any) {
	r.eventually("a patch of "+object.GetName(), func() error {
		return r.kube.Patch(r.t.Context(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))
	})
}

func (l *load) scale(workload *appsv1.Deployment, replicas int) {
	l.logf("load: %s has %d replicas", workload.Name, replicas)
	l.patch(workload, `{"spec":{"replicas":%d}}`, replicas)
}

// fillSmallPool asks for more than the pool may have, and waits until the controller has met the limit.
func (l *load) fillSmallPool() {
	l.scale(l.web, mostWebPods)
	l.eventually("a pod to be refused for the pool's limit", func() error {
		var events corev1.EventList
		err := l.kube.List(l.t.Context(), &events, client.InNamespace(metav1.NamespaceDefault))
		if !slices.ContainsFunc(events.Items, func(event corev1.Event) bool { return strings.Contains(event.Message, "limit of") }) {
			return cmp.Or(err, errors.New("no event says so"))
		}
		return nil
	})
}

// newJob ends the last job, which empties its nodes, and starts one that needs a new node for each pod.
func (l *load) newJob(replicas int32) {
	if len(l.jobs) > 0 {
		l.scale(l.jobs[len(l.jobs)-1], 0)
	}
	job := deployment(fmt.Sprint("job-", len(l.jobs)), spotPool, replicas, "1500m")
	job.Spec.Template.Spec.NodeSelector[jobLabel] = job.Name
	l.jobs = append(l.jobs, job)
	l.logf("load: %s has %d replicas", job.Name, replicas)
	l.create(job)
}

// drift makes every node of the pool due for replacement.
func (l *load) drift(pool string, dice *rand.Rand) {
	l.logf("load: pool %s drifts", pool)
	l.patch(&v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: pool}}, `{"spec":{"template":{"metadata":{"labels":{"example.com/edition":"%d"}}}}}`, dice.Uint32())
}

func (l *load) change(dice *rand.Rand) {
	if dice.IntN(4) == 0 {
		l.drift(pick(dice, smallPool, spotPool), dice)
	} else {
		l.scale(l.web, dice.IntN(mostWebPods+1))
	}
}

// allRunning checks that each Deployment has its pods, and that they run on instances that do.
func (r *run) allRunning() error {
	var workloads appsv1.DeploymentList
	var pods corev1.PodList
	ours := client.InNamespace(metav1.NamespaceDefault)
	if err := errors.Join(r.kube.List(r.t.Context(), &workloads, ours), r.kube.List(r.t.Context(), &pods, ours)); err != nil {
		return err
	}
	up, running := sets.New[string](), map[string]int32{}
	for _, instance := range r.AWS.Instances() {
		if instance.State == "running" {
			up.Insert(instance.PrivateDNSName)
		}
	}
	for _, pod := range pods.Items {
		if serving(&pod) && up.Has(pod.Spec.NodeName) {
			running[pod.Labels[AppLabel]]++
		}
	}
	var short []string
	for _, workload := range workloads.Items {
		if running[workload.Name] != *workload.Spec.Replicas {
			short = append(short, fmt.Sprintf("%s runs %d of %d", workload.Name, running[workload.Name], *workload.Spec.Replicas))
		}
	}
	if len(short) > 0 {
		return errors.New(strings.Join(short, ", "))
	}
	return nil
}
