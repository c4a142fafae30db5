package batch

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestBatchesClose(t *testing.T) {
	for name, c := range map[string]struct {
		items int
		gap   time.Duration
		keys  []string
		want  []int
	}{
		"when idle":     {3, time.Millisecond, []string{""}, []int{3}},
		"when far":      {2, time.Second, []string{""}, []int{1, 1}},
		"when full":     {12, time.Millisecond, []string{""}, []int{2, 10}},
		"when old":      {6, 30 * time.Millisecond, []string{""}, []int{2, 4}},
		"by key, apart": {5, time.Millisecond, []string{"a", "b"}, []int{2, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var mu sync.Mutex
				var sizes []int
				batcher := Batcher[int, int]{Idle: 35 * time.Millisecond, Longest: 100 * time.Millisecond, Most: 10, Run: func(_ context.Context, items []int) (results []Result[int]) {
					mu.Lock()
					defer mu.Unlock()
					sizes = append(sizes, len(items))
					for _, item := range items {
						results = append(results, Result[int]{Value: -item})
					}
					return results
				}}
				var callers sync.WaitGroup
				for i := range c.items {
					callers.Go(func() {
						if got, err := batcher.Do(t.Context(), c.keys[i%len(c.keys)], i); got != -i || err != nil {
							t.Errorf("item %d got %d, %v", i, got, err)
						}
					})
					time.Sleep(c.gap)
				}
				callers.Wait()
				slices.Sort(sizes)
				if !slices.Equal(sizes, c.want) {
					t.Errorf("batch sizes are %v, want %v", sizes, c.want)
				}
			})
		})
	}
}
