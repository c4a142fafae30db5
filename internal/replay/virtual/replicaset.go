package virtual

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
)

type replicaSet struct{ workloadBase }

// sync leaves pods of an earlier template running, and counts them.
func (r *replicaSet) sync(c *Cluster) {
	missing := r.replicas - r.sum((*podGroup).active)
	for range missing {
		c.createPod(r.current(), "")
	}
	c.scaleDown(r.pods(), r.pods(), -missing)
}

// scale is the ReplicaSet controller, for one revision of a Deployment.
func (c *Cluster) scale(revision *podGroup) {
	missing := revision.desired - revision.active()
	for range missing {
		c.createPod(revision, "")
	}
	if missing < 0 {
		c.scaleDown(revision.pods, revision.owner.base().pods(), -missing)
	}
}

// scaleDown deletes pods in a ReplicaSet's order: those with no node, those not ready, those of lowest deletion cost, those
// on the nodes with most related pods, and then the youngest, to within a factor of two. Nodes are counted once, and not
// again after each deletion.
func (c *Cluster) scaleDown(pods, related []*pod, count int) {
	if count <= 0 {
		return
	}
	onNode := map[*node]int{}
	for _, p := range related {
		if p.DeletionTimestamp == nil {
			onNode[p.node]++
		}
	}
	progress := func(p *pod) int {
		return number(p.node != nil) + number(p.Status.Phase == corev1.PodRunning) + number(p.ready)
	}
	cost := func(p *pod) int64 {
		parsed, _ := strconv.ParseInt(cmp.Or(p.Annotations[corev1.PodDeletionCost], "0"), 10, 32)
		return parsed
	}
	age := func(p *pod) int {
		since := p.CreationTimestamp.Time
		if p.ready {
			since = p.readyAt.Truncate(time.Second)
		}
		return bits.Len64(uint64(c.now.Sub(since)))
	}
	candidates := slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return p.DeletionTimestamp != nil })
	slices.SortFunc(candidates, func(a, b *pod) int {
		return cmp.Or(cmp.Compare(progress(a), progress(b)), cmp.Compare(cost(a), cost(b)),
			cmp.Compare(onNode[b.node], onNode[a.node]), cmp.Compare(age(a), age(b)), cmp.Compare(a.UID, b.UID))
	})
	for _, p := range candidates[:count] {
		c.deletePod(p, p.group.grace)
	}
}

func number(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
