package disruption

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/controller/machine"
	"joiner.dev/joiner/controller/state"
	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

// This file is a small Kubernetes: workloads, a scheduler that spreads, a provisioner, nodes that boot
// and drains. Objects are never changed in place, because the cache shares them.

const zone = "zone-a"

// monday is when every story starts, at noon.
var monday = time.Date(2026, time.January, 5, 12, 0, 0, 0, time.UTC)

// catalog has c, m and r types with 2, 4 and 8 GiB a CPU; m.4 has four CPUs. Spot costs 40%.
var catalog = func() []*model.InstanceType {
	var all []*model.InstanceType
	for _, family := range []struct {
		name  string
		gib   int64
		price float64
	}{{"c", 2, 0.04}, {"m", 4, 0.05}, {"r", 8, 0.065}} {
		for _, cpus := range []int64{2, 4, 8, 16} {
			name := fmt.Sprint(family.name, ".", cpus)
			size := quantities(cpus*1000, cpus*family.gib*1024)
			size[corev1.ResourcePods] = resource.MustParse("110")
			price := family.price * float64(cpus)
			all = append(all, &model.InstanceType{
				Name: name, Capacity: size, Allocatable: size,
				Labels: map[string]string{corev1.LabelInstanceTypeStable: name, corev1.LabelArchStable: "amd64", corev1.LabelOSStable: "linux"},
				Offerings: []model.Offering{
					{Zone: zone, CapacityType: v1.CapacityTypeOnDemand, Price: price, Available: true},
					{Zone: zone, CapacityType: v1.CapacityTypeSpot, Price: price * 0.4, Available: true},
				},
			})
		}
	}
	return all
}()

func quantities(milliCPU, mib int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(milliCPU, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(mib<<20, resource.BinarySI),
	}
}

type workload struct {
	MilliCPU, MiB int64
	Annotations   map[string]string
	NodeSelector  map[string]string
	// MaxUnavailable gives the workload a PDB.
	MaxUnavailable *int
	// Job pods run to completion, and are not replaced.
	Job bool
	// Stubborn pods go only to a node launched after they were created, whatever the engine expects.
	Stubborn bool
	// Tolerant pods tolerate every taint, so a drain leaves them and they end with their node.
	Tolerant bool
	Revision string

	replicas int
}

type fakeCluster struct {
	clock *clocktesting.FakeClock
	// state is the controller's cache. It sees a write at once, unless hidden is set.
	state  *state.State
	hidden bool
	unseen []func()

	pools     map[string]*v1.NodePool
	claims    map[string]*v1.NodeClaim
	nodes     map[string]*corev1.Node // under their claims' names
	pods      map[string]*corev1.Pod
	pdbs      map[string]*policyv1.PodDisruptionBudget
	workloads map[string]*workload

	bootTime  time.Duration
	serial    int
	launches  int
	evictions int
}

func newFakeCluster() *fakeCluster {
	c := &fakeCluster{
		clock: clocktesting.NewFakeClock(monday), bootTime: 5 * time.Second,
		pools: map[string]*v1.NodePool{}, claims: map[string]*v1.NodeClaim{}, nodes: map[string]*corev1.Node{},
		pods: map[string]*corev1.Pod{}, pdbs: map[string]*policyv1.PodDisruptionBudget{}, workloads: map[string]*workload{},
	}
	c.loadCache()
	return c
}

func (c *fakeCluster) now() time.Time { return c.clock.Now() }

// loadCache gives a new process its cache.
func (c *fakeCluster) loadCache() {
	c.state, c.unseen = state.NewState(c.clock, func(*awsv1.EC2NodeClass) model.Pool { return model.Pool{InstanceTypes: catalog} }), nil
	class := &awsv1.EC2NodeClass{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	condition.SetTrue(class, v1.ConditionReady, c.now())
	c.state.Observe(class)
	observeAll(c.state, c.pools)
	observeAll(c.state, c.claims)
	observeAll(c.state, c.nodes)
	observeAll(c.state, c.pods)
	observeAll(c.state, c.pdbs)
}

func observeAll[T client.Object](state *state.State, objects map[string]T) {
	for _, object := range objects {
		state.Observe(object)
	}
}

func (c *fakeCluster) deliver(change func()) {
	if c.unseen = append(c.unseen, change); !c.hidden {
		for _, change := range c.unseen {
			change()
		}
		c.unseen = nil
	}
}

func put[T client.Object](c *fakeCluster, store map[string]T, object T) {
	store[object.GetName()] = object
	c.deliver(func() { c.state.Observe(object) })
}

func update[T client.Object](c *fakeCluster, store map[string]T, name string, change func(T)) {
	if old, exists := store[name]; exists {
		object := old.DeepCopyObject().(T)
		change(object)
		put(c, store, object)
	}
}

func erase[T client.Object](c *fakeCluster, store map[string]T, name string) {
	if object, exists := store[name]; exists {
		delete(store, name)
		c.deliver(func() { c.state.Forget(object) })
	}
}

func inOrder[T any](store map[string]T) []T {
	values := make([]T, 0, len(store))
	for _, name := range slices.Sorted(maps.Keys(store)) {
		values = append(values, store[name])
	}
	return values
}

func (c *fakeCluster) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(c.now())}
}

func (c *fakeCluster) unique(prefix string) string {
	c.serial++
	return fmt.Sprintf("%s-%05d", prefix, c.serial)
}

func (c *fakeCluster) editPool(name string, change func(*v1.NodePool)) {
	if c.pools[name] == nil {
		pool := &v1.NodePool{ObjectMeta: c.meta(name)}
		pool.Spec.Template.Spec.NodeClassRef = v1.EC2NodeClassRef("default")
		pool.Spec.Template.Spec.Requirements = []v1.Requirement{{Key: v1.LabelCapacityType, Operator: corev1.NodeSelectorOpIn, Values: []string{v1.CapacityTypeOnDemand}}}
		c.pools[name] = pool
	}
	update(c, c.pools, name, func(pool *v1.NodePool) {
		change(pool)
		pool.Generation++
	})
}

func (c *fakeCluster) launch(name string, pool *v1.NodePool, option model.Option) {
	claim := &v1.NodeClaim{ObjectMeta: c.meta(name)}
	claim.Labels = maps.Clone(option.InstanceType.Labels)
	maps.Copy(claim.Labels, map[string]string{
		v1.LabelNodePool: pool.Name, v1.LabelCapacityType: option.Offering.CapacityType, corev1.LabelTopologyZone: zone,
	})
	template := pool.Spec.Template.Spec
	claim.Spec = v1.NodeClaimSpec{NodeClassRef: template.NodeClassRef, ExpireAfter: template.ExpireAfter, TerminationGracePeriod: template.TerminationGracePeriod}
	claim.Status = v1.NodeClaimStatus{ProviderID: "aws:///" + name, Capacity: option.InstanceType.Capacity, Allocatable: option.InstanceType.Allocatable}
	condition.SetTrue(claim, v1.ConditionLaunched, c.now())
	put(c, c.claims, claim)
}

func (c *fakeCluster) join(name string) {
	claim := c.claims[name]
	node := &corev1.Node{ObjectMeta: c.meta(name), Spec: corev1.NodeSpec{ProviderID: claim.Status.ProviderID}}
	node.Labels = maps.Clone(claim.Labels)
	maps.Copy(node.Labels, map[string]string{corev1.LabelHostname: name, v1.LabelRegistered: "true", v1.LabelInitialized: "true"})
	node.Status = corev1.NodeStatus{Capacity: claim.Status.Capacity, Allocatable: claim.Status.Allocatable,
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}
	put(c, c.nodes, node)
	update(c, c.claims, name, func(claim *v1.NodeClaim) {
		claim.Status.NodeName = name
		condition.SetTrue(claim, v1.ConditionRegistered, c.now())
		condition.SetTrue(claim, v1.ConditionInitialized, c.now())
	})
}

func (c *fakeCluster) addNode(name, pool, instanceType, capacityType string) {
	found := catalog[slices.IndexFunc(catalog, func(t *model.InstanceType) bool { return t.Name == instanceType })]
	offering := slices.IndexFunc(found.Offerings, func(o model.Offering) bool { return o.CapacityType == capacityType })
	c.launch(name, c.pools[pool], model.Option{InstanceType: found, Offering: &found.Offerings[offering]})
	c.join(name)
}

// addBuffer keeps room for one pod of the workload, until the next restart.
func (c *fakeCluster) addBuffer(name string) {
	w := c.workloads[name]
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
	pod.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: quantities(w.MilliCPU, w.MiB)}}}
	c.state.Extend(func(snapshot *model.Snapshot) { snapshot.Pending = append(snapshot.Pending, pod) })
}

// carryOut launches a plan as the provisioner does.
func (c *fakeCluster) carryOut(plan model.Plan) (launched []string) {
	placements := slices.Clone(plan.Placements)
	for _, node := range plan.NewNodes {
		name := c.unique(node.Pool.Name)
		c.launch(name, node.Pool, node.Options[0])
		c.state.Assume(c.claims[name])
		c.launches++
		launched = append(launched, name)
		for _, pod := range node.Pods {
			placements = append(placements, model.Placement{Pod: pod, Node: name})
		}
	}
	for _, placement := range placements {
		c.state.Expect(map[types.NamespacedName]string{client.ObjectKeyFromObject(placement.Pod): placement.Node})
		c.state.Nominate(20*time.Second, placement.Node)
	}
	return launched
}

func (c *fakeCluster) addPod(name, node string) {
	w := c.workloads[name]
	revision := cmp.Or(w.Revision, "1")
	pod := &corev1.Pod{ObjectMeta: c.meta(c.unique(name))}
	pod.Namespace, pod.Annotations = "default", w.Annotations
	pod.Labels = map[string]string{"app": name, "pod-template-hash": revision}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: name + "-" + revision, Controller: new(true)}}
	pod.Spec = corev1.PodSpec{NodeSelector: w.NodeSelector, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: quantities(w.MilliCPU, w.MiB)}}}}
	if w.Tolerant {
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	if w.Job {
		pod.Spec.RestartPolicy, pod.OwnerReferences[0].Kind = corev1.RestartPolicyNever, "Job"
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}}
	put(c, c.pods, pod)
	if node != "" {
		c.bind(pod, node)
	}
}

func (c *fakeCluster) bind(pod *corev1.Pod, node string) {
	now := metav1.NewTime(c.now())
	update(c, c.pods, pod.Name, func(pod *corev1.Pod) {
		pod.Spec.NodeName = node
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &now, Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: now}, {Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	})
	c.podEvent(c.pods[pod.Name])
}

func (c *fakeCluster) deletePod(pod *corev1.Pod) {
	erase(c, c.pods, pod.Name)
	c.podEvent(pod)
}

func (c *fakeCluster) podEvent(pod *corev1.Pod) {
	if claim := c.claims[pod.Spec.NodeName]; claim != nil && eligibility.RestartsTimer(pod, c.pools[claim.Labels[v1.LabelNodePool]], c.now()) {
		update(c, c.claims, claim.Name, func(claim *v1.NodeClaim) { claim.Status.LastPodEventTime = metav1.NewTime(c.now()) })
	}
	c.updatePDB(pod.Labels["app"])
}

func (c *fakeCluster) podsWhere(matches func(*corev1.Pod) bool) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, pod := range c.pods {
		if matches(pod) {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

func (c *fakeCluster) podsOn(node string) []*corev1.Pod {
	return c.podsWhere(func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
}

func (c *fakeCluster) podsOf(app string) []*corev1.Pod {
	return c.podsWhere(func(pod *corev1.Pod) bool { return pod.Labels["app"] == app })
}

func (c *fakeCluster) updatePDB(app string) {
	w := c.workloads[app]
	if w.MaxUnavailable == nil {
		return
	}
	running := len(c.podsWhere(func(pod *corev1.Pod) bool { return pod.Labels["app"] == app && pod.Spec.NodeName != "" }))
	pdb := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: app}}
	pdb.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
	pdb.Spec.MaxUnavailable = new(intstr.FromInt(*w.MaxUnavailable))
	pdb.Status.DisruptionsAllowed = int32(max(0, *w.MaxUnavailable-max(0, w.replicas-running)))
	put(c, c.pdbs, pdb)
}

func (c *fakeCluster) deleteClaim(name string) {
	update(c, c.claims, name, func(claim *v1.NodeClaim) {
		claim.DeletionTimestamp = cmp.Or(claim.DeletionTimestamp, new(metav1.NewTime(c.now())))
	})
}

// step lets everything but the disruption controller act once.
func (c *fakeCluster) step() {
	for _, claim := range inOrder(c.claims) {
		switch expiry := eligibility.Expiry(claim); {
		case claim.DeletionTimestamp != nil:
			c.drain(claim)
		case !expiry.IsZero() && !c.now().Before(expiry):
			c.deleteClaim(claim.Name)
		case c.nodes[claim.Name] == nil && c.now().Sub(claim.CreationTimestamp.Time) >= c.bootTime:
			c.join(claim.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.workloads)) {
		w, pods := c.workloads[name], c.podsOf(name)
		for _, pod := range pods[min(len(pods), w.replicas):] {
			c.deletePod(pod)
		}
		for i := len(pods); i < w.replicas && !w.Job; i++ {
			c.addPod(name, "")
		}
	}
	c.schedule()
	c.provision()
}

func largestFirst(pods []*corev1.Pod) []*corev1.Pod {
	size := func(pod *corev1.Pod) int64 {
		requests := pod.Spec.Containers[0].Resources.Requests
		return requests.Cpu().MilliValue() + requests.Memory().Value()>>22
	}
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(size(b), size(a)) })
	return pods
}

func (c *fakeCluster) drain(claim *v1.NodeClaim) {
	if !machine.HasTaint(c.nodes[claim.Name], v1.DisruptedTaint()) {
		update(c, c.nodes, claim.Name, func(node *corev1.Node) { machine.SetTaint(node, v1.DisruptedTaint(), true) })
	}
	period, forced := claim.Spec.TerminationGracePeriod.Value()
	forced = forced && c.now().Sub(claim.DeletionTimestamp.Time) >= period
	evictable := func() []*corev1.Pod { return slices.DeleteFunc(c.podsOn(claim.Name), eligibility.LeftByDrain) }
	for _, pod := range largestFirst(evictable()) {
		if pdb := c.pdbs[pod.Labels["app"]]; forced || eligibility.DoNotDisrupt(pod, c.now()) == nil && (pdb == nil || pdb.Status.DisruptionsAllowed > 0) {
			c.deletePod(pod)
			c.evictions++
		}
	}
	switch {
	case condition.IsTrue(claim, v1.ConditionInstanceTerminating):
		for _, pod := range c.podsOn(claim.Name) {
			c.deletePod(pod)
		}
		erase(c, c.nodes, claim.Name)
		erase(c, c.claims, claim.Name)
	case len(evictable()) == 0 && c.now().Sub(claim.DeletionTimestamp.Time) >= 5*time.Second:
		update(c, c.claims, claim.Name, func(claim *v1.NodeClaim) { condition.SetTrue(claim, v1.ConditionInstanceTerminating, c.now()) })
	}
}

// room is what is free on each node that takes pods, in thousandths of a CPU and in bytes.
func (c *fakeCluster) room() map[string][2]int64 {
	free := map[string][2]int64{}
	for name, node := range c.nodes {
		if eligibility.Ready(node) && !machine.HasTaint(node, v1.DisruptedTaint()) {
			free[name] = amounts(node.Status.Allocatable)
		}
	}
	for _, pod := range c.pods {
		if left, open := free[pod.Spec.NodeName]; open {
			free[pod.Spec.NodeName] = minus(left, needs(pod))
		}
	}
	return free
}

func amounts(list corev1.ResourceList) [2]int64 {
	return [2]int64{list.Cpu().MilliValue(), list.Memory().Value()}
}
func needs(pod *corev1.Pod) [2]int64 { return amounts(pod.Spec.Containers[0].Resources.Requests) }
func minus(a, b [2]int64) [2]int64   { return [2]int64{a[0] - b[0], a[1] - b[1]} }
func solvent(a [2]int64) bool        { return a[0] >= 0 && a[1] >= 0 }

// schedule prefers the emptiest node, as kube-scheduler does, and knows nothing of any plan.
func (c *fakeCluster) schedule() {
	pending := largestFirst(c.podsOn(""))
	if len(pending) == 0 {
		return
	}
	free, nodes := c.room(), inOrder(c.nodes)
	for _, pod := range pending {
		best, bestScore := "", -10.0
		for _, node := range nodes {
			left, open := free[node.Name]
			if left = minus(left, needs(pod)); !open || !solvent(left) || !c.accepts(pod, node) {
				continue
			}
			size := amounts(node.Status.Allocatable)
			score := float64(left[0])/float64(size[0]) + float64(left[1])/float64(size[1])
			if machine.HasTaint(node, retiringTaint) {
				score -= 5
			}
			if score > bestScore {
				best, bestScore = node.Name, score
			}
		}
		if best != "" {
			free[best] = minus(free[best], needs(pod))
			c.bind(pod, best)
		}
	}
}

func (c *fakeCluster) accepts(pod *corev1.Pod, node *corev1.Node) bool {
	for key, value := range pod.Spec.NodeSelector {
		if node.Labels[key] != value {
			return false
		}
	}
	return !c.workloads[pod.Labels["app"]].Stubborn || !c.claims[node.Name].CreationTimestamp.Before(&pod.CreationTimestamp)
}

func (c *fakeCluster) provision() {
	if len(c.unseen) > 0 {
		return
	}
	snapshot := c.state.Snapshot()
	for _, pool := range snapshot.Pools {
		if !pool.NodePool.IsStatic() {
			continue
		}
		all, staying := int64(0), int64(0)
		for i := range snapshot.Nodes {
			if node := &snapshot.Nodes[i]; eligibility.PoolName(node) == pool.NodePool.Name {
				if all++; !node.Removing {
					staying++
				}
			}
		}
		limit, limited := pool.NodePool.Spec.Limits[v1.ResourceNodes]
		if staying < *pool.NodePool.Spec.Replicas && (!limited || all < limit.Value()) {
			if node, reason := solver.StaticNode(snapshot, &pool, model.Settings{}); reason == nil {
				c.carryOut(model.Plan{NewNodes: []*model.NewNode{node}})
			}
		}
	}
	if !slices.ContainsFunc(snapshot.Pending, unbound) {
		return
	}
	for _, pod := range snapshot.Pending {
		key := client.ObjectKeyFromObject(pod)
		hint := snapshot.Hints[key]
		for _, node := range inOrder(c.nodes) {
			if unbound(pod) && !c.accepts(pod, node) {
				hint.AvoidNodes = append(hint.AvoidNodes, node.Name)
			}
		}
		snapshot.Hints[key] = hint
	}
	c.carryOut(solver.Provision(snapshot, model.Settings{}))
}

func (c *fakeCluster) hourlyCost() (cost float64) {
	for _, claim := range c.claims {
		for _, t := range catalog {
			for _, offering := range t.Offerings {
				if t.Name == claim.Labels[corev1.LabelInstanceTypeStable] && offering.CapacityType == claim.Labels[v1.LabelCapacityType] {
					cost += offering.Price
				}
			}
		}
	}
	return cost
}
