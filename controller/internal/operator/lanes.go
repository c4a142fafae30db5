package operator

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"

	"joiner.dev/joiner/controller/internal/events"
)

// lanes keeps pods' events apart from the rest. A broadcaster writes one event at a time and silently
// drops what its queue cannot hold, so a burst of pods would cost the account of why a node stays or goes.
type lanes struct {
	pods, others record.EventRecorder
}

func newLanes(to record.EventSink, scheme *runtime.Scheme) (sink lanes, stop func()) {
	// By default all reasons share an object's 25 events, after which it gets one in five minutes.
	byReason := record.WithCorrelatorOptions(record.CorrelatorOptions{SpamKeyFunc: func(event *corev1.Event) string {
		object := event.InvolvedObject
		return strings.Join([]string{object.Kind, object.Namespace, object.Name, string(object.UID), event.Reason}, "/")
	}})
	pods, others := record.NewBroadcaster(byReason), record.NewBroadcaster(byReason)
	pods.StartRecordingToSink(to)
	others.StartRecordingToSink(to)
	source := corev1.EventSource{Component: events.Source}
	return lanes{pods.NewRecorder(scheme, source), others.NewRecorder(scheme, source)}, func() {
		pods.Shutdown()
		others.Shutdown()
	}
}

func (l lanes) Event(object runtime.Object, eventType, reason, message string) {
	lane := l.others
	if _, isPod := object.(*corev1.Pod); isPod {
		lane = l.pods
	}
	lane.Event(object, eventType, reason, message)
}
