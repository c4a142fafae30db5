package simulate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/internal/engine/buffer"
	"joiner.dev/joiner/internal/engine/podtemplate"
	"joiner.dev/joiner/internal/manifest"
	"joiner.dev/joiner/internal/validation"
)

// workload is anything that stands for pods, a single Pod included.
type workload struct {
	document *manifest.Document
	owner    *metav1.OwnerReference
	// prototype is the pod that the replicas are shallow copies of.
	prototype *corev1.Pod
	replicas  int
	// claimTemplates and firstOrdinal are a StatefulSet's.
	claimTemplates []corev1.PersistentVolumeClaim
	firstOrdinal   int
}

func (w *workload) String() string {
	return fmt.Sprintf("%s %s/%s", w.document.Kind, w.document.Namespace, w.document.Name)
}

func (in *input) readPod(document *manifest.Document, pod *corev1.Pod) error {
	if err := document.Invalid(validation.Pod(&pod.ObjectMeta, &pod.Spec, nil)); err != nil {
		return err
	}
	owner := metav1.GetControllerOf(pod)
	switch {
	case pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		in.skipped["Pod (finished or terminating)"]++
	case owner != nil && owner.Kind == "Node":
		in.skipped["Pod (static)"]++
	default:
		// The plan starts from an empty cluster, so where a pod runs now does not count.
		pod.Spec.NodeName, pod.Status, pod.Annotations = "", corev1.PodStatus{}, nil
		podtemplate.Default(pod)
		in.workloads = append(in.workloads, &workload{document: document, owner: owner, prototype: pod, replicas: 1})
	}
	return nil
}

func (in *input) readPodTemplate(document *manifest.Document, template *corev1.PodTemplate) error {
	in.shapes[objectKey{document.Kind, template.Namespace, template.Name}] = buffer.Shape{Template: &template.Template}
	return document.Invalid(validation.Pod(&template.Template.ObjectMeta, &template.Template.Spec, field.NewPath("template")))
}

func (in *input) readDeployment(document *manifest.Document, deployment *appsv1.Deployment) error {
	w, err := in.addWorkload(document, deployment, &deployment.Spec.Template, deployment.Spec.Selector, deployment.Spec.Replicas)
	if err == nil {
		// Rules with matchLabelKeys rely on this label to tell one Deployment's pods from another's.
		addLabels(w.prototype, map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: fmt.Sprintf("w%d", len(in.workloads))})
	}
	return err
}

func (in *input) readReplicaSet(document *manifest.Document, set *appsv1.ReplicaSet) error {
	_, err := in.addWorkload(document, set, &set.Spec.Template, set.Spec.Selector, set.Spec.Replicas)
	return err
}

func (in *input) readDaemonSet(document *manifest.Document, set *appsv1.DaemonSet) error {
	_, err := in.addWorkload(document, set, &set.Spec.Template, set.Spec.Selector, new(int32(0)))
	return err
}

func (in *input) readStatefulSet(document *manifest.Document, set *appsv1.StatefulSet) error {
	w, err := in.addWorkload(document, set, &set.Spec.Template, set.Spec.Selector, set.Spec.Replicas)
	if err != nil {
		return err
	}
	w.claimTemplates = set.Spec.VolumeClaimTemplates
	if set.Spec.Ordinals != nil {
		w.firstOrdinal = int(set.Spec.Ordinals.Start)
	}
	for i, claim := range w.claimTemplates {
		if claim.Name == "" {
			return document.Invalid(field.ErrorList{field.Required(field.NewPath("spec", "volumeClaimTemplates").Index(i).Child("metadata", "name"), "")})
		}
	}
	return nil
}

func (in *input) readJob(document *manifest.Document, job *batchv1.Job) error {
	spec := field.NewPath("spec")
	faults := slices.Concat(validation.Count(job.Spec.Parallelism, spec.Child("parallelism")), validation.Count(job.Spec.Completions, spec.Child("completions")))
	if err := document.Invalid(faults); err != nil {
		return err
	}
	w, err := in.addWorkload(document, job, &job.Spec.Template, job.Spec.Selector, new(runningPods(job)))
	if err == nil {
		addLabels(w.prototype, map[string]string{batchv1.JobNameLabel: job.Name, "job-name": job.Name})
	}
	return err
}

// runningPods is how many pods the job wants at once.
func runningPods(job *batchv1.Job) int32 {
	finished := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})
	if finished || ptr.Deref(job.Spec.Suspend, false) {
		return 0
	}
	pods := ptr.Deref(job.Spec.Parallelism, 1)
	if job.Spec.Completions != nil {
		pods = min(pods, max(0, *job.Spec.Completions-job.Status.Succeeded))
	}
	return pods
}

func (in *input) addWorkload(document *manifest.Document, object metav1.Object, template *corev1.PodTemplateSpec, selector *metav1.LabelSelector, replicas *int32) (*workload, error) {
	if err := document.Invalid(validation.Workload(template, selector, replicas)); err != nil {
		return nil, err
	}
	w := &workload{
		document:  document,
		owner:     metav1.GetControllerOf(object),
		prototype: podtemplate.Pod(object.GetNamespace(), template),
		replicas:  int(ptr.Deref(replicas, 1)),
	}
	in.workloads = append(in.workloads, w)
	in.shapes[objectKey{document.Kind, document.Namespace, document.Name}] = buffer.Shape{Template: template, Replicas: int32(w.replicas)}
	return w, nil
}

// addLabels adds the labels that a workload's controller would, where the template has not set them.
func addLabels(pod *corev1.Pod, labels map[string]string) {
	maps.Copy(labels, pod.Labels)
	pod.Labels = labels
}

// counted reports whether a workload's pods are already those of an owner in the input.
func (in *input) counted(w *workload) bool {
	if w.owner == nil {
		return false
	}
	namespace := w.document.Namespace
	if owner, ok := in.seen[objectKey{w.owner.Kind, namespace, w.owner.Name}]; ok {
		return owner != w.document && owner.APIVersion == w.owner.APIVersion
	}
	// A dump of Deployments and Pods lacks the ReplicaSets between them, but their names tell.
	deployment, hashed := strings.CutSuffix(w.owner.Name, "-"+w.prototype.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	return hashed && w.owner.Kind == "ReplicaSet" && in.seen[objectKey{"Deployment", namespace, deployment}] != nil
}
