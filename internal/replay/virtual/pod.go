package virtual

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
)

// kubeletDelay is how long a kubelet takes to report a pod ready, or gone, that itself needs no time.
const kubeletDelay = 50 * time.Millisecond

type pod struct {
	corev1.Pod
	group *podGroup
	node  *node
	// ordinal is that of a StatefulSet's pod.
	ordinal            int
	ready, gone        bool
	createdAt, readyAt time.Time
}

func (p *pod) available(now time.Time) bool {
	return p.ready && !now.Before(p.readyAt.Add(p.group.owner.base().minReady))
}

// createPod generates a name if it is given none.
func (c *Cluster) createPod(group *podGroup, name string) *pod {
	p := &pod{Pod: *group.prototype, group: group, createdAt: c.now}
	c.create(p)
	p.Name, p.Status.Phase = cmp.Or(name, p.GenerateName+string(p.UID[max(0, len(p.UID)-6):])), corev1.PodPending
	c.pods[p.UID] = p
	c.joinGroup(p)
	if !group.isDaemon() {
		c.scheduler.queue, c.scheduler.due = append(c.scheduler.queue, p), true
	}
	return p
}

func (c *Cluster) joinGroup(p *pod) {
	if p.group.pods = append(p.group.pods, p); len(p.group.pods) == 1 {
		c.addGroup(p.group)
		if !p.group.isDaemon() {
			c.scheduler.lowest = min(c.scheduler.lowest, p.group.priority)
		}
		c.matchGroup(p.group)
	}
	c.podChanged(p)
}

func (c *Cluster) leaveGroup(p *pod) {
	group, owner := p.group, p.group.owner.base()
	if group.pods = slices.DeleteFunc(group.pods, func(other *pod) bool { return other == p }); len(group.pods) == 0 {
		c.removeGroup(group)
		owner.detached = slices.DeleteFunc(owner.detached, func(other *podGroup) bool { return other == group })
	}
	c.podChanged(p)
}

func (c *Cluster) podChanged(p *pod) {
	p.group.touchBudgets()
	c.changed()
}

func (c *Cluster) setCondition(p *pod, kind corev1.PodConditionType, holds bool, reason string) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, Reason: reason, LastTransitionTime: c.stamp()}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	p.Status.Conditions = append(slices.DeleteFunc(p.Status.Conditions, func(old corev1.PodCondition) bool { return old.Type == kind }), condition)
	c.podChanged(p)
}

func (c *Cluster) bind(p *pod, n *node) {
	p.node, p.Spec.NodeName, p.Status.NominatedNodeName = n, n.object.Name, ""
	c.setCondition(p, corev1.PodScheduled, true, "")
	n.add(p)
	c.notePodEvent(p)
	running := func() bool { return !p.gone && p.DeletionTimestamp == nil && !n.unreachable }
	p.Status.Phase, p.Status.StartTime = corev1.PodRunning, new(c.stamp())
	c.after(kubeletDelay+p.group.start, func() {
		if running() && p.Annotations[AnnotationNeverReady] != "true" && !n.breaksPods {
			c.setReady(p, true)
		}
	})
	if p.group.run > 0 {
		c.after(kubeletDelay+p.group.run, func() {
			if running() {
				c.succeed(p)
			}
		})
	}
}

func (c *Cluster) setReady(p *pod, ready bool) {
	if p.ready == ready {
		return
	}
	owner := p.group.owner
	p.ready = ready
	p.group.ready += 2*number(ready) - 1
	c.setCondition(p, corev1.PodReady, ready, "")
	if p.group.isDaemon() {
		return
	}
	c.enqueue(owner)
	if ready {
		p.readyAt = c.now
		c.totals.Waits = append(c.totals.Waits, c.now.Sub(p.createdAt))
		if wait := owner.base().minReady; wait > 0 {
			c.after(wait, func() { c.enqueue(owner) })
		}
	} else if b := owner.base(); b.serves && b.replicas > 0 && b.ready() == 0 {
		c.totals.Outages++
	}
}

func (c *Cluster) succeed(p *pod) {
	if j, isJob := p.group.owner.(*job); isJob {
		j.noteEnd(c, true)
	}
	c.removePod(p)
}

// deletePod starts the pod's termination, or shortens it.
func (c *Cluster) deletePod(p *pod, grace time.Duration) {
	at := metav1.NewTime(c.stamp().Add(grace))
	if p.gone || p.DeletionTimestamp != nil && !at.Before(p.DeletionTimestamp) {
		return
	}
	if p.node == nil {
		c.removePod(p)
		return
	}
	if p.DeletionTimestamp == nil {
		c.notePodEvent(p)
		p.group.terminating++
		c.setReady(p, false)
	}
	p.DeletionTimestamp, p.DeletionGracePeriodSeconds = &at, new(int64(grace/time.Second))
	c.podChanged(p)
	if !p.group.isDaemon() {
		c.enqueue(p.group.owner)
	}
	c.after(kubeletDelay+min(grace, p.group.shutdown), func() {
		if !p.node.unreachable {
			c.removePod(p)
		}
	})
}

// disrupt notes that a pod ends against its owner's will, which gives it the condition DisruptionTarget.
func (c *Cluster) disrupt(p *pod) {
	if p.gone || p.DeletionTimestamp != nil || p.group.isDaemon() {
		return
	}
	c.totals.Evictions++
	if j, isJob := p.group.owner.(*job); isJob {
		j.noteEnd(c, false)
	}
}

func (c *Cluster) removePod(p *pod) {
	if p.gone {
		return
	}
	group := p.group
	c.setReady(p, false)
	p.gone = true
	group.terminating -= number(p.DeletionTimestamp != nil)
	delete(c.pods, p.UID)
	c.leaveGroup(p)
	if !group.isDaemon() {
		c.enqueue(group.owner)
	}
	c.scheduler.retry()
	if p.node == nil {
		return
	}
	if p.DeletionTimestamp == nil {
		c.notePodEvent(p)
	}
	p.node.remove(p)
	c.reopen(p.node)
	c.syncDaemons(p.node)
}

// notePodEvent keeps the claim's lastPodEventTime, as the controller does.
func (c *Cluster) notePodEvent(p *pod) {
	if claim := p.node.claim; eligibility.RestartsTimer(&p.Pod, c.pools[claim.Labels[v1.LabelNodePool]], c.now) {
		claim.Status.LastPodEventTime = c.stamp()
	}
}
