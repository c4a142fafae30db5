package awssim

import (
	"cmp"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// AssociationLag is how long a new or changed association takes to have effect. The reference of
// CreatePodIdentityAssociation and UpdatePodIdentityAssociation says "several seconds".
const AssociationLag = 3 * time.Second

// association binds a service account to a role through Pod Identity.
type association struct {
	tagged
	id, roleARN        string
	holder             ServiceAccount
	disableSessionTags bool
	created, modified  time.Time
	// formerRoleARN is in effect for AssociationLag after a change. It is empty for a new association.
	formerRoleARN string
}

// roleAt returns the role that pods get, or "".
func (a *association) roleAt(now time.Time) string {
	if now.Before(a.modified.Add(AssociationLag)) {
		return a.formerRoleARN
	}
	return a.roleARN
}

func (a *association) describe() *types.PodIdentityAssociation {
	return &types.PodIdentityAssociation{
		AssociationArn: &a.arn, AssociationId: &a.id, RoleArn: &a.roleARN, Tags: a.tags, DisableSessionTags: &a.disableSessionTags,
		ClusterName: &a.holder.Cluster, Namespace: &a.holder.Namespace, ServiceAccount: &a.holder.Name, CreatedAt: &a.created, ModifiedAt: &a.modified,
	}
}

func (c *cluster) associationOf(namespace, serviceAccount string) *association {
	for _, a := range c.associations {
		if a.holder.Namespace == namespace && a.holder.Name == serviceAccount {
			return a
		}
	}
	return nil
}

func (r *request) useAssociation(clusterName, id *string) (*cluster, *association, error) {
	c, err := r.findCluster(clusterName)
	if err != nil {
		return nil, nil, err
	}
	a := c.associations[aws.ToString(id)]
	if a == nil {
		return nil, nil, cmp.Or(r.authorize(target{arn: r.arn("eks", "podidentityassociation/"+c.Name+"/"+aws.ToString(id))}),
			eksNotFound("No association found for id: %s", aws.ToString(id)))
	}
	return c, a, r.authorize(a.target())
}

func (r *request) checkPodRole(arn string, targetARN, sessionPolicy *string) error {
	if aws.ToString(targetARN) != "" || aws.ToString(sessionPolicy) != "" {
		return notSimulated("target roles and session policies of Pod Identity")
	}
	ro := r.roleByARN(arn)
	if ro == nil {
		return r.invalid("Role provided in the request does not exist.")
	}
	if err := r.authorizePassRole(ro, podIdentityService); err != nil {
		return err
	}
	if !slices.Contains(ro.trust.Principals("Service"), podIdentityService) {
		return r.invalid("Trust policy of the role provided is invalid.")
	}
	return nil
}

func (r *request) createAssociation(in *eks.CreatePodIdentityAssociationInput) (any, error) {
	c, err := r.createIn(in.ClusterName, in.Tags)
	if err != nil {
		return nil, err
	}
	return r.once(in.ClientRequestToken, in, func() (any, error) {
		a := &association{
			id: r.newID("a"), roleARN: aws.ToString(in.RoleArn), disableSessionTags: aws.ToBool(in.DisableSessionTags), created: r.now(), modified: r.now(),
			holder: ServiceAccount{c.Name, aws.ToString(in.Namespace), aws.ToString(in.ServiceAccount)},
		}
		if err := r.checkPodRole(a.roleARN, in.TargetRoleArn, in.Policy); err != nil {
			return nil, err
		}
		if other := c.associationOf(a.holder.Namespace, a.holder.Name); other != nil {
			return nil, conflict("ResourceInUseException", "Association already exists: %s", other.id)
		}
		a.tagged = tagged{r.arn("eks", "podidentityassociation/"+c.Name+"/"+a.id), merged(in.Tags)}
		c.associations[a.id] = a
		return &eks.CreatePodIdentityAssociationOutput{Association: a.describe()}, nil
	})
}

func (r *request) describeAssociation(in *eks.DescribePodIdentityAssociationInput) (any, error) {
	_, a, err := r.useAssociation(in.ClusterName, in.AssociationId)
	if err != nil {
		return nil, err
	}
	return &eks.DescribePodIdentityAssociationOutput{Association: a.describe()}, nil
}

func (r *request) updateAssociation(in *eks.UpdatePodIdentityAssociationInput) (any, error) {
	_, a, err := r.useAssociation(in.ClusterName, in.AssociationId)
	if err != nil {
		return nil, err
	}
	arn := valueOr(in.RoleArn, a.roleARN)
	if err := r.checkPodRole(arn, in.TargetRoleArn, in.Policy); err != nil {
		return nil, err
	}
	a.formerRoleARN, a.modified = a.roleAt(r.now()), r.now()
	a.roleARN, a.disableSessionTags = arn, valueOr(in.DisableSessionTags, a.disableSessionTags)
	return &eks.UpdatePodIdentityAssociationOutput{Association: a.describe()}, nil
}

func (r *request) deleteAssociation(in *eks.DeletePodIdentityAssociationInput) (any, error) {
	c, a, err := r.useAssociation(in.ClusterName, in.AssociationId)
	if err != nil {
		return nil, err
	}
	delete(c.associations, a.id)
	return &eks.DeletePodIdentityAssociationOutput{Association: a.describe()}, nil
}

func (r *request) listAssociations(in *eks.ListPodIdentityAssociationsInput) (any, error) {
	c, err := r.useCluster(in.ClusterName)
	if err != nil {
		return nil, err
	}
	associations, next, err := pageOf(r, c.associations, func(a *association) bool {
		return valueOr(in.Namespace, a.holder.Namespace) == a.holder.Namespace && valueOr(in.ServiceAccount, a.holder.Name) == a.holder.Name
	}, in.NextToken, in.MaxResults, eksPages)
	return &eks.ListPodIdentityAssociationsOutput{NextToken: next, Associations: each(associations, func(a *association) types.PodIdentityAssociationSummary {
		return types.PodIdentityAssociationSummary{
			AssociationArn: &a.arn, AssociationId: &a.id, ClusterName: &c.Name, Namespace: &a.holder.Namespace, ServiceAccount: &a.holder.Name,
		}
	})}, err
}
