package pyrandom

import (
	"math"
	"testing"
)

func TestDrawsAreThoseOfCPython(t *testing.T) {
	r := New(7)
	got := []float64{r.Float64(), float64(r.IntN(60)), r.Normal(1, 0.03), r.Exponential(0.04), r.Normal(0, 2), r.Pareto(1.1), Choice(r, 1.0, 2, 3, 4), r.Normal(0, 1)}
	// CPython 3.11 printed these for the same calls.
	want := []float64{0.32383276483316237, 9, 0.9925485923591097, 43.04757514738086, 0.3862100894847506, 1.0940345540296204, 1, 0.5863263334500325}
	for i := range want {
		if math.Abs(got[i]-want[i]) > 1e-12 {
			t.Errorf("draw %d is %v, want %v", i, got[i], want[i])
		}
	}
}
