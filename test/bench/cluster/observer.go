package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/test/bench/internal/rig"
)

// observer measures from outside: pods at the API server, the bill at AWS, the controller in /proc.
type observer struct {
	sandbox *sandbox.Sandbox

	mu      sync.Mutex
	running map[types.UID]bool // by every pod of a Deployment that is not being deleted
	evicted sets.Set[types.UID]
	usage   rig.Processes
}

// sample is the cluster at one moment.
type sample struct {
	pods, running, instances, evictions int
	hourlyCost                          float64
}

func observe(ctx context.Context, s *sandbox.Sandbox) *observer {
	o := &observer{sandbox: s, running: map[types.UID]bool{}, evicted: sets.New[types.UID](), usage: rig.Processes{}}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(s.Client.CoreV1().RESTClient(), "pods", metav1.NamespaceDefault, fields.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(pod any) { o.see(pod, false) },
			UpdateFunc: func(_, pod any) { o.see(pod, false) },
			DeleteFunc: func(pod any) { o.see(pod, true) },
		},
	})
	go informer.RunWithContext(ctx)
	return o
}

func (o *observer) see(object any, gone bool) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	pod := object.(*corev1.Pod)
	o.mu.Lock()
	defer o.mu.Unlock()
	if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Reason == "EvictionByEvictionAPI"
	}) {
		o.evicted.Insert(pod.UID)
	}
	if gone || pod.DeletionTimestamp != nil || !model.Movable(pod) {
		delete(o.running, pod.UID)
	} else {
		o.running[pod.UID] = pod.Status.Phase == corev1.PodRunning
	}
}

func (o *observer) sample() sample {
	var s sample
	for _, instance := range o.sandbox.AWS.Instances() {
		s.instances++
		s.hourlyCost += instance.HourlyPrice
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	s.pods, s.evictions = len(o.running), len(o.evicted)
	for _, running := range o.running {
		if running {
			s.running++
		}
	}
	return s
}

// leader returns the leader's process and its use. Finding it scrapes it, as Prometheus would.
func (o *observer) leader(ctx context.Context) (pid int, use rig.Usage, err error) {
	process, err := o.sandbox.Controllers.Leader(ctx)
	if err != nil {
		return 0, rig.Usage{}, err
	}
	o.usage.Measure(o.sandbox)
	return process.PID, o.usage[process.PID], nil
}

func (o *observer) fleet() string {
	counts := map[string]int{}
	for _, instance := range o.sandbox.AWS.Instances() {
		counts[instance.Type]++
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d x %s", counts[name], name))
	}
	return strings.Join(parts, ", ")
}
