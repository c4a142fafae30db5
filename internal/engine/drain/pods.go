package drain

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

const (
	// abandonAfter is how long past its deletion time a pod may hold a drain.
	abandonAfter = time.Minute
	// reclaimMargin is kept back from an interruption's notice for the later tiers and for volumes.
	reclaimMargin = 20 * time.Second
)

// podsOfNode decides which pods of one node go next.
type podsOfNode struct {
	pods []*corev1.Pod
	now  time.Time
	// deadline, if set, is when every pod must be gone, whatever protects it.
	deadline time.Time
	// reclaim, if set, is when EC2 takes the instance. Until it nears, a pod keeps serving while
	// hasRoom says that it has nowhere to go.
	reclaim time.Time
	hasRoom func(*corev1.Pod) bool
	// held wait for their successors, until reclaim nears.
	held sets.Set[types.UID]
}

// batch is what to do about a node's pods now.
type batch struct {
	// evict is largest first: the scheduler places pods as they come, and small ones would otherwise
	// take the only gaps that the large ones fit.
	evict []*corev1.Pod
	// force are deleted outright, to meet the deadline.
	force []*corev1.Pod
	// protected hold the drain with do-not-disrupt.
	protected []*corev1.Pod
	// remaining counts the pods that the drain still waits for, in all tiers.
	remaining int
}

func (d podsOfNode) next() batch {
	var s batch
	var tiers [4][]*corev1.Pod
	for _, pod := range d.pods {
		if !d.awaits(pod) && !d.held.Has(pod.UID) {
			continue
		}
		s.remaining++
		tier := eligibility.DrainTier(pod)
		tiers[tier] = append(tiers[tier], pod)
		if d.overdue(pod) {
			s.force = append(s.force, pod)
		}
	}
	current := slices.IndexFunc(tiers[:], func(pods []*corev1.Pod) bool { return len(pods) > 0 })
	if current < 0 {
		return s
	}
	sizes := map[*corev1.Pod]float64{}
	for _, pod := range tiers[current] {
		switch {
		case pod.DeletionTimestamp != nil || d.overdue(pod):
		case eligibility.DoNotDisrupt(pod, d.now) != nil:
			s.protected = append(s.protected, pod)
		case !d.keepsServing(pod):
			s.evict, sizes[pod] = append(s.evict, pod), size(pod)
		}
	}
	slices.SortStableFunc(s.evict, func(a, b *corev1.Pod) int { return cmp.Compare(sizes[b], sizes[a]) })
	return s
}

func (d podsOfNode) awaits(pod *corev1.Pod) bool {
	if model.Finished(pod) || eligibility.LeftByDrain(pod) {
		return false
	}
	if pod.DeletionTimestamp == nil {
		return true
	}
	late := d.now.Sub(pod.DeletionTimestamp.Time)
	pastDeadline := !d.deadline.IsZero() && !d.now.Before(d.deadline)
	return late < 0 || late <= abandonAfter && !pastDeadline
}

// overdue reports whether the pod must be deleted now to have ended by the deadline.
func (d podsOfNode) overdue(pod *corev1.Pod) bool {
	if d.deadline.IsZero() {
		return false
	}
	if pod.DeletionTimestamp != nil {
		// The slack covers rounding to seconds, and the one second that every pod is given.
		return pod.DeletionTimestamp.Sub(d.deadline) > 2*time.Second && ptr.Deref(pod.DeletionGracePeriodSeconds, 2) > 1
	}
	return !d.now.Before(d.deadline.Add(-grace(pod)))
}

// secondsLeft is the grace period of a pod that is deleted outright.
func (d podsOfNode) secondsLeft() int64 { return max(1, int64(d.deadline.Sub(d.now).Seconds())) }

func (d podsOfNode) keepsServing(pod *corev1.Pod) bool {
	if d.reclaim.IsZero() {
		return d.held.Has(pod.UID)
	}
	return d.now.Before(d.reclaim.Add(-grace(pod)-reclaimMargin)) && (d.held.Has(pod.UID) || model.Movable(pod) && !d.hasRoom(pod))
}

func grace(pod *corev1.Pod) time.Duration {
	const century = 100 * 365 * 24 * 3600 // a longer period would overflow
	return time.Duration(min(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds), century)) * time.Second
}

// size counts 4 GiB as one CPU, the shape of a general-purpose machine.
func size(pod *corev1.Pod) float64 {
	requests := model.PodRequests(pod)
	return requests.Cpu().AsApproximateFloat64() + requests.Memory().AsApproximateFloat64()/(4<<30)
}
