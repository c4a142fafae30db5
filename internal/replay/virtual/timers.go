package virtual

import (
	"cmp"
	"container/heap"
	"time"
)

type timer struct {
	at     time.Time
	serial int
	run    func()
}

// timers is a heap, in which those of one instant keep their order.
type timers []timer

func (t timers) Len() int      { return len(t) }
func (t timers) Swap(i, j int) { t[i], t[j] = t[j], t[i] }
func (t *timers) Push(x any)   { *t = append(*t, x.(timer)) }

func (t timers) Less(i, j int) bool {
	return cmp.Or(t[i].at.Compare(t[j].at), cmp.Compare(t[i].serial, t[j].serial)) < 0
}

func (t *timers) Pop() any {
	last := (*t)[len(*t)-1]
	*t = (*t)[:len(*t)-1]
	return last
}

func (t timers) next() time.Time {
	if len(t) == 0 {
		return time.Time{}
	}
	return t[0].at
}

func (c *Cluster) after(delay time.Duration, run func()) {
	c.serial++
	heap.Push(&c.timers, timer{c.now.Add(delay), c.serial, run})
}
