package check

import (
	"math"
	"testing"
)

func near(a, b float64) bool { return math.Abs(a-b) < 1e-9 }

// The wanted values come from solving the primal program, over every pair of instance types.
func TestFloor(t *testing.T) {
	for _, c := range []struct {
		cores, gibibytes int64
		want             float64
	}{
		{0, 0, 0}, {100, 0, 3.8420088935}, {0, 100, 0.7706876025}, {100, 200, 3.8919902870},
		{100, 300, 4.1587874355}, {100, 400, 4.4592910241}, {100, 600, 5.1890203525}, {100, 1000, 7.7068760251},
	} {
		if got := Floor(1000*c.cores, c.gibibytes<<30); !near(got, c.want) {
			t.Errorf("%d cores and %d GiB cost at least %.10f, want %v", c.cores, c.gibibytes, got, c.want)
		}
	}
}
