package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/sandbox"
)

// observer measures from outside: pods at the API server, the bill at AWS, the controller in /proc.
type observer struct {
	sandbox *sandbox.Sandbox

	mu      sync.Mutex
	running map[types.UID]bool // by every pod of a Deployment that is not being deleted
	evicted sets.Set[types.UID]
	usage   map[int]usage // by process id
}

type usage struct{ cpuSeconds, peakMiB, residentMiB float64 }

// sample is the cluster at one moment.
type sample struct {
	pods, running, instances, evictions int
	hourlyCost                          float64
}

func observe(ctx context.Context, s *sandbox.Sandbox) *observer {
	o := &observer{sandbox: s, running: map[types.UID]bool{}, evicted: sets.New[types.UID](), usage: map[int]usage{}}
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

// measureControllers keeps the last reading of each process, so one that has ended still counts.
func (o *observer) measureControllers() {
	for _, process := range o.sandbox.Controllers.Processes() {
		proc, err := procfs.NewProc(process.PID)
		if err != nil {
			continue
		}
		stat, statErr := proc.Stat()
		status, statusErr := proc.NewStatus()
		if statErr == nil && statusErr == nil {
			o.usage[process.PID] = usage{stat.CPUTime(), float64(status.VmHWM) / (1 << 20), float64(status.VmRSS) / (1 << 20)}
		}
	}
}

// controller returns the use of the one controller that a single replica would be: everything but the
// least busy process, which is the standby. It also returns the standby's.
func (o *observer) controller() (active, standby usage) {
	all := slices.SortedFunc(maps.Values(o.usage), func(a, b usage) int { return cmp.Compare(a.cpuSeconds, b.cpuSeconds) })
	if len(all) > 1 {
		standby, all = all[0], all[1:]
	}
	for _, u := range all {
		active = usage{cpuSeconds: active.cpuSeconds + u.cpuSeconds, peakMiB: max(active.peakMiB, u.peakMiB)}
	}
	return active, standby
}

// leader returns the leader's process and its use. Finding it scrapes it, as Prometheus would.
func (o *observer) leader(ctx context.Context) (pid int, use usage, err error) {
	process, err := o.sandbox.Controllers.Leader(ctx)
	if err != nil {
		return 0, usage{}, err
	}
	o.measureControllers()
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
