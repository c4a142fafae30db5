package scenario

import (
	"fmt"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"joiner.dev/joiner/test/bench/internal/pyrandom"
)

// The means of the draws in ciEvents and pipeline. They turn a number of pods into a rate of bursts.
const (
	pipelinesPerBurst = 2.5
	jobsPerPipeline   = 5
	meanJobSeconds    = 310
)

// ciEvents is a CI cluster: four small, steady services, and bursts of pipelines. The bursts are a Poisson process whose
// rate follows one wave, from a tenth of its peak and back. They begin in the warm-up, so the day does not start empty.
func (d Day) ciEvents() []Event {
	var events []Event
	for i, milliCPU := range []int{100, 250, 500, 1000} {
		service := Workload{Name: fmt.Sprint(ServicePrefix, i), Replicas: 2, MilliCPU: milliCPU, MemoryMiB: 2 * milliCPU}
		events = append(events, Event{Object: service.Deployment().DeepCopyObject}, Event{Object: service.PodDisruptionBudget().DeepCopyObject})
	}
	random := pyrandom.New(d.Seed)
	peakRate := float64(d.Pods) / (pipelinesPerBurst * jobsPerPipeline * meanJobSeconds)
	end, pipelines := WarmUp+d.Length(), 0
	for at := seconds(random.Exponential(peakRate)); at < end; at += seconds(random.Exponential(peakRate)) {
		elapsed := max(at-WarmUp, 0).Seconds() / d.Length().Seconds()
		if random.Float64() >= 0.55-0.45*math.Cos(2*math.Pi*elapsed) {
			continue
		}
		for range 1 + random.IntN(4) {
			if start := at + seconds(20*random.Float64()); start < end {
				events = append(events, pipeline(pipelines, start, random)...)
				pipelines++
			}
		}
	}
	return events
}

// pipeline starts three to seven Jobs at once. Their lengths are log-uniform from 1 to 15 minutes.
func pipeline(number int, at time.Duration, random *pyrandom.Rand) []Event {
	events := make([]Event, 3+random.IntN(5))
	for i := range events {
		job := Workload{Name: fmt.Sprintf("pipeline%d-%d", number, i), MilliCPU: pyrandom.Choice(random, 500, 500, 1000, 1000, 2000, 2000, 4000, 8000)}
		job.MemoryMiB = job.MilliCPU * pyrandom.Choice(random, 1, 2, 2, 4) * 1024 / 1000
		length := int(60 * math.Pow(15, random.Float64()))
		events[i] = Event{at, func() runtime.Object { return job.Job(length) }}
	}
	return events
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }
