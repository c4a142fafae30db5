package disruption

import (
	"testing"
	"time"
)

func TestRestLeavesTimeToReplaceAnExpiringNode(t *testing.T) {
	// With a lifetime of two minutes the node is due after one.
	const (
		lasting = `{spec: {template: {spec: {expireAfter: Never}}, disruption: {consolidateAfter: Never}}}`
		brief   = `{spec: {template: {spec: {expireAfter: 2m}}, disruption: {consolidateAfter: Never}}}`
	)
	for _, tc := range []struct {
		name, pool        string
		story             []string
		age, worked, want time.Duration
	}{
		{name: "a quick round", pool: lasting, worked: time.Millisecond, want: time.Second},
		{name: "a slow round", pool: lasting, worked: 2 * time.Second, want: 40 * time.Second},
		{name: "a very slow round", pool: lasting, worked: 10 * time.Second, want: time.Minute},
		{name: "a rotation after the rest", pool: brief, worked: 2 * time.Second, want: 40 * time.Second},
		{name: "a rotation during the rest", pool: brief, age: 50 * time.Second, worked: 3 * time.Second, want: 10 * time.Second},
		{name: "a rotation at once", pool: brief, age: 59 * time.Second, worked: 3 * time.Second, want: 6 * time.Second},
		{name: "a move under way", pool: brief, age: 61 * time.Second, worked: 3 * time.Second, want: 6 * time.Second},
		{name: "a due node that is held", pool: brief, story: []string{"protect a"}, age: 80 * time.Second, worked: 3 * time.Second, want: 10 * time.Second},
		{name: "a drifted node that is held", pool: brief, story: []string{"protect a", "drift pool a"}, age: 20 * time.Second, worked: 3 * time.Second, want: 25 * time.Second},
		{name: "a held node past its deadline", pool: brief, story: []string{"protect a"}, age: 3 * time.Minute, worked: 3 * time.Second, want: time.Minute},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newFakeWorld(t)
			for _, line := range append([]string{"pool default " + tc.pool, "workload web {}", "node a default c.2 web"}, tc.story...) {
				if err := w.play(line); err != nil {
					t.Fatal(err)
				}
			}
			w.clock.SetTime(w.claims["a"].CreationTimestamp.Add(tc.age))
			w.round()
			if got := w.driver.rest(tc.worked); got != tc.want {
				t.Errorf("the loop rests for %s, want %s", got, tc.want)
			}
		})
	}
}
