package virtual

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// deployment has a ReplicaSet for each revision.
type deployment struct {
	workloadBase
	object   *appsv1.Deployment
	strategy appsv1.DeploymentStrategy
	paused   bool
	// synced is the number of replicas at the last sync.
	synced int
}

func desired(revision *podGroup) int { return revision.desired }

// sync changes the size of the new ReplicaSet or of the old ones, and comes back once pods have followed.
func (d *deployment) sync(c *Cluster) {
	before := d.sum(desired)
	newest, old := d.current(), d.revisions[:len(d.revisions)-1]
	switch {
	case d.paused:
		// Only the size follows: that of the last revision that had pods.
		for _, revision := range old {
			if revision.desired > 0 && d.current().desired == 0 {
				newest = revision
			}
		}
		newest.desired = max(0, newest.desired+d.replicas-before)
	case d.strategy.Type == appsv1.RecreateDeploymentStrategyType:
		for _, revision := range old {
			revision.desired = 0
		}
		if len(d.pods()) == len(newest.pods) {
			newest.desired = d.replicas
		}
	default:
		d.rescale()
		d.roll(c)
	}
	d.synced = d.replicas
	for _, revision := range d.revisions {
		c.scale(revision)
	}
	if d.sum(desired) != before {
		c.enqueue(d)
	}
}

// rescale shares a change of replicas during a rollout among the revisions, in proportion to their sizes.
func (d *deployment) rescale() {
	if d.synced == d.replicas || d.synced == 0 {
		return
	}
	active := slices.DeleteFunc(slices.Clone(d.revisions), func(revision *podGroup) bool { return revision.desired == 0 })
	if len(active) < 2 {
		return
	}
	allowed, before := d.most(d.replicas), d.most(d.synced)
	for _, revision := range active {
		revision.desired = (2*revision.desired*allowed + before) / (2 * before)
	}
	largest := slices.MaxFunc(active, func(a, b *podGroup) int { return cmp.Compare(a.desired, b.desired) })
	largest.desired = max(0, largest.desired+allowed-d.sum(desired))
}

// most is how many pods a rollout of that many replicas may have.
func (d *deployment) most(replicas int) int {
	surge, _ := d.bounds(replicas)
	return replicas + surge*min(1, replicas)
}

func (d *deployment) roll(c *Cluster) {
	surge, unavailable := d.bounds(d.replicas)
	newest, total := d.current(), d.sum(desired)
	if wanted := min(d.replicas, newest.desired+max(0, d.replicas+surge-total)); wanted != newest.desired {
		newest.desired = wanted
		return
	}
	if total == newest.desired {
		return
	}
	available := func(revision *podGroup) int { return min(revision.desired, revision.available(c.now)) }
	least := d.replicas - unavailable
	// Old pods that are not available go first, as far as the new ones that are not available yet leave room.
	room := total - least - (newest.desired - available(newest))
	if room <= 0 {
		return
	}
	old, spare := d.revisions[:len(d.revisions)-1], d.sum(available)-least
	for _, revision := range old {
		cut := min(room, revision.desired-available(revision))
		revision.desired, room = revision.desired-cut, room-cut
	}
	for _, revision := range old {
		cut := max(0, min(spare, revision.desired))
		revision.desired, spare = revision.desired-cut, spare-cut
	}
}

// bounds resolves maxSurge upwards and maxUnavailable downwards.
func (d *deployment) bounds(replicas int) (surge, unavailable int) {
	rolling, quarter := ptr.Deref(d.strategy.RollingUpdate, appsv1.RollingUpdateDeployment{}), intstr.FromString("25%")
	surge, _ = intstr.GetScaledValueFromIntOrPercent(cmp.Or(rolling.MaxSurge, &quarter), replicas, true)
	unavailable, _ = intstr.GetScaledValueFromIntOrPercent(cmp.Or(rolling.MaxUnavailable, &quarter), replicas, false)
	if surge == 0 && unavailable == 0 {
		unavailable = 1
	}
	return surge, min(unavailable, replicas)
}
