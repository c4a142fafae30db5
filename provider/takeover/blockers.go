package takeover

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

const alphaSteps = "Joiner takes over from 0.33 or later. Upgrade Karpenter to 0.31.4 and then to the latest 0.32, which serves both APIs; " +
	"create a NodePool and an EC2NodeClass for each Provisioner, following Karpenter's v1beta1 migration guide; " +
	"move the nodes over; delete every Provisioner, AWSNodeTemplate and Machine; upgrade to 0.33 or later; then plan again"

// rolePatience is how long IAM gets to learn of a policy that the same apply wrote.
const rolePatience = 10 * time.Second

// blockers lists everything in the cluster that stops the takeover.
func (s *survey) blockers() []string {
	var found []string
	add := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	if len(s.alpha) > 0 {
		add("Objects of the alpha API remain: %s. %s.", titles(s.alpha), alphaSteps)
	} else if version := s.version(); version != nil && s.before(0, 33) {
		add("Karpenter %s is from the time of the alpha API. %s.", version, alphaSteps)
	}
	for _, controller := range s.controllers {
		if name := controller.env["CLUSTER_NAME"]; name != "" && name != s.cluster {
			add("%s tags its instances for the cluster %q, so Joiner would not know them as those of %q. "+
				"Correct its settings.clusterName and let it replace the nodes first.", controller, name, s.cluster)
		}
	}
	for _, crd := range s.crds {
		if crd.GetDeletionTimestamp() != nil {
			add("CRD %s is being deleted, and its objects with it. Wait until it is gone.", crd.GetName())
		}
		for _, version := range crd.storedVersions() {
			if version != crd.kind.Version && (!crd.core() || version != betaVersion) {
				add("CRD %s stores %s, which Joiner cannot convert. If another autoscaler installed it, remove it with that; "+
					"otherwise migrate its objects to %s.", crd.GetName(), version, crd.kind.Version)
			}
		}
	}
	for _, instance := range s.instances {
		missing := slices.DeleteFunc([]string{clusterTag, v1.LabelNodeClass}, func(key string) bool {
			_, tagged := instance.tags[key]
			return tagged
		})
		if excess := instance.userTags() + len(missing) - mostTags; excess > 0 {
			add("Instance %s has no room for %s. Remove %d of its %d tags.", instance.id, strings.Join(missing, " and "), excess, instance.userTags())
		}
	}
	for _, class := range s.stored[install.NodeClass] {
		if images, resolved := s.images[class.GetName()]; resolved && len(images) == 0 && has(class, "status.amis") && class.GetDeletionTimestamp() == nil {
			add("%s has images under Karpenter, and Joiner finds none for it on this Kubernetes version, so it would launch nothing. "+
				"Give it amiSelectorTerms that select an available image.", install.Title(class))
		}
	}
	return slices.Concat(found, s.bottlerocketFaults(), s.next.faults)
}

// identities lists the roles and instance profiles that the classes give their nodes.
func (s *survey) identities() []infra.NodeIdentity {
	var found []infra.NodeIdentity
	for _, class := range s.stored[install.NodeClass] {
		identity := infra.NodeIdentity{Role: at[string](class, "spec.role"), InstanceProfile: at[string](class, "spec.instanceProfile")}
		if identity != (infra.NodeIdentity{}) && !slices.Contains(found, identity) {
			found = append(found, identity)
		}
	}
	return found
}

// roleFaults says why the controller's role could not carry on where Karpenter stops.
func (t *Takeover) roleFaults(ctx context.Context, s *survey) ([]string, error) {
	if t.ControllerRole == "" {
		return nil, nil
	}
	refused, err := t.aws.UnpassableRoles(ctx, t.ControllerRole, s.identities())
	if len(refused) == 0 {
		return nil, err
	}
	return []string{fmt.Sprintf("%s may not pass %s to EC2, so the classes that use that would launch nothing. Add it to the controller role's node_role_arns "+
		"(in the module, controller_role.additional_node_role_arns), or allow iam:PassRole on it.", t.ControllerRole, strings.Join(refused, ", "))}, err
}

// awaitRole lets a role pass that cannot be checked, as the plan has said.
func (t *Takeover) awaitRole(ctx context.Context, s *survey) (faults []string) {
	// A check keeps the caller's context, since one that was cut short would pass.
	_ = wait.PollUntilContextTimeout(ctx, time.Second, rolePatience, true, func(context.Context) (bool, error) {
		faults, _ = t.roleFaults(ctx, s)
		return len(faults) == 0, nil
	})
	return faults
}
