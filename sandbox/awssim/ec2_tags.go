package awssim

import (
	"cmp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// tagsByKind holds tags for each type of resource that a call creates.
type tagsByKind map[string]map[string]string

func (r *request) ec2Tags(list []types.Tag) (map[string]string, error) {
	tags := map[string]string{}
	for _, tag := range list {
		if _, repeated := tags[aws.ToString(tag.Key)]; repeated {
			return nil, r.invalid("Duplicate tag key '%s' specified.", aws.ToString(tag.Key))
		}
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return r.withTags(nil, tags)
}

func (r *request) specifiedTags(specifications []types.TagSpecification, kinds ...string) (tagsByKind, error) {
	byKind := tagsByKind{}
	for _, specification := range specifications {
		name := string(specification.ResourceType)
		switch {
		case !slices.Contains(kinds, name):
			return nil, r.invalid("'%s' is not a valid taggable resource type for this operation.", name)
		case byKind[name] != nil:
			return nil, r.invalid("The same resource type may not be specified more than once in tag specifications")
		case len(specification.Tags) == 0:
			return nil, r.invalid("Tag specification must have at least one tag")
		}
		var err error
		if byKind[name], err = r.ec2Tags(specification.Tags); err != nil {
			return nil, err
		}
	}
	return byKind, nil
}

// authorizeNew checks an action on a resource that does not exist yet, and the tagging of it.
func (r *request) authorizeNew(action, kindName string, tags, keys map[string]string) error {
	t := target{arn: r.arn("ec2", kindName+"/*"), requestTags: tags, keys: keys}
	if kindName == imageKind.name || kindName == "snapshot" {
		t.arn = "arn:" + r.partition + ":ec2:" + r.region + "::" + kindName + "/*"
	}
	if err := r.authorizeAction("ec2:"+action, t); err != nil || len(tags) == 0 {
		return err
	}
	t.keys = merged(keys, map[string]string{"ec2:CreateAction": action})
	delete(t.keys, "ec2:LaunchTemplate")
	return r.authorizeAction("ec2:CreateTags", t)
}

// create is the start of a call that makes one resource.
func (r *request) create(k kind, specifications []types.TagSpecification, dryRun *bool) (resource, error) {
	tags, err := r.specifiedTags(specifications, k.name)
	if err != nil {
		return resource{}, err
	}
	return r.newResource(k, tags[k.name]), cmp.Or(r.authorizeNew(r.name, k.name, tags[k.name], nil), endDryRun(dryRun))
}

// taggable finds resources of any kind, and authorizes a change of their tags.
func (r *request) taggable(ids []string, tags map[string]string, dryRun *bool) ([]*resource, error) {
	if len(ids) == 0 || len(ids) > 1000 {
		return nil, r.invalid("The call takes 1 to 1000 resource ids.")
	}
	resources := make([]*resource, len(ids))
	for i, id := range ids {
		var err error
		if resources[i], err = r.findAny(id); err != nil {
			return nil, err
		}
		t := resources[i].target()
		t.requestTags = tags
		if err := r.authorize(t); err != nil {
			return nil, err
		}
	}
	return resources, endDryRun(dryRun)
}

func (s *Sim) findAny(id string) (*resource, error) {
	for _, lookup := range []func(string) (*resource, error){
		lookupIn(instanceKind, s.instances), lookupIn(volumeKind, s.volumes), lookupIn(interfaceKind, s.interfaces),
		lookupIn(vpcKind, s.vpcs), lookupIn(subnetKind, s.subnets), lookupIn(groupKind, s.groups), lookupIn(imageKind, s.images),
		lookupIn(templateKind, s.templates), lookupIn(reservationKind, s.reservations), lookupIn(placementKind, s.placementGroups),
	} {
		if res, err := lookup(id); res != nil || err != nil {
			return res, err
		}
	}
	return nil, badRequest("InvalidID", "The ID '%s' is not valid", id)
}

// lookupIn's function returns neither a resource nor an error for an id of another kind.
func lookupIn[T ec2Resource](k kind, table map[string]T) func(string) (*resource, error) {
	return func(id string) (*resource, error) {
		if !selects(k.prefix+"-*", id) {
			return nil, nil
		}
		item, err := find(k, table, id)
		if err != nil {
			return nil, err
		}
		return item.base(), nil
	}
}

func (r *request) createTags(in *ec2.CreateTagsInput) (any, error) {
	added, err := r.ec2Tags(in.Tags)
	if err != nil {
		return nil, err
	}
	if len(added) == 0 {
		return nil, badRequest("MissingParameter", "The request must contain the parameter tagSet")
	}
	resources, err := r.taggable(in.Resources, added, in.DryRun)
	if err != nil {
		return nil, err
	}
	results := make([]map[string]string, len(resources))
	for i, res := range resources {
		if results[i], err = r.withTags(res.tags, added); err != nil {
			return nil, err
		}
	}
	for i, res := range resources {
		res.tags = results[i]
	}
	return returned, nil
}

// deleteTags removes all of a user's tags when it is given none. A tag with a value goes only if the value matches.
func (r *request) deleteTags(in *ec2.DeleteTagsInput) (any, error) {
	named, err := r.ec2Tags(in.Tags)
	if err != nil {
		return nil, err
	}
	resources, err := r.taggable(in.Resources, named, in.DryRun)
	if err != nil {
		return nil, err
	}
	for _, res := range resources {
		for key, value := range res.tags {
			matches := func(tag types.Tag) bool { return aws.ToString(tag.Key) == key && valueOr(tag.Value, value) == value }
			if len(in.Tags) == 0 && !selects("aws:*", key) || slices.ContainsFunc(in.Tags, matches) {
				delete(res.tags, key)
			}
		}
	}
	return returned, nil
}

// resourceTag is one row of DescribeTags.
type resourceTag struct {
	of  *resource
	key string
}

func (r *request) describeTags(in *ec2.DescribeTagsInput) (any, error) {
	passes, err := compileFilters(r, in.Filters, fields[resourceTag]{
		"resource-id":   func(t resourceTag) []string { return one(t.of.id) },
		"resource-type": func(t resourceTag) []string { return one(t.of.kind.name) },
		"key":           func(t resourceTag) []string { return one(t.key) },
		"value":         func(t resourceTag) []string { return one(t.of.tags[t.key]) },
	})
	if err := cmp.Or(r.authorizeDescribe(in.DryRun), err); err != nil {
		return nil, err
	}
	all := map[string]resourceTag{}
	r.visitEC2(func(res *resource) {
		for key := range res.tags {
			all[res.id+"/"+key] = resourceTag{res, key}
		}
	})
	tags, next, err := pageOf(r, all, func(t resourceTag) bool { return !t.of.hidden && passes(t) }, in.NextToken, in.MaxResults, ec2Pages)
	return &ec2.DescribeTagsOutput{NextToken: next, Tags: each(tags, func(t resourceTag) types.TagDescription {
		return types.TagDescription{ResourceId: &t.of.id, ResourceType: types.ResourceType(t.of.kind.name), Key: &t.key, Value: new(t.of.tags[t.key])}
	})}, err
}
