package awssim

import (
	"cmp"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
)

// eksVisitor is shown one of EKS's resources.
type eksVisitor func(kind, name string, resource *tagged, seed bool)

func (s *Sim) visitEKS(visit eksVisitor) {
	for _, c := range s.clusters {
		visit("cluster", c.Name, &c.tagged, c.seed)
		for _, e := range c.entries {
			visit("access-entry", c.Name+"/"+e.PrincipalARN, &e.tagged, e.seed)
		}
		for _, a := range c.associations {
			visit("pod-identity-association", c.Name+"/"+a.holder.Namespace+"/"+a.holder.Name, &a.tagged, false)
		}
		visitParts(visit, "addon", c, c.addons)
		visitParts(visit, "nodegroup", c, c.nodeGroups)
		visitParts(visit, "fargate-profile", c, c.fargate)
	}
}

func visitParts[Record any](visit eksVisitor, kind string, c *cluster, table map[string]*part[Record]) {
	for name, p := range table {
		visit(kind, c.Name+"/"+name, &p.tagged, p.seed)
	}
}

func (s *Sim) listEKS(add func(resourceType, id string)) {
	s.visitEKS(func(kind, name string, _ *tagged, seed bool) {
		if !seed {
			add("eks:"+kind, name)
		}
	})
}

func (r *request) findEKSResource(arn *string) (found *tagged, err error) {
	r.visitEKS(func(_, _ string, resource *tagged, _ bool) {
		if resource.arn == aws.ToString(arn) {
			found = resource
		}
	})
	if found == nil {
		err = cmp.Or(r.authorize(target{arn: aws.ToString(arn)}), notFound("NotFoundException", "Resource %s was not found.", aws.ToString(arn)))
	}
	return found, err
}

func (r *request) tagEKSResource(in *eks.TagResourceInput) (any, error) {
	resource, err := r.findEKSResource(in.ResourceArn)
	if err != nil {
		return nil, err
	}
	return nil, r.retag(resource, in.Tags, nil)
}

func (r *request) untagEKSResource(in *eks.UntagResourceInput) (any, error) {
	resource, err := r.findEKSResource(in.ResourceArn)
	if err != nil {
		return nil, err
	}
	return nil, r.retag(resource, nil, in.TagKeys)
}

func (r *request) listEKSTags(in *eks.ListTagsForResourceInput) (any, error) {
	resource, err := r.findEKSResource(in.ResourceArn)
	if err != nil {
		return nil, err
	}
	return &eks.ListTagsForResourceOutput{Tags: resource.tags}, r.authorize(resource.target())
}
