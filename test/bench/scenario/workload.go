package scenario

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// ResourceGPU is both the resource and the key of the taint on nodes that have it.
	ResourceGPU = "nvidia.com/gpu"
	// LabelApp gives each pod the name of its workload.
	LabelApp = "app"
)

// Workload is a set of identical pods in the namespace "default".
type Workload struct {
	Name     string
	Replicas int
	// A pod that asks for GPUs tolerates the taint of a GPU pool.
	MilliCPU, MemoryMiB, GPUs int
	// Each of these is empty, or the topology key of a required constraint among the workload's own pods.
	// A spread allows a skew of one.
	Spread, Affinity, AntiAffinity string
}

// Deployment returns the workload as a Deployment.
func (w Workload) Deployment() *appsv1.Deployment {
	return &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: w.metadata(),
		Spec: appsv1.DeploymentSpec{Replicas: new(int32(w.Replicas)), Selector: w.selector(), Template: w.template()},
	}
}

// DaemonSet returns the workload as a DaemonSet that tolerates every taint.
func (w Workload) DaemonSet() *appsv1.DaemonSet {
	template := w.template()
	template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return &appsv1.DaemonSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"}, ObjectMeta: w.metadata(),
		Spec: appsv1.DaemonSetSpec{Selector: w.selector(), Template: template},
	}
}

// Job returns a Job of one pod, which must not be disrupted and which succeeds after that many seconds.
func (w Workload) Job(seconds int) *batchv1.Job {
	template := w.template()
	template.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true", "sandbox.joiner.dev/run-seconds": strconv.Itoa(seconds)}
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{
		TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: w.metadata(),
		Spec: batchv1.JobSpec{Template: template, TTLSecondsAfterFinished: new(int32(10))},
	}
}

// PodDisruptionBudget returns a PDB that lets a quarter of the pods be unavailable.
func (w Workload) PodDisruptionBudget() *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		TypeMeta: metav1.TypeMeta{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"}, ObjectMeta: w.metadata(),
		Spec: policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromString("25%")), Selector: w.selector()},
	}
}

func (w Workload) metadata() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: w.Name, Namespace: metav1.NamespaceDefault}
}

func (w Workload) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{LabelApp: w.Name}}
}

func (w Workload) template() corev1.PodTemplateSpec {
	resources := corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(w.MilliCPU), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(w.MemoryMiB)<<20, resource.BinarySI),
	}}
	spec := corev1.PodSpec{Affinity: w.affinity()}
	if w.GPUs > 0 {
		gpus := *resource.NewQuantity(int64(w.GPUs), resource.DecimalSI)
		resources.Requests[ResourceGPU] = gpus
		resources.Limits = corev1.ResourceList{ResourceGPU: gpus}
		spec.Tolerations = []corev1.Toleration{{Key: ResourceGPU, Operator: corev1.TolerationOpExists}}
	}
	if w.Spread != "" {
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{TopologyKey: w.Spread, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: w.selector()},
		}
	}
	spec.Containers = []corev1.Container{{Name: "main", Image: "pause", Resources: resources}}
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: w.selector().MatchLabels}, Spec: spec}
}

func (w Workload) affinity() *corev1.Affinity {
	if w.Affinity == "" && w.AntiAffinity == "" {
		return nil
	}
	terms := func(key string) []corev1.PodAffinityTerm {
		return []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: w.selector()}}
	}
	affinity := &corev1.Affinity{}
	if w.Affinity != "" {
		affinity.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms(w.Affinity)}
	}
	if w.AntiAffinity != "" {
		affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms(w.AntiAffinity)}
	}
	return affinity
}
