package disruption

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/engine/model"
)

func TestASearchWaitsLongerBehindABacklogButNotForEver(t *testing.T) {
	for waiting, want := range map[int]time.Duration{2: 2 * time.Minute, 50: 15 * time.Minute} {
		began, pod := time.Now(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "real"}}
		snapshot := &model.Snapshot{Nodes: []model.Node{{Pods: slices.Repeat([]*corev1.Pod{pod}, 100)}}, Pending: slices.Repeat([]*corev1.Pod{pod}, waiting)}
		c := &chooser{view: &view{snapshot: snapshot, now: began}, memory: newMemory(began)}
		for ; !c.searchIsDue(); c.now = c.now.Add(5 * time.Second) {
			snapshot.Nodes[0].Pods = append(snapshot.Nodes[0].Pods, pod)
		}
		if got := c.now.Sub(began); got != want {
			t.Errorf("with %d pods waiting in a cluster that is never still, the search came after %s, want %s", waiting, got, want)
		}
	}
}
