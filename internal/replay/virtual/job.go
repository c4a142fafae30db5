package virtual

import (
	"cmp"
	"math"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// firstJobRetry is how long a Job waits to replace its first failed pod. It doubles up to lastJobRetry.
const (
	firstJobRetry = 10 * time.Second
	lastJobRetry  = 10 * time.Minute
)

type job struct {
	workloadBase
	spec              *batchv1.JobSpec
	succeeded, failed int
	// failedInARow counts the failures since the last success, those that podFailurePolicy ignores too.
	failedInARow      int
	retryAt           time.Time
	started, finished bool
}

// noteEnd counts a pod that has succeeded, or was deleted by someone else than the Job.
func (j *job) noteEnd(c *Cluster, succeeded bool) {
	if succeeded {
		j.succeeded, j.failedInARow, j.retryAt = j.succeeded+1, 0, time.Time{}
		return
	}
	switch j.onDisruption() {
	case batchv1.PodFailurePolicyActionIgnore:
	case batchv1.PodFailurePolicyActionFailJob:
		j.failed = j.backoffLimit() + 1
	default:
		j.failed++
	}
	delay := min(firstJobRetry<<min(j.failedInARow, 8), lastJobRetry)
	j.failedInARow, j.retryAt = j.failedInARow+1, c.now.Add(delay)
	c.after(delay, func() { c.enqueue(j) })
}

func (j *job) backoffLimit() int { return int(ptr.Deref(j.spec.BackoffLimit, 6)) }

// onDisruption returns the action of the first rule about the condition DisruptionTarget.
func (j *job) onDisruption() batchv1.PodFailurePolicyAction {
	for _, rule := range ptr.Deref(j.spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules {
		for _, pattern := range rule.OnPodConditions {
			if pattern.Type == corev1.DisruptionTarget && cmp.Or(pattern.Status, corev1.ConditionTrue) == corev1.ConditionTrue {
				return rule.Action
			}
		}
	}
	return batchv1.PodFailurePolicyActionCount
}

func (j *job) sync(c *Cluster) {
	if j.finished {
		return
	}
	active, wanted := j.sum((*podGroup).active), int(ptr.Deref(j.spec.Parallelism, 1))
	done := j.succeeded > 0 && active == 0
	if j.spec.Completions != nil {
		wanted, done = min(wanted, int(*j.spec.Completions)-j.succeeded), j.succeeded >= int(*j.spec.Completions)
	} else if j.succeeded > 0 {
		wanted = active
	}
	if done || j.failed > j.backoffLimit() {
		j.finish(c)
		return
	}
	if ptr.Deref(j.spec.Suspend, false) {
		wanted = 0
	} else if !j.started && j.spec.ActiveDeadlineSeconds != nil {
		j.started = true
		c.after(time.Duration(min(*j.spec.ActiveDeadlineSeconds, math.MaxInt32))*time.Second, func() { j.finish(c) })
	}
	c.scaleDown(j.pods(), nil, active-wanted)
	if !c.now.Before(j.retryAt) {
		for range wanted - active {
			c.createPod(j.current(), "")
		}
	}
}

func (j *job) finish(c *Cluster) {
	if j.finished {
		return
	}
	j.finished = true
	c.scaleDown(j.pods(), nil, j.sum((*podGroup).active))
	if ttl := j.spec.TTLSecondsAfterFinished; ttl != nil {
		c.after(seconds(*ttl), func() {
			if !j.deleted {
				c.deleteWorkload(j.key)
			}
		})
	}
}
