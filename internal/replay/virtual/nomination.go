package virtual

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/model"
)

// reserveNominated keeps from other pods the room of those that the autoscaler has nominated, until each is tried.
func (c *Cluster) reserveNominated() map[*pod]*node {
	var reserved map[*pod]*node
	for _, p := range c.scheduler.queue {
		if n := c.nominatedNode(p); n != nil && !p.gone && !model.Preempting(&p.Pod) {
			if reserved == nil {
				reserved = map[*pod]*node{}
			}
			reserved[p] = n
			n.nominated.add(p.group.requests, 1)
		}
	}
	return reserved
}

// ownAnnotations returns the pod with annotations that it does not share with its group.
func (p *pod) ownAnnotations() *corev1.Pod {
	p.Annotations = maps.Clone(p.Annotations)
	return &p.Pod
}
