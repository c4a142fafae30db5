package drift

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

// AnnotationIgnoreSecurityGroups lists on a class, with commas between them, the ids of security groups
// that other tools attach to its instances. "*" stands for every group that the class does not select.
const AnnotationIgnoreSecurityGroups = "joiner.dev/ignore-security-groups"

// The reasons of a Drifted condition, in the order in which they are tested.
const (
	ReasonNodePool            = "NodePoolDrifted"
	ReasonRequirements        = "RequirementsDrifted"
	ReasonInstanceType        = "InstanceTypeNotFound"
	ReasonNodeClass           = "NodeClassDrift"
	ReasonImage               = "AMIDrift"
	ReasonSecurityGroup       = "SecurityGroupDrift"
	ReasonSubnet              = "SubnetDrift"
	ReasonCapacityReservation = "CapacityReservationDrift"
	ReasonPlacementGroup      = "PlacementGroupDrift"
)

// typeGrace spares a new node while the lists of types catch up with a launch.
const typeGrace = time.Hour

// Drift says how a node differs from what would be launched now.
type Drift struct {
	Reason string
	// Fields are the settings responsible, by their names in the pool's template or the class's spec.
	// There are none when the cause lies outside both, or was found by another controller.
	Fields  []string
	Message string
}

// Check returns the first way in which a launched claim of a pool has drifted, or nil. To judge an
// edit that has yet to be made, pass InPlace(claim, pool, pods).Applied(claim).
func Check(claim *v1.NodeClaim, subject Subject, now time.Time) *Drift {
	if subject.Pool == nil || !condition.IsTrue(claim, v1.ConditionLaunched) {
		return nil
	}
	if changed, drifted := poolScheme.compare(claim, poolFields(subject.Pool)); drifted {
		return staticDrift(ReasonNodePool, "pool "+subject.Pool.Name, changed)
	}
	if key, violated := solver.NewRequirements(subject.Pool.Spec.Template.Spec.Requirements...).Violated(claim.Labels); violated {
		return &Drift{ReasonRequirements, []string{"requirements"}, fmt.Sprintf("the requirements of pool %s no longer allow %s=%q", subject.Pool.Name, key, claim.Labels[key])}
	}
	if len(subject.InstanceTypes) > 0 && now.Sub(claim.CreationTimestamp.Time) > typeGrace && !listed(claim, subject.InstanceTypes) {
		return &Drift{Reason: ReasonInstanceType, Message: fmt.Sprintf("%s is no longer offered as %s in %s",
			claim.Labels[corev1.LabelInstanceTypeStable], claim.Labels[v1.LabelCapacityType], claim.Labels[corev1.LabelTopologyZone])}
	}
	if subject.Class == nil {
		return nil
	}
	return checkClass(claim, subject)
}

func checkClass(claim *v1.NodeClaim, subject Subject) *Drift {
	class := subject.Class
	if changed, drifted := classScheme.compare(claim, classFields(class)); drifted {
		return staticDrift(ReasonNodeClass, "class "+class.Name, changed)
	}
	if recorded := claim.Annotations[annotationClusterCA]; recorded != "" && subject.ClusterCA != "" && !trustsAll(recorded, subject.ClusterCA) {
		return &Drift{Reason: ReasonNodeClass, Message: "the cluster has a new certificate authority, which the node does not trust"}
	}
	if running := claim.Status.ImageID; running != "" && subject.ImageID != "" && running != subject.ImageID {
		return &Drift{ReasonImage, []string{"amiSelectorTerms"}, fmt.Sprintf("the node runs %s, and class %s now selects %s", running, class.Name, subject.ImageID)}
	}
	if subject.Instance != nil {
		if drift := checkInstance(subject.Instance, class); drift != nil {
			return drift
		}
	}
	if id := subject.PlacementGroupID; id != "" && id != claim.Labels[v1.LabelPlacementGroupID] {
		return &Drift{ReasonPlacementGroup, []string{"placementGroupSelector"}, fmt.Sprintf("the node is not in placement group %s, which class %s now selects", id, class.Name)}
	}
	return nil
}

func staticDrift(reason, parent string, changed []string) *Drift {
	if len(changed) == 0 {
		return &Drift{Reason: reason, Message: "the node had drifted from " + parent + " before this controller took it over"}
	}
	return &Drift{reason, changed, fmt.Sprintf("%s of %s changed after the node was launched", strings.Join(changed, ", "), parent)}
}

func listed(claim *v1.NodeClaim, types []*model.InstanceType) bool {
	i := slices.IndexFunc(types, func(t *model.InstanceType) bool { return t.Name == claim.Labels[corev1.LabelInstanceTypeStable] })
	capacityType := claim.Labels[v1.LabelCapacityType]
	return i >= 0 && slices.ContainsFunc(types[i].Offerings, func(o model.Offering) bool {
		// An instance that outlives its reservation carries on as on-demand.
		bought := o.CapacityType == capacityType || capacityType == v1.CapacityTypeReserved && o.CapacityType == v1.CapacityTypeOnDemand
		return bought && o.Zone == claim.Labels[corev1.LabelTopologyZone]
	})
}

func checkInstance(instance *Instance, class *awsv1.EC2NodeClass) *Drift {
	status := &class.Status
	if problem := securityGroupProblem(instance.SecurityGroupIDs, class); problem != "" {
		return &Drift{ReasonSecurityGroup, []string{"securityGroupSelectorTerms"}, problem}
	}
	if id := instance.SubnetID; id != "" && len(status.Subnets) > 0 && !slices.ContainsFunc(status.Subnets, func(s awsv1.Subnet) bool { return s.ID == id }) {
		return &Drift{ReasonSubnet, []string{"subnetSelectorTerms"}, fmt.Sprintf("class %s no longer selects the node's subnet %s", class.Name, id)}
	}
	if id := instance.ReservationID; id != "" && condition.IsTrue(class, awsv1.ConditionCapacityReservationsReady) &&
		!slices.ContainsFunc(status.CapacityReservations, func(r awsv1.CapacityReservation) bool { return r.ID == id }) {
		return &Drift{ReasonCapacityReservation, []string{"capacityReservationSelectorTerms"}, fmt.Sprintf("class %s no longer selects the node's capacity reservation %s", class.Name, id)}
	}
	return nil
}

func securityGroupProblem(attached []string, class *awsv1.EC2NodeClass) string {
	if len(attached) == 0 || len(class.Status.SecurityGroups) == 0 {
		return ""
	}
	known := strings.FieldsFunc(class.Annotations[AnnotationIgnoreSecurityGroups], func(r rune) bool { return r == ',' || r == ' ' })
	for _, group := range class.Status.SecurityGroups {
		if !slices.Contains(attached, group.ID) {
			return fmt.Sprintf("the node lacks security group %s, which class %s selects", group.ID, class.Name)
		}
		known = append(known, group.ID)
	}
	for _, id := range attached {
		if !slices.Contains(known, id) && !slices.Contains(known, "*") {
			return fmt.Sprintf("the node has security group %s, which class %s does not select; if another tool attaches it, list it in the class's %s annotation", id, class.Name, AnnotationIgnoreSecurityGroups)
		}
	}
	return ""
}
