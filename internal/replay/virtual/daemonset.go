package virtual

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
)

type daemonSet struct {
	workloadBase
	object *appsv1.DaemonSet
}

func (d *daemonSet) sync(c *Cluster) {
	for _, n := range c.nodes {
		d.syncNode(c, n)
	}
}

// syncNode binds the pod itself. One that has no room preempts if it may, and is made when there is.
func (d *daemonSet) syncNode(c *Cluster, n *node) {
	if n.object == nil {
		return
	}
	group := d.current()
	if i := slices.IndexFunc(n.pods, func(p *pod) bool { return p.group.owner == workload(d) }); i >= 0 {
		if p := n.pods[i]; p.group != group && d.object.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
			c.deletePod(p, p.group.grace)
		}
		return
	}
	switch {
	case !group.selects(n) || !group.tolerates(n):
	case n.holds(group):
		c.bind(c.createPod(group, ""), n)
	case group.preempts:
		c.deleteVictims(victimsOn(n, group))
	}
}
