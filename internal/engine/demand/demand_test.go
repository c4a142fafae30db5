package demand

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/model"
)

// pool is one node whose only pod requests all the demand.
type pool struct {
	memory   Memory
	now      time.Time
	cores    int64
	evicting bool
	// unbound makes the cluster larger.
	unbound int
}

// play applies the changes in turn, one after each interval, and returns the demand at the end.
func (p *pool) play(times int, interval time.Duration, changes ...int64) (demand model.Demand) {
	for i := range times {
		p.now, p.cores = p.now.Add(interval), p.cores+changes[i%len(changes)]
		requests := corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(p.cores, resource.DecimalSI)}
		c := cycle.New(&model.Snapshot{
			Now: p.now, Unbound: make([]*corev1.Pod, p.unbound), Pools: []model.Pool{{NodePool: &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "web"}}}},
			Nodes: []model.Node{{
				Claim: &v1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1.LabelNodePool: "web"}}},
				Pods:  []*corev1.Pod{{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}}}},
			}},
		}, cycle.Settings{}, &backoff.Table{})
		p.memory, _ = Step(c, p.memory, p.evicting)
		demand = c.Pools[0].Demand
	}
	return demand
}

func newPool() *pool { return &pool{now: time.Unix(1e9, 0), cores: 200} }

func TestOnlyPodsThatKeepChangingAreChurn(t *testing.T) {
	for name, test := range map[string]struct {
		pool                 func(*pool)
		times                int
		interval             time.Duration
		changes              []int64
		churn, from, through float64
	}{
		"a burst":                    {nil, 40, time.Second, []int64{10}, 0, 0, 0},
		"a change every few minutes": {nil, 40, 3 * time.Minute, []int64{5, -5}, 0, 0, 0},
		"evictions":                  {func(p *pool) { p.evicting = true }, 40, sampleInterval, []int64{5, -5}, 0, 0, 0},
		"noise":                      {nil, 40, sampleInterval, []int64{5, -5}, 1, -0.1, 0.1},
		"a fall with noise":          {nil, 40, sampleInterval, []int64{-4, 1}, 1, -0.7, -0.5},
		"a rise in a huge cluster":   {func(p *pool) { p.unbound = 150_000 }, 40, 151 * time.Second, []int64{1}, 1, 1, 1},
	} {
		p := newPool()
		if test.pool != nil {
			test.pool(p)
		}
		if got := p.play(test.times, test.interval, test.changes...); got.Churn != test.churn || got.Direction < test.from || got.Direction > test.through {
			t.Errorf("%s gives %+v", name, got)
		}
		if got := p.play(3, calmAfter, 0); got != (model.Demand{}) {
			t.Errorf("long after %s the demand is %+v", name, got)
		}
	}
}

func TestANewLeaderDoesNotTakeItsFirstChangeForATrend(t *testing.T) {
	p := newPool()
	p.play(40, sampleInterval, 2, -2)
	stored := p.memory.Stored("web")
	p.memory = Memory{}.Restore("web", stored, p.now)
	if got := p.play(2, sampleInterval, 0, -2); got.Churn != 1 || got.Direction < -0.25 {
		t.Errorf("from %+v the demand is %+v", stored, got)
	}
	if stale := (Memory{}).Restore("web", stored, p.now.Add(time.Hour)); stale.Stored("web") != nil {
		t.Error("a demand from an hour ago is believed")
	}
}
