package provisioning

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"
)

func TestBatchCloses(t *testing.T) {
	for name, test := range map[string]struct {
		signal   func(*batcher)
		signals  int
		closesAt time.Duration
	}{
		"at the retry when nothing happens": {nil, 0, time.Minute},
		"a second after the last pod":       {(*batcher).arrived, 4, 2800 * time.Millisecond},
		"at the maximum under a stream":     {(*batcher).arrived, 30, 10 * time.Second},
		"a second after the first change":   {(*batcher).changed, 30, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b, began := newBatcher(clock.RealClock{}, time.Second, 10*time.Second), time.Now()
				closed := make(chan time.Duration, 1)
				go func() {
					b.wait(t.Context(), time.Minute)
					closed <- time.Since(began)
				}()
				for range test.signals {
					test.signal(b)
					time.Sleep(600 * time.Millisecond)
				}
				if got := <-closed; got != test.closesAt {
					t.Errorf("closed after %s, want %s", got, test.closesAt)
				}
			})
		})
	}
}
