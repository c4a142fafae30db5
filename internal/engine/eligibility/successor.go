package eligibility

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/internal/engine/model"
)

// AnnotationSuccessorFirst, when "false" on a pod, says that it must never run beside its successor. When "all" on a
// pool, every pod that may have a successor first gets one, and not only a workload's last.
const AnnotationSuccessorFirst = "joiner.dev/successor-first"

// maxStartTimeout bounds a Deployment's progress deadline, which is often set to "never".
const maxStartTimeout = time.Hour

// Serves reports whether the pod is a replica that is meant to be ready at all times.
func Serves(pod *corev1.Pod) bool {
	return model.Detached(pod) || !RunsToCompletion(pod) && model.Movable(pod) && metav1.GetControllerOfNoCopy(pod) != nil
}

// CheckSuccessorFirst returns an error if the pod has the annotation with a value that means nothing.
func CheckSuccessorFirst(pod *corev1.Pod) error {
	if value, set := pod.Annotations[AnnotationSuccessorFirst]; set && value != "true" && value != "false" {
		return fmt.Errorf("%s=%q is taken as \"false\"; use \"true\" or \"false\"", AnnotationSuccessorFirst, value)
	}
	return nil
}

// Deployment returns the workload's Deployment, or nil.
func (r *Rules) Deployment(workload Workload) *appsv1.Deployment {
	if r.deployments == nil {
		r.deployments = make(map[Workload]*appsv1.Deployment, len(r.snapshot.Deployments))
		for _, deployment := range r.snapshot.Deployments {
			if deployment.DeletionTimestamp == nil {
				r.deployments[Workload{"Deployment", deployment.Namespace, deployment.Name}] = deployment
			}
		}
	}
	return r.deployments[workload]
}

// CanSurge reports whether the pod's successor may start while it still runs.
func (r *Rules) CanSurge(pod *corev1.Pod) bool {
	deployment := r.Deployment(WorkloadOf(pod))
	if deployment == nil || MaxSurge(deployment) == 0 || cmp.Or(pod.Annotations[AnnotationSuccessorFirst], "true") != "true" {
		return false
	}
	// A claim that the pod names keeps its successor on the same node for as long as the pod runs.
	return len(model.NamedClaims(pod)) == 0 && !slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		if volume.PersistentVolumeClaim == nil {
			return volume.AWSElasticBlockStore != nil
		}
		name := model.PodName(pod)
		name.Name = volume.PersistentVolumeClaim.ClaimName
		claim := r.snapshot.Storage.Claims[name]
		return claim == nil || !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) && !slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany)
	})
}

// Replicas is the Deployment's scale.
func Replicas(deployment *appsv1.Deployment) int { return int(ptr.Deref(deployment.Spec.Replicas, 1)) }

// MaxSurge is how many pods beyond its replicas the Deployment says that it can run.
func MaxSurge(deployment *appsv1.Deployment) int {
	strategy := deployment.Spec.Strategy
	if strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return 0
	}
	most := cmp.Or(ptr.Deref(strategy.RollingUpdate, appsv1.RollingUpdateDeployment{}).MaxSurge, new(intstr.FromString("25%")))
	surge, _ := intstr.GetScaledValueFromIntOrPercent(most, Replicas(deployment), true)
	return surge
}

// StartTimeout is how long a pod of the workload may take to become ready: its Deployment's progress deadline.
func (r *Rules) StartTimeout(workload Workload) time.Duration {
	if deployment := r.Deployment(workload); deployment != nil && deployment.Spec.ProgressDeadlineSeconds != nil {
		return min(time.Duration(*deployment.Spec.ProgressDeadlineSeconds)*time.Second, maxStartTimeout)
	}
	return rolloutPatience
}

// SurgeMeetsPDB reports whether the pod's PodDisruptionBudget wants all the replicas that there are, and has them. Such
// a budget allows an eviction only once there is one more.
func (r *Rules) SurgeMeetsPDB(pod *corev1.Pod) bool {
	budgets := r.pdbs().matching(pod)
	if len(budgets) != 1 || !r.CanSurge(pod) {
		return false
	}
	status := budgets[0].Status
	return status.CurrentHealthy >= status.DesiredHealthy && int(status.DesiredHealthy) >= Replicas(r.Deployment(WorkloadOf(pod)))
}

// PDBBlocks is PDBs.Blocks, less what a successor would overcome. A budget that allows no pod to be unavailable is how
// people say "do not move", so it holds against consolidation all the same.
func (r *Rules) PDBBlocks(pod *corev1.Pod, cause Cause) *Blocker {
	blocker := r.pdbs().Blocks(pod)
	// Its status allows an eviction for as long as another pod's successor runs, and that one is spoken for.
	if blocker == nil && cause.Consolidates() && model.Movable(pod) && pod.DeletionTimestamp == nil && !LeftByDrain(pod) {
		if budgets := r.pdbs().matching(pod); len(budgets) == 1 && budgets[0].neverAllows() && !budgets[0].waives(pod) {
			return budgets[0].neverAllowsBlocker(pod)
		}
	}
	if blocker == nil || model.Detached(pod) || r.SurgeMeetsPDB(pod) && (!cause.Consolidates() || !r.pdbs().matching(pod)[0].neverAllows()) {
		return nil
	}
	return blocker
}
