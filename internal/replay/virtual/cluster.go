// Package virtual is a Kubernetes cluster on EC2 in virtual time, with the real engine as its autoscaler.
//
// It has the controllers of Deployments, ReplicaSets, StatefulSets, DaemonSets, Jobs and PodDisruptionBudgets, the
// filters, scores and preemption of kube-scheduler, kubelets that run pods by the clock, and instances that take time to
// boot. Everything happens in timers. After the timers of one instant the controllers run until nothing changes, and the
// engine steps when it has asked to or something has changed. Ties are broken by a seeded source, so runs repeat.
package virtual

import (
	"container/heap"
	"math/rand/v2"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"joiner.dev/joiner/internal/api/bufferv1beta1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/api/v1alpha1"
	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/commitment"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/instancetype"
)

// Epoch is the time at which a cluster starts. It is a Monday at midnight in UTC, for the sake of budgets' schedules.
var Epoch = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)

// Options describe a cluster.
type Options struct {
	// Market gives the instance types, zones and prices. The zero value has the built-in ones.
	instancetype.Market
	Settings engine.Settings
	// BootTime is how long an instance takes to join.
	BootTime time.Duration
	// MostAllocated has the scheduler prefer full nodes to empty ones.
	MostAllocated bool
}

// Cluster is not safe for concurrent use.
type Cluster struct {
	Options
	now    time.Time
	timers timers
	random *rand.Rand
	serial int

	pools       map[string]*v1.NodePool
	classes     map[string]*class
	overlays    map[string]*v1alpha1.NodeOverlay
	buffers     map[key]*bufferv1beta1.CapacityBuffer
	namespaces  map[string]*corev1.Namespace
	priorities  map[string]*schedulingv1.PriorityClass
	budgets     map[key]*budget
	workloads   map[key]workload
	daemonSets  []*daemonSet
	deployments []*deployment
	// commitments last for as long as the cluster does.
	commitments []*commitment.Commitment

	// nodes are in the order of their claims' creation.
	nodes []*node
	pods  map[types.UID]*pod
	groupIndex
	// unsynced are the workloads whose controllers must run.
	unsynced []workload

	scheduler  scheduler
	autoscaler autoscaler
	totals     Totals
	hooks      hooks
}

// hooks are where tests watch the cluster and bring faults into it.
type hooks struct {
	step     func(*model.Snapshot, engine.Settings, *engine.Memory) engine.Result
	carryOut func(action.Task)
	// purchase returns the option that EC2 sells for the claim, or false if it has none.
	purchase func(*v1.NodeClaim, []model.Option) (model.Option, bool)
	// joined, if set, may break a node as it comes up.
	joined func(*node)
	// admits, if set, is a filter of the scheduler's that the engine does not know.
	admits func(*pod, *node) bool
}

type key struct{ kind, namespace, name string }

// New returns an empty cluster at the Epoch.
func New(options Options) *Cluster {
	c := &Cluster{
		Options: options, now: Epoch, random: rand.New(rand.NewPCG(1, 1)),
		pools: map[string]*v1.NodePool{}, classes: map[string]*class{}, overlays: map[string]*v1alpha1.NodeOverlay{},
		buffers: map[key]*bufferv1beta1.CapacityBuffer{}, namespaces: map[string]*corev1.Namespace{},
		priorities: map[string]*schedulingv1.PriorityClass{}, budgets: map[key]*budget{}, workloads: map[key]workload{},
		pods: map[types.UID]*pod{}, groupIndex: newGroupIndex(),
	}
	c.commitments = commitment.Active(options.Prices.Terms.Commitments(), Epoch)
	c.hooks = hooks{step: engine.Step, carryOut: c.carryOut, purchase: cheapest}
	c.autoscaler.memory = engine.NewMemory(c.random.Uint64())
	return c
}

// Elapsed is the time since the Epoch.
func (c *Cluster) Elapsed() time.Duration { return c.now.Sub(Epoch) }

// RunUntil lets time pass until that long after the Epoch.
func (c *Cluster) RunUntil(elapsed time.Duration) {
	end := Epoch.Add(elapsed)
	for c.now.Before(end) {
		c.settle()
		next := model.Earliest(c.autoscaler.due, c.timers.next())
		if next.IsZero() || next.After(end) {
			c.now = end
			break
		}
		c.now = next
		for len(c.timers) > 0 && !c.timers.next().After(c.now) {
			heap.Pop(&c.timers).(timer).run()
		}
		c.settle()
		if due := c.autoscaler.due; !due.IsZero() && !due.After(c.now) {
			c.step()
		}
	}
}

// settle runs the controllers and the scheduler until they have nothing left to do now.
func (c *Cluster) settle() {
	for len(c.unsynced) > 0 || c.scheduler.due {
		pending := c.unsynced
		c.unsynced = nil
		for _, w := range pending {
			w.base().queued = false
			if !w.base().deleted {
				w.sync(c)
			}
		}
		c.schedule()
	}
}

func (c *Cluster) enqueue(w workload) {
	if w != nil && !w.base().queued {
		w.base().queued = true
		c.unsynced = append(c.unsynced, w)
	}
}

// stamp is the present as an API object holds it, in whole seconds.
func (c *Cluster) stamp() metav1.Time { return metav1.NewTime(c.now.Truncate(time.Second)) }

// create gives a new object its identity.
func (c *Cluster) create(object metav1.Object) {
	object.SetUID(types.UID(strconv.FormatUint(c.random.Uint64(), 36)))
	object.SetCreationTimestamp(c.stamp())
	object.SetGeneration(1)
}
