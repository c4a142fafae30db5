package faults

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
)

// AppLabel names a pod's workload.
const AppLabel = "app"

// Rules are what the cluster's owner asked for. Nothing but the controller may end an instance.
type Rules struct {
	// CPULimits and Budgets are by pool.
	CPULimits map[string]int64
	Budgets   map[string]int
	// MinAvailable is by workload. Such a workload is never scaled down, so each deletion is a disruption.
	MinAvailable map[string]int
	// Surging are the workloads that may run one more pod, and are never scaled down. No move may end their last ready pod.
	Surging sets.Set[string]
	// Warned are the instances that AWS gave notice about, to which no budget applies.
	Warned sets.Set[string]
}

// Verdict is what a history shows.
type Verdict struct {
	Violations []string
	// The counts tell whether the rules were put to the test.
	Launched, Terminated, Disrupted, Evicted, Surged int
}

// judge replays a history.
type judge struct {
	Rules
	Verdict
	now      time.Time
	reported sets.Set[string]

	claims map[string]*v1.NodeClaim
	pods   map[string]*corev1.Pod
	// owners gives the claim that recorded each instance, and nodes the instance's Node.
	owners, nodes map[string]string
	// cpus is the size that each claim had once it was launched.
	cpus  map[string]int64
	ended sets.Set[string]
}

// Judge checks the rules after every write and at every census.
func Judge(history History, rules Rules) Verdict {
	j := &judge{
		Rules: rules, reported: sets.New[string](), claims: map[string]*v1.NodeClaim{}, pods: map[string]*corev1.Pod{},
		owners: map[string]string{}, nodes: map[string]string{}, cpus: map[string]int64{},
	}
	for _, write := range history.Writes {
		if claim, ok := write.Object.(*v1.NodeClaim); ok {
			j.cpus[claim.Name] = claim.Status.Capacity.Cpu().Value()
		}
	}
	writes, censuses := history.Writes, history.Censuses
	for len(writes)+len(censuses) > 0 {
		if len(censuses) == 0 || len(writes) > 0 && writes[0].Revision <= censuses[0].Revision {
			j.write(writes[0])
			writes = writes[1:]
		} else {
			j.census(censuses[0])
			censuses = censuses[1:]
		}
	}
	return j.Verdict
}

func (j *judge) violation(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !j.reported.Has(text) {
		j.reported.Insert(text)
		j.Violations = append(j.Violations, j.now.UTC().Format(TimeFormat)+" "+text)
	}
}

// TimeFormat lines a run's reports up with the controller's log.
const TimeFormat = "15:04:05.000"

func (j *judge) write(write Write) {
	j.now = write.Time
	switch after := write.Object.(type) {
	case *v1.NodeClaim:
		before := j.claims[after.Name]
		if j.claims[after.Name] = after; write.Gone {
			delete(j.claims, after.Name)
		}
		j.checkOwner(before, after)
		if before == nil {
			j.checkLimit(poolOf(after))
		} else if before.DeletionTimestamp == nil && j.disrupting(after) {
			j.checkBudget(poolOf(after))
		}
	case *corev1.Pod:
		before := j.pods[after.Name]
		if j.pods[after.Name] = after; write.Gone {
			delete(j.pods, after.Name)
		}
		if before != nil && serving(before) && (write.Gone || !serving(after)) {
			j.checkAvailability(after)
			j.checkSuccessor(before)
		}
	}
}

func poolOf(claim *v1.NodeClaim) string { return claim.Labels[v1.LabelNodePool] }

// InstanceOf returns the id of the instance that a claim has recorded, or "".
func InstanceOf(claim *v1.NodeClaim) string {
	_, id := path.Split(claim.Status.ProviderID)
	return id
}

func serving(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
}

// claimsOf names the pool's claims that match.
func (j *judge) claimsOf(pool string, matches func(*v1.NodeClaim) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(j.claims)), func(name string) bool { return poolOf(j.claims[name]) != pool || !matches(j.claims[name]) })
}

func (j *judge) checkOwner(before, claim *v1.NodeClaim) {
	id := InstanceOf(claim)
	if before != nil && InstanceOf(before) != "" && InstanceOf(before) != id {
		j.violation("duplicate: claim %s went from instance %s to %q", claim.Name, InstanceOf(before), id)
	}
	if id == "" {
		return
	}
	if owner, owned := j.owners[id]; !owned {
		j.Launched++
	} else if owner != claim.Name {
		j.violation("duplicate: claims %s and %s both took instance %s", owner, claim.Name, id)
	}
	j.owners[id], j.nodes[id] = claim.Name, claim.Status.NodeName
}

// checkLimit is called when a claim is made. As the controller's limits do, it leaves out nodes that are being removed.
func (j *judge) checkLimit(pool string) {
	counted := j.claimsOf(pool, staying)
	var total int64
	for _, name := range counted {
		total += j.cpus[name]
	}
	if limit, limited := j.CPULimits[pool]; limited && total > limit {
		j.violation("limit: pool %s allows %d CPUs, and %v have %d", pool, limit, counted, total)
	}
}

// disrupting is true from the controller's own choice to delete a working node until it terminates the instance.
func (j *judge) disrupting(claim *v1.NodeClaim) bool {
	return claim.DeletionTimestamp != nil && !j.Warned.Has(InstanceOf(claim)) &&
		condition.IsTrue(claim, v1.ConditionInitialized) && !condition.IsTrue(claim, v1.ConditionInstanceTerminating)
}

func (j *judge) checkBudget(pool string) {
	j.Disrupted++
	if budget, limited := j.Budgets[pool]; limited && len(j.claimsOf(pool, j.disrupting)) > budget {
		j.violation("budget: pool %s lets %d nodes go at once, and %v are going", pool, budget, j.claimsOf(pool, j.disrupting))
	}
}

// checkAvailability is called when a pod stops serving.
func (j *judge) checkAvailability(left *corev1.Pod) {
	app := left.Labels[AppLabel]
	least, protected := j.MinAvailable[app]
	if !protected || j.lostToALaggingCache(left) {
		return
	}
	j.Evicted++
	available := 0
	for _, pod := range j.pods {
		if pod.Labels[AppLabel] == app && serving(pod) {
			available++
		}
	}
	if available < least {
		j.violation("availability: %s must keep %d pods, and had %d after %s was deleted", app, least, available, left.Name)
	}
}

// checkSuccessor is called when a pod stops serving, with its last state before that.
func (j *judge) checkSuccessor(left *corev1.Pod) {
	app := left.Labels[AppLabel]
	chosen := slices.ContainsFunc(slices.Collect(maps.Values(j.claims)), func(claim *v1.NodeClaim) bool {
		return claim.Status.NodeName == left.Spec.NodeName && !staying(claim) && !j.Warned.Has(InstanceOf(claim))
	})
	if !j.Surging.Has(app) || !ready(left) || !chosen {
		return
	}
	j.Surged++
	if !slices.ContainsFunc(slices.Collect(maps.Values(j.pods)), func(pod *corev1.Pod) bool { return pod.Labels[AppLabel] == app && ready(pod) }) {
		j.violation("outage: %s had no ready pod after a move ended %s", app, left.Name)
	}
}

func ready(pod *corev1.Pod) bool {
	return serving(pod) && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

// lostToALaggingCache recognises a race inside Kubernetes: its taint manager sees a new pod before it
// sees that the node has lost its unregistered taint. On a node that is being removed there is no such excuse.
func (j *judge) lostToALaggingCache(pod *corev1.Pod) bool {
	for _, claim := range j.claims {
		if claim.Status.NodeName == pod.Spec.NodeName && !staying(claim) {
			return false
		}
	}
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == "DeletionByTaintManager" })
}

func staying(claim *v1.NodeClaim) bool {
	return claim.DeletionTimestamp == nil && condition.Get(claim, v1.ConditionDisruptionReason) == nil
}

func (j *judge) census(census Census) {
	j.now = census.Time
	unrecorded := map[string][]string{}
	for _, id := range slices.Sorted(maps.Keys(census.Running)) {
		if owner, recorded := j.owners[id]; !recorded {
			unrecorded[census.Running[id]] = append(unrecorded[census.Running[id]], id)
		} else if j.claims[owner] == nil {
			j.violation("leak: instance %s runs on after its claim %s has gone", id, owner)
		}
	}
	for pool, ids := range unrecorded {
		if launching := j.claimsOf(pool, func(claim *v1.NodeClaim) bool { return InstanceOf(claim) == "" }); len(ids) > len(launching) {
			j.violation("duplicate: no claim has recorded the instances %v, and only %v of pool %s are launching", ids, launching, pool)
		}
	}
	for _, id := range sets.List(census.Ended.Difference(j.ended)) {
		j.Terminated++
		j.checkDrained(id)
	}
	j.ended = census.Ended
}

// checkDrained can come a moment late, because a dead kubelet leaves its pods as they were.
func (j *judge) checkDrained(id string) {
	for _, name := range slices.Sorted(maps.Keys(j.pods)) {
		pod := j.pods[name]
		pastGrace := pod.DeletionTimestamp != nil && pod.DeletionTimestamp.Time.Before(j.now)
		if pod.Spec.NodeName == j.nodes[id] && pod.Status.Phase == corev1.PodRunning && !pastGrace {
			j.violation("undrained: instance %s was terminated while it ran pod %s", id, name)
		}
	}
}
