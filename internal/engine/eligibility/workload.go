package eligibility

import (
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/engine/model"
)

// rolloutPatience is how long a rollout may go without a new pod before it counts as stalled. It
// matches a Deployment's default progress deadline, and keeps a lasting canary from pinning nodes.
const rolloutPatience = 10 * time.Minute

// Workload identifies what a pod is a replica of, across revisions. A bare pod is its own workload.
type Workload struct{ Kind, Namespace, Name string }

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// WorkloadOf finds the workload from the pod alone.
func WorkloadOf(pod *corev1.Pod) Workload {
	workload, _ := RevisionOf(pod)
	return workload
}

// RevisionOf also returns the hash of the pod's template, where its kind of workload has one.
func RevisionOf(pod *corev1.Pod) (Workload, string) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil && model.Detached(pod) {
		return Workload{"Deployment", pod.Namespace, model.OwnerName(pod, "Deployment")}, pod.Labels[model.LabelDetached]
	}
	if owner == nil {
		return Workload{"Pod", pod.Namespace, pod.Name}, ""
	}
	if owner.Kind == "ReplicaSet" {
		for _, maker := range [...]struct{ kind, label string }{
			{"Deployment", appsv1.DefaultDeploymentUniqueLabelKey},
			{"Rollout", "rollouts-pod-template-hash"},
		} {
			hash := pod.Labels[maker.label]
			if name, found := strings.CutSuffix(owner.Name, hash); found && hash != "" {
				return Workload{maker.kind, pod.Namespace, strings.TrimSuffix(name, "-")}, hash
			}
		}
	}
	return Workload{owner.Kind, pod.Namespace, owner.Name}, pod.Labels[appsv1.ControllerRevisionHashLabelKey]
}

func (r *Rules) rollout(node *model.Node) *Blocker {
	if r.rollouts == nil {
		r.rollouts = findRollouts(r.snapshot, r.now)
	}
	if len(r.rollouts) == 0 {
		return nil
	}
	for _, pod := range node.Pods {
		if until, rolling := r.rollouts[WorkloadOf(pod)]; rolling && model.Movable(pod) {
			return block(ReasonRollout, until, "%s is rolling out; its nodes stay until it has finished, or has started no pod for %.0f minutes", WorkloadOf(pod), rolloutPatience.Minutes())
		}
	}
	return nil
}

// findRollouts returns the workloads that run two revisions, with the time at which each will count
// as stalled.
func findRollouts(snapshot *model.Snapshot, now time.Time) map[Workload]time.Time {
	type progress struct {
		revision string
		mixed    bool
		newest   time.Time
	}
	seen := map[Workload]progress{}
	visit := func(pods []*corev1.Pod) {
		for _, pod := range pods {
			workload, revision := RevisionOf(pod)
			if revision == "" || workload.Kind == "DaemonSet" || model.Finished(pod) {
				continue
			}
			p := seen[workload]
			p.mixed = p.mixed || p.revision != "" && p.revision != revision
			p.revision = revision
			if pod.CreationTimestamp.After(p.newest) {
				p.newest = pod.CreationTimestamp.Time
			}
			seen[workload] = p
		}
	}
	visit(snapshot.Pending)
	for i := range snapshot.Nodes {
		visit(snapshot.Nodes[i].Pods)
	}
	rollouts := map[Workload]time.Time{}
	for workload, p := range seen {
		if until := p.newest.Add(rolloutPatience); p.mixed && now.Before(until) {
			rollouts[workload] = until
		}
	}
	return rollouts
}
