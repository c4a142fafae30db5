package infra

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	eventtypes "github.com/aws/aws-sdk-go-v2/service/eventbridge/types"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	v1 "joiner.dev/joiner/internal/api/v1"
	cloud "joiner.dev/joiner/internal/ec2"
)

// The tags by which the provider knows its own objects.
const (
	// ownerTag names the region, cluster and resource that an object was made for. It is set by the
	// call that creates the object, so no crash can leave an object of ours without it.
	ownerTag = "joiner.dev/owner"
	// claimTag tells apart Terraform resources that have the same owner, such as the old and the new
	// one under create_before_destroy. Only the one that wrote last may delete.
	claimTag = "joiner.dev/claim"
	// roleIDTag records which role an access entry was made for: EKS binds it to the role's id, not its name.
	roleIDTag = "joiner.dev/role-id"
)

// The tags that the controller puts on what it makes.
const (
	clusterTagPrefix = "kubernetes.io/cluster/"
	clusterNameTag   = cloud.TagCluster
	nodePoolTag      = v1.LabelNodePool
	nodeClassTag     = v1.LabelNodeClass
	regionTag        = "topology.kubernetes.io/region"
)

// MaxTags is AWS's limit of 50 tags, less ours.
const MaxTags = 47

// ReservedTag reports whether a key belongs to AWS or to Joiner.
func ReservedTag(key string) bool {
	key = strings.ToLower(key)
	return strings.HasPrefix(key, "aws:") || strings.HasPrefix(key, "joiner.dev/")
}

// Common is what every resource has.
type Common struct {
	Cluster string
	Name    string
	Tags    map[string]string
	// FormerTags were set by an earlier apply. Those no longer in Tags are removed; tags that others set stay.
	FormerTags map[string]string
	// Claim identifies the Terraform resource; see claimTag.
	Claim string
	// UniqueID is AWS's id for the role or queue that is in Terraform's state, if there is one. That
	// object is ours even without the tags: it was imported, or someone removed them.
	UniqueID string
}

// Base implements part of Resource.
func (c *Common) Base() *Common { return c }

// ownership decides what belongs to one resource, and which tags it should carry.
type ownership struct {
	*Common
	owner string
}

func (c *Clients) ownership(kind string, common *Common) ownership {
	return ownership{common, strings.Join([]string{c.Region, common.Cluster, kind, common.Name}, "/")}
}

func (o ownership) owns(tags map[string]string) bool { return tags[ownerTag] == o.owner }

// holds is owns for the role or queue itself.
func (o ownership) holds(uniqueID string, tags map[string]string) bool {
	return o.owns(tags) || (tags[ownerTag] == "" && o.UniqueID != "" && o.UniqueID == uniqueID)
}

func (o ownership) claimedByAnother(tags map[string]string) bool {
	return o.owns(tags) && o.Claim != "" && tags[claimTag] != "" && tags[claimTag] != o.Claim
}

// mayDelete is owns for a deletion.
func (o ownership) mayDelete(tags map[string]string) bool {
	return o.owns(tags) && !o.claimedByAnother(tags)
}

func (o ownership) wanted() map[string]string {
	tags := map[string]string{ownerTag: o.owner, claimTag: o.Claim}
	maps.Copy(tags, o.Tags)
	return tags
}

// foreign is the error for an object that has the name we need.
func (o ownership) foreign(what string, tags map[string]string, fix string) error {
	if other := tags[ownerTag]; other != "" {
		return fmt.Errorf("%s already exists and belongs to %s; choose another name", what, other)
	}
	return fmt.Errorf("%s already exists and Joiner did not make it, so it is left alone; %s", what, fix)
}

// handOver is the fix for a foreign object that cannot be imported by itself.
func (o ownership) handOver() string {
	return fmt.Sprintf("hand it over by tagging it %s=%s", ownerTag, o.owner)
}

// tagSteps brings an object's tags up to date.
func (o ownership) tagSteps(what string, live map[string]string, tag func(map[string]string) error, untag func([]string) error) []step {
	var steps []step
	var stale []string
	for _, key := range slices.Sorted(maps.Keys(o.FormerTags)) {
		_, present := live[key]
		if _, wanted := o.Tags[key]; present && !wanted {
			stale = append(stale, key)
		}
	}
	// Removal goes first: IAM's keys ignore case, so it would otherwise undo a change of case.
	if len(stale) > 0 {
		steps = append(steps, step{fmt.Sprintf("%s still has the tags %s", what, someOf(stale)), func() error { return untag(stale) }})
	}
	wrong := o.wanted()
	maps.DeleteFunc(wrong, func(key, value string) bool {
		current, present := live[key]
		return present && current == value
	})
	if len(wrong) > 0 {
		problem := fmt.Sprintf("%s has missing or changed tags: %s", what, someOf(slices.Collect(maps.Keys(wrong))))
		if o.claimedByAnother(live) {
			problem = what + " was last written by another Terraform resource of the same name"
		}
		steps = append(steps, step{problem, func() error { return tag(wrong) }})
	}
	return steps
}

// observed returns the live values of the tags that we manage. On import those are all but the reserved ones.
func (o ownership) observed(live map[string]string, importing bool) map[string]string {
	tags := map[string]string{}
	for key, value := range live {
		if _, managed := o.Tags[key]; managed || (importing && !ReservedTag(key)) {
			tags[key] = value
		}
	}
	return tags
}

func toIAMTags(tags map[string]string) []iamtypes.Tag {
	var list []iamtypes.Tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, iamtypes.Tag{Key: &key, Value: aws.String(tags[key])})
	}
	return list
}

func fromIAMTags(list []iamtypes.Tag) map[string]string {
	tags := map[string]string{}
	for _, tag := range list {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return tags
}

// eksTagSteps is tagSteps for an access entry or an association.
func (s scene) eksTagSteps(what string, arn *string, live map[string]string) []step {
	return s.own.tagSteps(what, live,
		func(tags map[string]string) error {
			return failed(s.EKS.TagResource(s.ctx, &eks.TagResourceInput{ResourceArn: arn, Tags: tags}))
		},
		func(keys []string) error {
			return failed(s.EKS.UntagResource(s.ctx, &eks.UntagResourceInput{ResourceArn: arn, TagKeys: keys}))
		})
}

func fromEC2Tags(list []ec2types.Tag) map[string]string {
	tags := map[string]string{}
	for _, tag := range list {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return tags
}

func toEventTags(tags map[string]string) []eventtypes.Tag {
	var list []eventtypes.Tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, eventtypes.Tag{Key: &key, Value: aws.String(tags[key])})
	}
	return list
}
