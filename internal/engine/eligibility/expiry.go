package eligibility

import (
	"hash/fnv"
	"time"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

const (
	// defaultLifetime is the expireAfter that the API server gives a pool that names none.
	defaultLifetime = 720 * time.Hour
	minRotationLead = 10 * time.Minute
	maxRotationLead = 24 * time.Hour
	// outlook bounds how far ahead of a deadline closed budgets can bring a rotation.
	outlook = 14 * 24 * time.Hour
)

// Expiry is when the claim is deleted, whatever the budgets say. It is zero for a claim that never is.
func Expiry(claim *v1.NodeClaim) time.Time {
	lifetime, finite := claim.Spec.ExpireAfter.Value()
	if !finite {
		return time.Time{}
	}
	return claim.CreationTimestamp.Add(lifetime)
}

// ExpirySparesVolumes reports whether a local volume keeps the claim past its expiry. It does under the
// default lifetime, which nobody chose.
func ExpirySparesVolumes(claim *v1.NodeClaim) bool {
	lifetime, _ := claim.Spec.ExpireAfter.Value()
	return lifetime == defaultLifetime
}

// Deadline is the node's Expiry, or zero while a local volume keeps it.
func (r *Rules) Deadline(node *model.Node) time.Time {
	if ExpirySparesVolumes(node.Claim) && r.localVolume(node) != nil {
		return time.Time{}
	}
	return Expiry(node.Claim)
}

// Rotation is when the node's budgeted replacement should begin, so that it is gone before it expires.
// The lead is a tenth of the lifetime, counted only over the hours in which the pool's budgets allow
// drift, and staggered by name. No node is rotated in the first half of its life, and so no
// replacement is due at once. The result is zero for a node that never expires.
func (r *Rules) Rotation(node *model.Node) time.Time {
	policy := r.policies[PoolName(node)]
	if policy == nil {
		return time.Time{}
	}
	deadline := Expiry(node.Claim)
	if deadline.IsZero() {
		return time.Time{}
	}
	lifetime := deadline.Sub(node.Claim.CreationTimestamp.Time)
	lead := stagger(min(max(lifetime/10, minRotationLead), maxRotationLead), node.Name)
	start := deadline.Add(-lead)
	if horizon := r.now.Add(outlook); deadline.Before(horizon) {
		spans, known := r.outlooks[policy.pool.Name]
		if !known {
			spans = policy.Spans(v1.DisruptionReasonDrifted, 1, r.now, horizon)
			r.outlooks[policy.pool.Name] = spans
		}
		start = countBack(spans, deadline, lead)
	}
	if halfLife := deadline.Add(-lifetime / 2); start.Before(halfLife) {
		return halfLife
	}
	return start
}

// stagger picks a duration between half of lead and all of it.
func stagger(lead time.Duration, name string) time.Duration {
	hash := fnv.New32a()
	hash.Write([]byte(name))
	return lead - lead/2000*time.Duration(hash.Sum32()%1000)
}

// countBack finds the time from which the spans are open for lead before the deadline. Time before
// the first span counts as open.
func countBack(spans []Span, deadline time.Time, lead time.Duration) time.Time {
	at := deadline
	for i := len(spans) - 1; i >= 0; i-- {
		span := spans[i]
		if !span.From.Before(at) {
			continue
		}
		if span.Limit > 0 {
			if at.Sub(span.From) >= lead {
				break
			}
			lead -= at.Sub(span.From)
		}
		at = span.From
	}
	return at.Add(-lead)
}
