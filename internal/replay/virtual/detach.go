package virtual

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"joiner.dev/joiner/internal/engine/model"
)

// detach moves the pod to a group of its own, which belongs to its Deployment and to no ReplicaSet. The pod may be nil.
func (c *Cluster) detach(p *pod, deployment *appsv1.Deployment) {
	if p == nil || p.DeletionTimestamp != nil || p.group.home != nil {
		return
	}
	p.ObjectMeta = *p.ObjectMeta.DeepCopy()
	model.Detach(&p.Pod, deployment, c.now)
	alone := *p.group
	alone.home, alone.prototype, alone.pods, alone.ready, alone.terminating = p.group, &p.Pod, nil, 0, 0
	owner := p.group.owner.base()
	owner.detached = append(owner.detached, &alone)
	c.regroup(p, &alone)
}

func (c *Cluster) reattach(p *pod) {
	if p == nil || p.DeletionTimestamp != nil || p.group.home == nil {
		return
	}
	model.Reattach(&p.Pod)
	// A ReplicaSet outlives its last pod, with no replicas.
	if owner := p.group.owner.base(); !slices.Contains(owner.revisions, p.group.home) {
		p.group.home.desired, owner.revisions = 0, slices.Insert(owner.revisions, 0, p.group.home)
	}
	c.regroup(p, p.group.home)
}

func (c *Cluster) regroup(p *pod, to *podGroup) {
	p.group.ready -= number(p.ready)
	c.leaveGroup(p)
	p.group, to.ready = to, to.ready+number(p.ready)
	c.joinGroup(p)
	c.enqueue(to.owner)
	c.scheduler.retry()
}
