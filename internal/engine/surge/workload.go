package surge

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// workload sorts the pods of a workload that has some on a leaving node.
type workload struct {
	key eligibility.Workload
	// deployment is nil for any other kind.
	deployment *appsv1.Deployment
	// pods counts them all, those that are terminating too.
	pods int
	// detached are ready and on leaving nodes, oldest detachment first. The rest is about pods that have their controller.
	detached []*corev1.Pod
	// staying are available on nodes that stay, and leaving are ready on the others.
	staying, leaving []*corev1.Pod
	available        int
	unavailable      []*corev1.Pod
}

func (p *Planner) workloadOf(pod *corev1.Pod) *workload {
	if p.workloads == nil {
		p.index()
	}
	return p.workloads[eligibility.WorkloadOf(pod)]
}

func (p *Planner) index() {
	c := p.c
	p.rules, p.workloads = c.Rules(), map[eligibility.Workload]*workload{}
	for i := range c.Nodes {
		for _, pod := range c.Nodes[i].Pods {
			if !c.Nodes[i].Removing {
				break
			}
			if key := eligibility.WorkloadOf(pod); p.workloads[key] == nil && eligibility.Serves(pod) {
				p.workloads[key] = &workload{key: key, deployment: p.rules.Deployment(key)}
			}
		}
	}
	for _, pod := range c.Unbound {
		p.add(nil, pod)
	}
	for i := range c.Nodes {
		for _, pod := range c.Nodes[i].Pods {
			p.add(&c.Nodes[i], pod)
		}
	}
	for _, w := range p.workloads {
		slices.SortStableFunc(w.detached, func(a, b *corev1.Pod) int { return model.DetachedAt(a).Compare(model.DetachedAt(b)) })
	}
}

func (p *Planner) add(node *model.Node, pod *corev1.Pod) {
	w := p.workloads[eligibility.WorkloadOf(pod)]
	if w == nil || model.Finished(pod) {
		return
	}
	w.pods++
	ready, since := model.PodReady(pod)
	ready = ready && node != nil && eligibility.Ready(node.Node)
	if ready && w.deployment != nil && w.deployment.Spec.MinReadySeconds > 0 && !node.Removing {
		ready = p.c.Due(since.Add(time.Duration(w.deployment.Spec.MinReadySeconds) * time.Second))
	}
	switch {
	case pod.DeletionTimestamp != nil:
	case model.Detached(pod):
		if ready && node.Removing {
			w.detached = append(w.detached, pod)
		}
	case !ready:
		w.unavailable = append(w.unavailable, pod)
	case node.Removing:
		w.leaving, w.available = append(w.leaving, pod), w.available+1
	default:
		w.staying, w.available = append(w.staying, pod), w.available+1
	}
}

// succeeds reports whether the pod was made since the first of the detached ones was detached.
func (w *workload) succeeds(pod *corev1.Pod, now time.Time) bool {
	since := now
	if model.Detached(w.detached[0]) {
		since = model.DetachedAt(w.detached[0])
	}
	return !pod.CreationTimestamp.Time.Before(since)
}

// replaced is how many of the detached pods have an available successor. Older pods that are unavailable are not waited for.
func (w *workload) replaced(now time.Time) int {
	missing := eligibility.Replicas(w.deployment) - w.available
	for _, pod := range w.unavailable {
		if !w.succeeds(pod, now) {
			missing--
		}
	}
	return len(w.detached) - max(0, missing)
}

func (w *workload) youngestUnavailable() *corev1.Pod {
	if len(w.unavailable) == 0 {
		return nil
	}
	return slices.MaxFunc(w.unavailable, func(a, b *corev1.Pod) int {
		if order := a.CreationTimestamp.Compare(b.CreationTimestamp.Time); order != 0 || a.Name == b.Name {
			return order
		}
		return strings.Compare(a.Name, b.Name)
	})
}

// evict names a ready pod for the eviction to check, unless there are too many for all to have just gone.
func (w *workload) evict() Decision {
	if len(w.staying) > fewReady {
		return Decision{}
	}
	return Decision{Other: w.staying[0]}
}
