package operator

import (
	"hash/crc32"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"

	"joiner.dev/joiner/controller/telemetry/events"
)

const (
	// shardCount is one shard for pods, and the rest for all other objects.
	shardCount = 9
	// shardCacheSize is how many events a shard remembers, to count their repeats.
	shardCacheSize = 512
)

// eventShards writes events in parallel. A broadcaster writes one at a time and silently drops what its queue
// cannot hold, so a burst of pods or nodes would cost the account of why a node stays or goes. An
// object's events share a shard, and so keep their order.
type eventShards []record.EventRecorder

func newEventShards(to record.EventSink, scheme *runtime.Scheme) (sink eventShards, stop func()) {
	// By default all reasons share an object's 25 events, after which it gets one in five minutes.
	byReason := record.WithCorrelatorOptions(record.CorrelatorOptions{LRUCacheSize: shardCacheSize, SpamKeyFunc: func(event *corev1.Event) string {
		object := event.InvolvedObject
		return strings.Join([]string{object.Kind, object.Namespace, object.Name, string(object.UID), event.Reason}, "/")
	}})
	var broadcasters []record.EventBroadcaster
	for range shardCount {
		broadcaster := record.NewBroadcaster(byReason)
		broadcaster.StartRecordingToSink(to)
		broadcasters = append(broadcasters, broadcaster)
		sink = append(sink, broadcaster.NewRecorder(scheme, corev1.EventSource{Component: events.Source}))
	}
	return sink, func() {
		for _, broadcaster := range broadcasters {
			broadcaster.Shutdown()
		}
	}
}

func (s eventShards) Event(object runtime.Object, eventType, reason, message string) {
	shard := s[0]
	if _, isPod := object.(*corev1.Pod); !isPod {
		shard = s[1+crc32.ChecksumIEEE([]byte(object.(metav1.Object).GetName()))%(shardCount-1)]
	}
	shard.Event(object, eventType, reason, message)
}
