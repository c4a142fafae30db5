package preview

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/internal/snapshot/survey"
)

// state is the cluster on one side of a change. What the change cannot affect is left unread, and so unchecked.
type state struct {
	*survey.Survey
	clusterCA string
	// instances is by claim name.
	instances map[string]*drift.Instance
	// types is by class name, and is filled on first use.
	types map[string][]*model.InstanceType
}

// subject gives no instance types to check against, because ours are not the account's. A change can take a node's
// type away only by taking its zone, and the check of its subnet finds that.
func (s *state) subject(claim *v1.NodeClaim) drift.Subject {
	subject := drift.Subject{
		Pool: named(s.Pools, claim.Labels[v1.LabelNodePool]), Class: named(s.Classes, claim.Spec.NodeClassRef.Name),
		ClusterCA: s.clusterCA, Instance: s.instances[claim.Name],
	}
	if class := subject.Class; class != nil {
		if s.types == nil {
			s.types = map[string][]*model.InstanceType{}
		}
		if _, known := s.types[class.Name]; !known {
			s.types[class.Name] = s.Machines(class).InstanceTypes
		}
		subject.ImageID = instancetype.ImageForClaim(class, claim, s.types[class.Name])
	}
	return subject
}

// drifted finds the claims, among those in scope, that the move from one state to the other makes drift.
func drifted(before, after state, inScope func(*v1.NodeClaim) bool) *Impact {
	pods := map[string][]*corev1.Pod{}
	for _, pod := range before.Pods {
		pods[pod.Spec.NodeName] = append(pods[pod.Spec.NodeName], pod)
	}
	delete(pods, "")
	impact := &Impact{cause: eligibility.Drifted, Causes: map[string]int{}}
	for _, claim := range before.Claims {
		if claim.DeletionTimestamp != nil || !claim.Spec.NodeClassRef.IsEC2NodeClass() || !inScope(claim) {
			continue
		}
		old, changed := before.subject(claim), after.subject(claim)
		if old.Pool == nil {
			continue
		}
		check := func(claim *v1.NodeClaim, subject drift.Subject) *drift.Drift {
			claim = adopted(claim, old)
			return drift.Check(drift.InPlace(claim, subject.Pool, pods[claim.Status.NodeName]).Applied(claim), subject, before.Now)
		}
		// A claim that has drifted already is judged by a twin that has not, so that this change is blamed for neither
		// more nor less than its own part.
		twin := *claim
		twin.Annotations, twin.Status.ImageID = nil, old.ImageID
		if claim.Status.ImageID != "" && old.ImageID == "" {
			twin.Status.ImageID = claim.Status.ImageID
		}
		cause := check(&twin, changed)
		if cause == nil || check(currentBesides(claim, old, changed), changed) == nil || equality.Semantic.DeepEqual(cause, check(&twin, old)) {
			continue
		}
		impact.Nodes = append(impact.Nodes, claim.Name)
		if condition.IsTrue(claim, v1.ConditionDrifted) {
			impact.Overdue++
		}
		for _, field := range cause.Fields {
			impact.Causes[field]++
		}
		if len(cause.Fields) == 0 {
			impact.Causes[""]++
		}
	}
	slices.Sort(impact.Nodes)
	return impact
}

// currentBesides returns the claim as if it matched its pool or class, whichever the change leaves alone. The same plan
// may be undoing an edit of that one too.
func currentBesides(claim *v1.NodeClaim, old, changed drift.Subject) *v1.NodeClaim {
	current := adopted(claim, old)
	if old.Pool == changed.Pool {
		maps.Copy(current.Annotations, drift.PoolStamp(old.Pool))
	}
	if old.Class == changed.Class && old.Class != nil {
		maps.Copy(current.Annotations, drift.ClassStamp(old.Class))
	}
	return current
}

// adopted returns the claim with the stamps that the controller would add to it first.
func adopted(claim *v1.NodeClaim, subject drift.Subject) *v1.NodeClaim {
	stamped := *claim
	stamped.Annotations = map[string]string{}
	maps.Copy(stamped.Annotations, claim.Annotations)
	maps.Copy(stamped.Annotations, drift.Adopt(claim, subject))
	return &stamped
}

// bearsOnInstances reports whether the two classes differ in anything that is compared with EC2's record of a node.
func bearsOnInstances(a, b *awsv1.EC2NodeClass) bool {
	facts := func(class *awsv1.EC2NodeClass) []any {
		return []any{class.Status.Subnets, class.Status.SecurityGroups, class.Status.CapacityReservations, class.Annotations[drift.AnnotationIgnoreSecurityGroups]}
	}
	return !equality.Semantic.DeepEqual(facts(a), facts(b))
}

func (c Cluster) instances(ctx context.Context, inScope func(*v1.NodeClaim) bool) (map[string]*drift.Instance, error) {
	return c.AWS.Instances(ctx, slices.DeleteFunc(slices.Clone(c.Claims), func(claim *v1.NodeClaim) bool { return !inScope(claim) }))
}
