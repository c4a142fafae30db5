package events

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	clocktesting "k8s.io/utils/clock/testing"

	"joiner.dev/joiner/internal/engine/model"
)

func TestRepeatsAreDropped(t *testing.T) {
	clock, sink := clocktesting.NewFakeClock(time.Now()), record.NewFakeRecorder(100)
	recorder := NewRecorder(sink, clock)
	a, b := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "b"}}
	for i, step := range []struct {
		after time.Duration
		event model.Event
		want  bool
	}{
		{0, model.Event{Object: a, Reason: "R", Message: "one"}, true},
		{time.Minute, model.Event{Object: a, Reason: "R", Message: "one"}, false},
		{0, model.Event{Object: a, Reason: "R", Message: "two"}, true},
		{0, model.Event{Object: b, Reason: "R", Message: "one"}, true},
		{time.Minute, model.Event{Object: a, Reason: "R", Message: "one"}, true},
		{0, model.Event{Object: a, Reason: "R", Key: "k", Every: time.Hour}, true},
		{59 * time.Minute, model.Event{Object: b, Reason: "R", Message: "other", Key: "k"}, false},
		{0, model.Event{Object: b, Reason: "S", Key: "k"}, true},
	} {
		clock.Step(step.after)
		before := len(sink.Events)
		if got := recorder.Publish(step.event); got != step.want || (len(sink.Events) > before) != step.want {
			t.Errorf("step %d: published is %t", i, got)
		}
	}
	if len(recorder.quietUntil) != 2 {
		t.Errorf("%d keys are remembered, want only the two that are current", len(recorder.quietUntil))
	}
}
