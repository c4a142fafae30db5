package virtual

import (
	"cmp"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/engine/image"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/repair"
	"joiner.dev/joiner/internal/snapshot"
)

// handover is how long a cluster has no leader. A real one, which must win the lease and fill its caches, takes longer.
const handover = time.Second

const exclusiveClaim = "exclusive"

// faults are what AWS, the network and the controller's own host do to a world.
type faults struct {
	// struck counts the faults that took effect, by kind.
	struck map[string]int

	// failIn counts down the writes until one fails. With crash, that is the leader's end.
	failIn     int
	crash      bool
	leaderFrom time.Time
	leaders    uint64
	// locked names a claim that the API server refuses to delete.
	locked string

	// soldOut are patterns of the offerings that EC2 has run out of, and avoided those that the controller has learned of.
	soldOut []string
	avoided map[string]time.Time
	shifted []string
	// broken says what is wrong with the nodes of an image, or with "*" those of any; see breakNode.
	broken map[string]string
	// balancer is set if every node is the target of a load balancer.
	balancer bool

	// While lagging, the controller's cache misses new pods and the edits of pools.
	lagging    bool
	unseenPods sets.Set[types.UID]
	stalePools map[string]*v1.NodePool
}

func newFaults() faults {
	return faults{
		struck: map[string]int{}, broken: map[string]string{}, avoided: map[string]time.Time{},
		unseenPods: sets.New[types.UID](), stalePools: map[string]*v1.NodePool{},
	}
}

func (w *world) fails(task action.Task, write action.Action) bool {
	if w.now.Before(w.leaderFrom) {
		return true
	}
	w.failIn--
	if deletion, deletes := write.(action.DeleteClaims); w.failIn != 0 && (!deletes || deletion.Claims[0].Name != w.locked) {
		return false
	}
	w.disturbed()
	if w.crash && w.failIn == 0 {
		w.struck["crash at a write"]++
		w.restart()
		return true
	}
	w.struck["failed write"]++
	outcome := model.Outcome{Kind: model.TaskFailed, Task: task.Key, Message: "the API server did not answer"}
	if _, creates := write.(action.CreateClaims); creates {
		outcome.Kind = model.ClaimNotCreated
	}
	w.report(outcome)
	return true
}

// restart brings a new leader, which has a fresh cache and knows only what the cluster's objects say.
func (w *world) restart() {
	w.struck["new leader"]++
	w.leaders++
	w.leaderFrom, w.autoscaler.memory, w.autoscaler.outcomes = w.now.Add(handover), engine.NewMemory(w.leaders), nil
	w.catchUp()
}

func (w *world) catchUp() {
	w.lagging = false
	clear(w.unseenPods)
	clear(w.stalePools)
	w.changed()
}

// distort turns the truth into what the controller sees. Only a rereading gets past its cache.
func (w *world) distort(s *model.Snapshot) {
	s.ShiftedZones = w.shifted
	s.Storage.Claims[types.NamespacedName{Namespace: "default", Name: exclusiveClaim}] = &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}, StorageClassName: new("disk"),
	}}
	s.Storage.Classes["disk"] = &storagev1.StorageClass{VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)}
	if w.balancer {
		s.LoadBalancers = snapshot.LoadBalancers([]*corev1.Service{{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}}}, nil)
	}
	if !w.lagging {
		return
	}
	w.struck["step on a stale cache"]++
	unseen := func(p *corev1.Pod) bool { return w.unseenPods.Has(p.UID) }
	rereading := false
	for i := range s.Nodes {
		if n := &s.Nodes[i]; n.Live {
			rereading = true
		} else {
			n.Pods = slices.DeleteFunc(slices.Clone(n.Pods), unseen)
		}
	}
	s.Pending = slices.DeleteFunc(slices.Clone(s.Pending), unseen)
	for i, pool := range s.Pools {
		if old := w.stalePools[pool.NodePool.Name]; old != nil && !rereading {
			stale := *pool.NodePool
			stale.Spec = old.Spec
			s.Pools[i].NodePool = &stale
		}
	}
}

// onLiveObjects points a write that was decided on a stale pool at the real one.
func (w *world) onLiveObjects(write action.Action) action.Action {
	if a, annotates := write.(action.AnnotatePool); annotates && w.pools[a.Pool.Name] != nil {
		a.Pool = w.pools[a.Pool.Name]
		return a
	}
	return write
}

// purchase falls back from offering to offering, as a fleet request does.
func (w *world) purchase(claim *v1.NodeClaim, options []model.Option) (model.Option, bool) {
	for _, option := range options {
		offering := offeringOf(option.NodeLabels())
		if !slices.ContainsFunc(w.soldOut, func(pattern string) bool { matches, _ := path.Match(pattern, offering); return matches }) {
			w.logf("launch %s: %s", w.alias(claim.Name), offering)
			return option, true
		}
		w.struck["sold-out offering"]++
		w.disturbed()
		w.avoid(offering)
	}
	w.logf("launch %s: no capacity", w.alias(claim.Name))
	return model.Option{}, false
}

// avoid keeps an offering out of plans and launches for a while, as the controller does.
func (w *world) avoid(offering string) {
	w.avoided[offering] = w.now.Add(backoff.UnavailableOffering)
	w.refreshCatalog()
	w.after(backoff.UnavailableOffering, w.refreshCatalog)
}

func (w *world) refreshCatalog() {
	w.classes["default"].launches = model.Pool{Cache: &model.Cache{}, InstanceTypes: catalog(func(offering string) bool { return !w.now.Before(w.avoided[offering]) })}
}

// interrupt sends a spot notice, and takes the instance two minutes later.
func (w *world) interrupt(n *node) {
	w.struck["spot notice"]++
	response := repair.Respond(&model.Node{Name: n.claim.Name, Claim: n.claim, Node: n.object}, repair.Notice{Kind: repair.SpotInterrupted, At: w.now}, nil, w.Settings)
	w.logEvents(response.Events, nil)
	if response.AvoidOffering {
		w.avoid(offeringOf(n.claim.Labels))
	}
	for _, write := range response.Task.Actions {
		w.logAround(write, func() { w.do(write) })
	}
	w.changed()
	w.after(2*time.Minute, func() {
		if !n.ended {
			w.logf("EC2 takes %s%s", w.alias(n.claim.Name), prefixed(" with ", appsOf(n.pods)))
			n.ended = true
			w.disturbed()
			w.stopKubelet(n)
		}
	})
}

// killKubelet also deletes the node's pods once their default toleration of five minutes is over.
func (w *world) killKubelet(n *node) {
	w.struck["dead kubelet"]++
	w.stopKubelet(n)
	w.after(5*time.Minute, func() {
		for _, p := range slices.Clone(n.pods) {
			if !w.apps[appOf(p)].Tolerant && !p.group.isDaemon() {
				w.disturbed()
				w.deletePod(p, p.group.grace)
			}
		}
	})
}

// setImage drifts the node, unless the image is the class's.
func (w *world) setImage(n *node, image string) {
	n.claim.Status.ImageID = image
	w.checkDrift(n)
	w.changed()
}

// release publishes an image of that age, and has the class look for images from then on, as its reconciler does.
func (w *world) release(id string, age time.Duration) {
	class := w.classes["default"]
	class.found = image.Found{Images: []awsv1.AMI{{ID: id}}, Created: w.now.Add(-age)}
	w.selectImages(class)
	w.after(max(0, image.DefaultSoak-age), func() { w.selectImages(class) })
}

// breakNode gives a node that has just joined the fault of its image. A startup taint is never removed.
func (w *world) breakNode(n *node) {
	fault := cmp.Or(w.broken[n.claim.Status.ImageID], w.broken["*"])
	w.struck["node with a bad image"] += number(fault != "" && fault != "none")
	uninitialize := func(step, reason, message string) {
		condition.SetUnknown(n.claim, step, reason, message, w.stamp().Time)
		condition.Remove(n.claim, v1.ConditionInitialized)
	}
	switch {
	case fault == "never-joins":
		n.object, n.claim.Status.NodeName, w.autoscaler.outcomes = nil, "", w.autoscaler.outcomes[:len(w.autoscaler.outcomes)-1]
		uninitialize(v1.ConditionRegistered, v1.ReasonNodeNotFound, "the instance has not joined the cluster")
	case fault == "turns-not-ready":
		w.after(15*time.Second, func() { w.killKubelet(n) })
	case fault == "breaks-pods":
		n.breaksPods = true
	case len(n.claim.Spec.StartupTaints) > 0:
		n.object.Spec.Taints = append(n.object.Spec.Taints, n.claim.Spec.StartupTaints...)
		delete(n.object.Labels, v1.LabelInitialized)
		condition.SetUnknown(n.claim, v1.ConditionInitialized, "StartupTaintsExist", "the startup taint has not been removed", w.stamp().Time)
	}
}

// mendNodes lets the pods on nodes that broke them become ready.
func (w *world) mendNodes() {
	for _, n := range w.nodes {
		for _, p := range n.pods {
			if n.breaksPods && !n.unreachable && p.DeletionTimestamp == nil {
				w.setReady(p, true)
			}
		}
		n.breaksPods = false
	}
}

// agentReports has a node that stays Ready report a fault, as the monitoring agent would.
func (w *world) agentReports(n *node) {
	n.object.Status.Conditions = append(n.object.Status.Conditions, corev1.NodeCondition{Type: "KernelReady", Status: corev1.ConditionFalse, LastTransitionTime: w.stamp()})
}

// endInstance terminates an instance behind the controller's back. EC2 sends word, while the Node still looks Ready.
func (w *world) endInstance(n *node) {
	n.ended, n.unreachable = true, true
	for _, write := range repair.Respond(&model.Node{Name: n.claim.Name, Claim: n.claim, Node: n.object}, repair.Notice{Kind: repair.Terminated, At: w.now}, nil, w.Settings).Task.Actions {
		w.logAround(write, func() { w.do(write) })
	}
}
