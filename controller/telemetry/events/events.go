// Package events publishes Kubernetes events without repeating itself.
package events

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/engine/model"
)

// Source is the component that events name. It is Karpenter's, so that existing filters keep working.
const Source = "karpenter"

const defaultEvery = 2 * time.Minute

// Sink receives the events that are not repeats. client-go's record.EventRecorder is one.
type Sink interface {
	Event(object runtime.Object, eventType, reason, message string)
}

// Recorder drops repeated events. A nil Recorder drops them all.
type Recorder struct {
	sink  Sink
	clock clock.PassiveClock

	mu         sync.Mutex
	quietUntil map[string]time.Time
	nextSweep  time.Time
}

// NewRecorder returns a Recorder that writes to sink.
func NewRecorder(sink Sink, clock clock.PassiveClock) *Recorder {
	return &Recorder{sink: sink, clock: clock, quietUntil: map[string]time.Time{}}
}

// Normal publishes an ordinary event.
func (r *Recorder) Normal(object client.Object, reason, format string, args ...any) {
	r.Publish(model.Event{Object: object, Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// Warning publishes an event that calls for attention.
func (r *Recorder) Warning(object client.Object, reason, format string, args ...any) {
	r.Publish(model.Event{Object: object, Warning: true, Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// Publish publishes the event unless it is a repeat, and reports whether it did. It never blocks.
func (r *Recorder) Publish(event model.Event) bool {
	if r == nil || !r.admit(event) {
		return false
	}
	eventType := corev1.EventTypeNormal
	if event.Warning {
		eventType = corev1.EventTypeWarning
	}
	r.sink.Event(event.Object, eventType, event.Reason, event.Message)
	return true
}

func (r *Recorder) admit(event model.Event) bool {
	key := event.Key
	if key == "" {
		object := event.Object
		key = fmt.Sprintf("%T %s/%s %s %s", object, object.GetNamespace(), object.GetName(), object.GetUID(), event.Message)
	}
	key = event.Reason + " " + key
	now := r.clock.Now()

	r.mu.Lock()
	defer r.mu.Unlock()
	if now.After(r.nextSweep) {
		r.nextSweep = now.Add(defaultEvery)
		for key, until := range r.quietUntil {
			if !now.Before(until) {
				delete(r.quietUntil, key)
			}
		}
	}
	if now.Before(r.quietUntil[key]) {
		return false
	}
	r.quietUntil[key] = now.Add(cmp.Or(event.Every, defaultEvery))
	return true
}
