package takeover

import (
	"cmp"
	"maps"
	"time"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/provider/install"
)

// Drifting is a node that Joiner would replace, within its pool's budgets.
type Drifting struct{ Node, Cause string }

// drifting does to each claim what the controller will: adopt its hashes, then check it.
func (s *survey) drifting() []Drifting {
	pools, classes := map[string]*v1.NodePool{}, map[string]*awsv1.EC2NodeClass{}
	for _, o := range s.next.objects[install.NodePool] {
		pools[o.GetName()], _ = typed[v1.NodePool](o) // One that does not decode is a blocker.
	}
	for _, o := range s.next.objects[install.NodeClass] {
		classes[o.GetName()], _ = typed[awsv1.EC2NodeClass](o)
	}
	for _, split := range s.next.splits {
		if class, from := classes[split.Class.GetName()], classes[split.From]; class != nil && from != nil {
			class.Status = from.Status
		}
	}
	for name, class := range classes {
		if class != nil {
			class.Status.AMIs = s.images[name]
		}
	}
	machines := map[string]*drift.Instance{}
	for _, i := range s.instances {
		machines[i.id] = &i.Instance
	}

	var list []Drifting
	for _, o := range s.next.objects[install.NodeClaim] {
		claim, err := typed[v1.NodeClaim](o)
		if err != nil || claim.DeletionTimestamp != nil {
			continue
		}
		subject := drift.Subject{Pool: pools[claim.Labels[v1.LabelNodePool]], Class: classes[claim.Spec.NodeClassRef.Name], Instance: machines[instanceID(o)]}
		if subject.Class != nil {
			subject.ImageID, _ = instancetype.ImageFor(subject.Class, claim.Labels)
		}
		adopted := drift.Adopt(claim, subject)
		if claim.Annotations == nil {
			claim.Annotations = map[string]string{}
		}
		maps.Copy(claim.Annotations, adopted)
		found := drift.Check(claim, subject, time.Now())
		if found == nil {
			continue
		}
		if condition.IsTrue(claim, v1.ConditionDrifted) {
			found.Message = "Karpenter has marked it as drifted already (" + condition.Get(claim, v1.ConditionDrifted).Reason + ")"
		}
		list = append(list, Drifting{cmp.Or(claim.Status.NodeName, claim.Name), found.Message})
	}
	return list
}
