package scenario

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/test/bench/internal/pyrandom"
)

// WarmUp is the start of a timeline, in which the first pods get their nodes and nothing is measured.
const WarmUp = 3 * time.Minute

// ServicePrefix begins the name of each of a day's Deployments, and of none of its Jobs.
const ServicePrefix = "svc"

// Services and CI are kinds of day, as is Alibaba.
const (
	Services = "services"
	CI       = "ci"
)

// Day is a working day.
type Day struct {
	// Kind is Services if it is empty.
	Kind string
	Seed uint64
	// Pods is about the number of pods at the peak.
	Pods int
	// Minutes is the length of the day, which follows WarmUp.
	Minutes int
	// RolloutSeconds is the mean time from one rollout in the cluster to the next.
	RolloutSeconds int
	// Trace is the path of Alibaba's trace, as for Load, and From is the time in it at which the day begins.
	Trace string
	From  time.Duration
	// Disruption is that of every pool.
	Disruption v1.Disruption
}

// DefaultDay is the day of the published figures. It runs 60 times as fast as a real one.
func DefaultDay() Day {
	return Day{
		Kind: Services, Seed: DefaultSeed, Pods: 500, Minutes: 24, RolloutSeconds: 30, From: defaultFrom,
		Disruption: v1.Disruption{ConsolidationPolicy: v1.ConsolidationPolicyWhenEmptyOrUnderutilized, ConsolidateAfter: "0s"},
	}
}

// Event is the server-side apply of one object.
type Event struct {
	// At counts from the start of the warm-up.
	At time.Duration
	// Object builds the object, so that a long timeline need not hold them all.
	Object func() runtime.Object
}

// Timeline is a list of events, in order of time.
type Timeline []Event

// Length is the time that is measured, after WarmUp.
func (d Day) Length() time.Duration { return time.Duration(d.Minutes) * time.Minute }

// Timeline returns the day's events.
func (d Day) Timeline() (Timeline, error) {
	if d.Pods < 1 || d.Minutes < 1 || d.RolloutSeconds < 1 {
		return nil, errors.New("the pods, minutes and rollout seconds of a day must each be at least 1")
	}
	base := Base()
	var workloads []Event
	switch d.Kind {
	case Services, "":
		workloads = d.serviceEvents()
	case CI:
		workloads = d.ciEvents()
	case Alibaba:
		var err error
		if workloads, err = d.traceEvents(); err != nil {
			return nil, err
		}
		base = gpuBase()
	default:
		return nil, fmt.Errorf("%q is not a kind of day: use %s, %s or %s", d.Kind, Services, CI, Alibaba)
	}
	for i := range base.Pools {
		base.Pools[i].Disruption = d.Disruption
	}
	var timeline Timeline
	for _, object := range base.Objects() {
		timeline = append(timeline, Event{Object: object.DeepCopyObject})
	}
	timeline = append(timeline, workloads...)
	slices.SortStableFunc(timeline, func(a, b Event) int { return cmp.Compare(a.At, b.At) })
	return timeline, nil
}

// serviceEvents has the Deployments of services-N follow one wave of load, from 40% of their replicas to all of them
// and back. Each is resized once a minute, rollouts come at random, and Jobs that must not be disrupted come and go.
func (d Day) serviceEvents() []Event {
	var timeline []Event
	random := pyrandom.New(d.Seed)
	all := services(d.Pods, random)
	for _, service := range all {
		if service.Replicas == 2 && random.Float64() < 0.6 {
			service.Replicas = 1
		}
		if service.Replicas > 1 && random.Float64() < 0.5 {
			timeline = append(timeline, Event{Object: service.PodDisruptionBudget().DeepCopyObject})
		}
		rollouts := d.rollouts(len(all), random)
		timeline = append(timeline, d.edits(service, rollouts, random)...)
	}
	return append(timeline, d.jobs(random)...)
}

// rollouts returns when one of that many services gets a new revision.
func (d Day) rollouts(services int, random *pyrandom.Rand) []time.Duration {
	var times []time.Duration
	for second := 0; second < 60*d.Minutes; second += d.RolloutSeconds {
		if random.Float64() < 1/float64(services) {
			times = append(times, WarmUp+time.Duration(second)*time.Second)
		}
	}
	return times
}

// edits creates a service's Deployment, and applies it again whenever its replicas or its revision change.
func (d Day) edits(peak Workload, rollouts []time.Duration, random *pyrandom.Rand) []Event {
	phase := random.Normal(0, 0.04)
	firstResize := WarmUp + time.Duration(random.IntN(60))*time.Second
	times := append([]time.Duration{0}, rollouts...)
	for minute := range d.Minutes {
		times = append(times, firstResize+time.Duration(minute)*time.Minute)
	}
	slices.Sort(times)

	var events []Event
	var lastReplicas, lastRevision int
	for _, at := range times {
		service := peak
		if peak.Replicas > 2 {
			elapsed := max(at-WarmUp, 0).Seconds() / d.Length().Seconds()
			load := 0.7 - 0.3*math.Cos(2*math.Pi*(elapsed+phase))
			service.Replicas = max(int(math.RoundToEven(float64(peak.Replicas)*load*random.Normal(1, 0.03))), 2)
		}
		revision, _ := slices.BinarySearch(rollouts, at+1)
		if service.Replicas == lastReplicas && revision == lastRevision {
			continue
		}
		lastReplicas, lastRevision = service.Replicas, revision
		events = append(events, Event{at, func() runtime.Object {
			deployment := service.Deployment()
			deployment.Spec.Template.Annotations = map[string]string{"revision": strconv.Itoa(revision)}
			return deployment
		}})
	}
	return events
}

// jobs arrive as a Poisson process, one every 25 s for each 500 pods.
func (d Day) jobs(random *pyrandom.Rand) []Event {
	var events []Event
	rate := float64(d.Pods) / 500 / 25
	for second := random.Exponential(rate); second <= d.Length().Seconds(); second += random.Exponential(rate) {
		cores := pyrandom.Choice(random, 1, 2, 4)
		job := Workload{Name: fmt.Sprint("job", len(events)), MilliCPU: 1000 * cores, MemoryMiB: 2048 * cores}
		length := pyrandom.Choice(random, 45, 90, 180, 360)
		events = append(events, Event{WarmUp + time.Duration(second*float64(time.Second)), func() runtime.Object { return job.Job(length) }})
	}
	return events
}

// Write writes one event a line, as `joiner replay` reads them. Times are rounded to a tenth of a second.
func (t Timeline) Write(out io.Writer) error {
	buffered := bufio.NewWriter(out)
	for _, event := range t {
		manifest, err := Manifest(event.Object())
		if err != nil {
			return err
		}
		second := strconv.FormatFloat(float64(event.At.Round(time.Second/10).Milliseconds())/1000, 'f', -1, 64)
		if _, err := fmt.Fprintf(buffered, "{\"second\":%s,\"apply\":%s}\n", second, manifest); err != nil {
			return err
		}
	}
	return buffered.Flush()
}
