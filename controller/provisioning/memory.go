package provisioning

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/controller/state"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// memory follows each pending pod from round to round.
type memory struct {
	settings model.Settings
	state    *state.State

	pods map[types.NamespacedName]*record
	// heirs holds, by owner, the records of pods that went away without a node. The owner's next pod
	// takes one over, with its planned place and its failures.
	heirs map[types.UID][]*record
	// known names the nodes of the last review. It is nil before the first.
	known sets.Set[string]
	// lastBind is when the scheduler last bound a pod that had been waiting.
	lastBind time.Time
}

const inheritanceWindow = 5 * time.Minute

// record is what is known of one pending pod.
type record struct {
	uid, owner types.UID
	// moving is set for a pod that still runs on a node that is being removed.
	moving bool
	left   time.Time

	// node is where the pod is expected, and wave holds that node if it was booting.
	node string
	wave *wave
	// fitsSince is since when the pod has been expected on nodes that are up.
	fitsSince time.Time
	// bought is the last node launched for the pod, until it has been judged.
	bought  string
	counted bool

	setbacks
}

// review is what one round needs to know beyond its snapshot.
type review struct {
	hints map[types.NamespacedName]model.Hint
	// held pods keep their planned place, but must not cause a launch yet.
	held sets.Set[*corev1.Pod]
	// paused pods get no more nodes for now, for the given reason.
	paused []model.Unschedulable
	// disagreements are pods that a node was expected to take and did not.
	disagreements []model.Unschedulable
	// awaited names the nodes on which real pods are expected.
	awaited sets.Set[string]
}

func newMemory(settings model.Settings, state *state.State) *memory {
	return &memory{settings: settings, state: state, pods: map[types.NamespacedName]*record{}, heirs: map[types.UID][]*record{}}
}

// review brings the memory up to date with a snapshot, whose hints say where pods were last planned.
func (m *memory) review(snapshot *model.Snapshot, now time.Time) review {
	nodes := make(map[string]*model.Node, len(snapshot.Nodes))
	for i := range snapshot.Nodes {
		nodes[snapshot.Nodes[i].Name] = &snapshot.Nodes[i]
	}
	m.noteDepartures(snapshot.Pending, now)
	m.notePlans(snapshot, nodes, now)

	result := review{hints: map[types.NamespacedName]model.Hint{}, held: sets.New[*corev1.Pod](), awaited: sets.New[string]()}
	j := newJudge(snapshot, nodes, m.settings, now, m.lastBind)
	updated := sets.New[*wave]()
	for _, pod := range snapshot.Pending {
		key := client.ObjectKeyFromObject(pod)
		r := m.pods[key]
		if r.wave != nil && !updated.Has(r.wave) {
			updated.Insert(r.wave)
			r.wave.update(nodes, now)
		}
		if node := nodes[r.node]; r.node != "" && (node == nil || node.Removing) {
			r.unassign()
		}
		if finding := j.examine(pod, r); finding != "" {
			result.disagreements = append(result.disagreements, model.Unschedulable{Pod: pod, Reason: model.Reason{Code: reasonNotScheduled, Message: finding}})
		}
		paused := now.Before(r.pausedUntil)
		switch {
		case r.wave.inFlight(now, m.lastBind), paused && r.node != "" && !isUp(nodes[r.node]):
			result.held.Insert(pod)
		case paused:
			r.unassign()
			result.paused = append(result.paused, model.Unschedulable{Pod: pod, Reason: r.pauseReason()})
		}
		if r.node != "" && !model.Virtual(pod) {
			result.awaited.Insert(r.node)
		}
		if avoid := j.avoided(r); r.node != "" || len(avoid)+len(r.avoidTypes) > 0 {
			result.hints[key] = model.Hint{Node: r.node, AvoidNodes: avoid, AvoidInstanceTypes: r.avoidTypes}
		}
	}
	return result
}

func (m *memory) noteDepartures(pending []*corev1.Pod, now time.Time) {
	present := make(map[types.NamespacedName]types.UID, len(pending))
	for _, pod := range pending {
		present[client.ObjectKeyFromObject(pod)] = pod.UID
	}
	for key, r := range m.pods {
		if uid, ok := present[key]; ok && uid == r.uid {
			continue
		}
		pod := m.state.Pod(key)
		alive := pod != nil && pod.UID == r.uid && pod.DeletionTimestamp == nil
		switch {
		case alive && pod.Spec.NodeName == "" && pod.Status.Phase == corev1.PodPending:
			continue // It is preempting others, and may be back.
		case alive && pod.Spec.NodeName != "" && !r.moving:
			m.lastBind = now
			if r.wave != nil {
				r.wave.progress = now
			}
		case r.owner != "":
			r.left = now
			m.heirs[r.owner] = append(m.heirs[r.owner], r)
		}
		delete(m.pods, key)
	}
	for owner, records := range m.heirs {
		m.heirs[owner] = slices.DeleteFunc(records, func(r *record) bool { return now.Sub(r.left) > inheritanceWindow })
	}
	maps.DeleteFunc(m.heirs, func(_ types.UID, records []*record) bool { return len(records) == 0 })
}

// notePlans gives each pending pod a record, with the node on which the last plan put it.
func (m *memory) notePlans(snapshot *model.Snapshot, nodes map[string]*model.Node, now time.Time) {
	configurations := map[string]string{}
	for _, pool := range snapshot.Pools {
		configurations[pool.NodePool.Name] = m.state.Configuration(pool.NodePool)
	}
	fresh := map[string]*wave{}
	for _, pod := range snapshot.Pending {
		r := m.recordOf(pod)
		if r.pool != "" && r.configuration != configurations[r.pool] {
			r.setbacks = setbacks{} // The edit may have cured them.
		}
		if planned := snapshot.Hints[client.ObjectKeyFromObject(pod)].Node; planned != "" && planned != r.node {
			m.assign(r, nodes[planned], fresh, now)
		}
		r.configuration = configurations[r.pool]
	}
	if m.known == nil {
		m.resume(snapshot)
	}
	m.known = sets.KeySet(nodes)
}

func (m *memory) recordOf(pod *corev1.Pod) *record {
	key := client.ObjectKeyFromObject(pod)
	r := m.pods[key]
	if r == nil {
		r = &record{}
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
			if records := m.heirs[owner.UID]; len(records) > 0 {
				r, m.heirs[owner.UID] = records[len(records)-1], records[:len(records)-1]
				r.fitsSince = time.Time{}
			}
			r.owner = owner.UID
		}
		m.pods[key] = r
	}
	r.uid, r.moving = pod.UID, pod.Spec.NodeName != ""
	return r
}

// assign puts a pod that waits for a booting node in the fresh wave of that node's pool.
func (m *memory) assign(r *record, node *model.Node, fresh map[string]*wave, now time.Time) {
	if node == nil {
		r.unassign()
		return
	}
	r.node = node.Name
	if node.Claim == nil {
		return
	}
	pool := node.Claim.Labels[v1.LabelNodePool]
	if m.known != nil && !m.known.Has(node.Name) {
		r.bought, r.counted, r.pool = node.Name, false, pool
	}
	if !isUp(node) {
		r.fitsSince = time.Time{} // The scheduler cannot have spurned it yet, even if others of its wave are up.
	}
	if (!isUp(node) || r.bought == node.Name) && !r.wave.has(node.Name) {
		if fresh[pool] == nil {
			fresh[pool] = newWave(now)
		}
		r.wave, r.fitsSince = fresh[pool], time.Time{}
		r.wave.nodes[node.Name] = false
	}
}

func (r *record) unassign() {
	r.node, r.wave, r.fitsSince = "", nil, time.Time{}
}

// unplaced notes that the last plan had no place for the pod.
func (m *memory) unplaced(pod *corev1.Pod) {
	if r := m.pods[client.ObjectKeyFromObject(pod)]; r != nil {
		r.unassign()
	}
}

// resume stands in for the memory of an earlier leader: nodes that are booting were probably launched
// for the pods that are older, in a packing that a new plan might not find again.
func (m *memory) resume(snapshot *model.Snapshot) {
	inherited := newWave(time.Time{})
	for i := range snapshot.Nodes {
		if node := &snapshot.Nodes[i]; !isUp(node) && !node.Removing {
			inherited.nodes[node.Name] = false
			if node.Claim.CreationTimestamp.After(inherited.progress) {
				inherited.progress = node.Claim.CreationTimestamp.Time
			}
		}
	}
	for _, pod := range snapshot.Pending {
		if r := m.pods[client.ObjectKeyFromObject(pod)]; len(inherited.nodes) > 0 && r.wave == nil && !pod.CreationTimestamp.After(inherited.progress) {
			r.wave = inherited
		}
	}
}
