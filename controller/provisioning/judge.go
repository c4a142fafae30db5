package provisioning

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

const (
	reasonNotScheduled model.ReasonCode = "NotScheduled"
	reasonPaused       model.ReasonCode = "LaunchesPaused"
)

const (
	// The scheduler retries a pod within ten seconds of a node coming up. It gets schedulerPatience,
	// and up to queuePatience for as long as it keeps binding other pods that waited.
	schedulerPatience = time.Minute
	queuePatience     = 10 * time.Minute
	queueActivity     = 10 * time.Second
	// startupPatience is how long a node that has joined may take to initialize.
	startupPatience = 30 * time.Minute

	// After maxStrikes nodes that were no use to it, a pod waits strikePause for the next, then twice that.
	maxStrikes  = 3
	strikePause = time.Hour
	// A pod whose nodes were taken by others, or vanished, is not at fault, so it gets many more.
	freeLaunches = 8
	launchPause  = time.Minute

	// A type must be this much larger than one that proved too small.
	largerBy = 1.1
)

// setbacks is what has gone wrong for a pod.
type setbacks struct {
	// pool last launched a node for the pod, and configuration is how it was configured then.
	pool, configuration string
	launches, strikes   int
	cause               string
	pausedUntil         time.Time
	avoidNodes          []string
	avoidTypes          []string
}

func (s *setbacks) pause(now time.Time, base time.Duration, doublings int) {
	if doublings < 0 {
		return
	}
	if until := now.Add(base << min(doublings, 12)); until.After(s.pausedUntil) {
		s.pausedUntil = until
	}
}

func (s *setbacks) pauseReason() model.Reason {
	cause := s.cause
	if s.strikes < maxStrikes {
		cause = "other pods took them, or they were removed"
	}
	return model.Reason{Code: reasonPaused, Message: fmt.Sprintf(
		"%d nodes were launched for it and it runs on none: %s. It gets no more before %s, unless its workload, pool %s or that pool's class is edited",
		s.launches, cause, s.pausedUntil.UTC().Format(time.RFC3339), s.pool)}
}

// judge finds the pods for which launching is not working. It tells them from the ordinary case of a
// pod that lost its place to another, which needs nothing but the next plan.
type judge struct {
	snapshot      *model.Snapshot
	nodes         map[string]*model.Node
	settings      model.Settings
	now, lastBind time.Time
	up, stalled   []string
	misfits       map[trial]*misfit
}

// trial is a node and the pods of one owner, which are alike.
type trial struct {
	node  string
	owner types.UID
}

// misfit says why a node could not take a pod even if it were empty.
type misfit struct {
	cause string
	types []string
}

func newJudge(snapshot *model.Snapshot, nodes map[string]*model.Node, settings model.Settings, now, lastBind time.Time) *judge {
	j := &judge{snapshot: snapshot, nodes: nodes, settings: settings, now: now, lastBind: lastBind, misfits: map[trial]*misfit{}}
	for i := range snapshot.Nodes {
		node := &snapshot.Nodes[i]
		switch {
		case isUp(node):
			j.up = append(j.up, node.Name)
		case node.Removing:
		case node.Node == nil && condition.IsTrue(node.Claim, v1.ConditionRegistered),
			node.Node != nil && now.Sub(node.Node.CreationTimestamp.Time) > startupPatience:
			j.stalled = append(j.stalled, node.Name)
		}
	}
	return j
}

func (j *judge) avoided(r *record) []string {
	if len(j.stalled) == 0 {
		return r.avoidNodes
	}
	if len(r.avoidNodes) == 0 {
		return j.stalled
	}
	return slices.Concat(r.avoidNodes, j.stalled)
}

// examine updates a pod's setbacks, and describes a new one.
func (j *judge) examine(pod *corev1.Pod, r *record) string {
	bought := j.nodes[r.bought]
	if bought != nil && !r.counted && bought.Claim.Status.ProviderID != "" {
		r.counted = true
		r.launches++
		r.pause(j.now, launchPause, r.launches-freeLaunches)
	}
	if bought != nil && model.Virtual(pod) && r.strikes == 0 && slices.ContainsFunc(bought.Pods, model.Movable) {
		// Giving its place to real pods is what a buffer is for.
		r.launches, r.pausedUntil = 0, time.Time{}
	}
	expected := j.nodes[r.node]
	if expected != nil && isUp(expected) && r.fitsSince.IsZero() {
		r.fitsSince = j.now
	}
	if r.wave.inFlight(j.now, j.lastBind) {
		return ""
	}

	var unfit *misfit
	if bought != nil && bought.Node != nil && !bought.Removing {
		unfit = j.misfit(pod, r, bought)
	}
	switch {
	case unfit != nil:
		r.cause = unfit.cause
		r.avoidTypes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.avoidTypes, unfit.types))))
	case expected != nil && slices.Contains(j.stalled, r.node):
		r.cause = stall(expected)
	case r.moving || model.Virtual(pod):
		// The scheduler has no say about these, so a node that holds them has done its job.
		if expected != nil && expected == bought && isUp(expected) && j.now.Sub(r.fitsSince) > schedulerPatience {
			r.bought, r.setbacks = "", setbacks{}
		}
		return ""
	case expected != nil && j.spurned(r):
		r.cause = fmt.Sprintf("the scheduler did not use node %s, where the pod seems to fit (it says: %s)", expected.Node.Name, schedulerSays(pod))
		// It had every other node to choose from too.
		r.avoidNodes = j.up
	default:
		return ""
	}
	if r.bought != "" {
		r.strikes++
		r.pause(j.now, strikePause, r.strikes-maxStrikes)
	}
	r.bought = ""
	r.unassign()
	return r.cause
}

func (j *judge) spurned(r *record) bool {
	if r.fitsSince.IsZero() || r.wave != nil && j.now.Sub(r.wave.progress) < schedulerPatience {
		return false
	}
	if j.now.Sub(j.lastBind) <= queueActivity {
		return j.now.Sub(r.fitsSince) >= queuePatience
	}
	return j.now.Sub(r.fitsSince) >= schedulerPatience
}

func (j *judge) misfit(pod *corev1.Pod, r *record, node *model.Node) *misfit {
	key := trial{node: node.Name, owner: r.owner}
	if known, ok := j.misfits[key]; ok && r.owner != "" {
		return known
	}
	found := j.findMisfit(pod, node)
	j.misfits[key] = found
	return found
}

func (j *judge) findMisfit(pod *corev1.Pod, node *model.Node) *misfit {
	if j.fitsAlone(pod, node, node.Node) {
		return nil
	}
	requests := model.PodRequests(pod)
	var short corev1.ResourceName
	var tightest float64
	for name, predicted := range node.Claim.Status.Allocatable {
		actual, requested := node.Node.Status.Allocatable[name], requests[name]
		if share := requested.AsApproximateFloat64() / max(actual.AsApproximateFloat64(), 1e-3); actual.Cmp(predicted) < 0 && share > tightest {
			short, tightest = name, share
		}
	}
	asPredicted := *node.Node
	asPredicted.Status.Allocatable = node.Claim.Status.Allocatable
	if short == "" || !j.fitsAlone(pod, node, &asPredicted) {
		return &misfit{cause: fmt.Sprintf("node %s came up with taints, labels or daemons that leave no place for the pod (the scheduler says: %s)", node.Node.Name, schedulerSays(pod))}
	}

	actual, predicted := node.Node.Status.Allocatable[short], node.Claim.Status.Allocatable[short]
	found := &misfit{cause: fmt.Sprintf("node %s (%s) has %s of %s to allocate instead of the expected %s",
		node.Node.Name, node.Claim.Labels[corev1.LabelInstanceTypeStable], actual.String(), short, predicted.String())}
	// Types of the same size would fall short in the same way.
	size, listed := node.Claim.Status.Capacity[short], solver.NewRequirements(node.Claim.Spec.Requirements...)
	if pool := j.snapshot.Pool(node.Claim.Labels[v1.LabelNodePool]); pool != nil {
		for _, instanceType := range pool.InstanceTypes {
			other := instanceType.Capacity[short]
			if listed.Allows(corev1.LabelInstanceTypeStable, instanceType.Name) && other.AsApproximateFloat64() < size.AsApproximateFloat64()*largerBy {
				found.types = append(found.types, instanceType.Name)
			}
		}
	}
	return found
}

// fitsAlone asks the engine whether the pod would fit on the node with only its daemons. Rules about
// other pods are left out, since those pods are.
func (j *judge) fitsAlone(pod *corev1.Pod, node *model.Node, as *corev1.Node) bool {
	empty := *node
	empty.Node = as
	empty.Pods = slices.DeleteFunc(slices.Clone(node.Pods), func(other *corev1.Pod) bool { return model.Movable(other) || other.DeletionTimestamp != nil })
	alone := *pod
	alone.Spec.NodeName, alone.Spec.TopologySpreadConstraints = "", nil
	if pod.Spec.Affinity != nil {
		alone.Spec.Affinity = &corev1.Affinity{NodeAffinity: pod.Spec.Affinity.NodeAffinity}
	}
	plan := solver.Provision(&model.Snapshot{
		Nodes: []model.Node{empty}, Pending: []*corev1.Pod{&alone},
		Daemons: j.snapshot.Daemons, NamespaceLabels: j.snapshot.NamespaceLabels, Storage: j.snapshot.Storage,
	}, j.settings)
	return len(plan.Placements) == 1
}

func schedulerSays(pod *corev1.Pod) string { return cmp.Or(model.SchedulerMessage(pod), "nothing") }

func stall(node *model.Node) string {
	if node.Node == nil {
		return fmt.Sprintf("node %s joined and was then deleted", node.Claim.Status.NodeName)
	}
	cause := fmt.Sprintf("node %s has not initialized in %s", node.Node.Name, startupPatience)
	if initialized := condition.Get(node.Claim, v1.ConditionInitialized); initialized != nil {
		cause += ": " + initialized.Message
	}
	return cause
}
