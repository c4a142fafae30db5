package ec2

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/instancetype"
)

const (
	tagCluster = "eks:eks-cluster-name"
	tagClaim   = "karpenter.sh/nodeclaim"
	tagName    = "Name"
	// tagLaunch holds the client token of the fleet that made an instance.
	tagLaunch = "joiner.dev/launch"

	// annotationTags, on a claim, holds the class's tags as they were last put on the instance, so
	// that a tag which the class drops can be told from one that someone else added.
	annotationTags = "joiner.dev/tags"

	// mostUserTags is EC2's 50 less our own. Name is counted among ours.
	mostUserTags = 43
)

func (c *Cloud) clusterTag() string { return "kubernetes.io/cluster/" + c.options.ClusterName }

// ownedTags returns the tags of everything that is made for a class and a pool.
func (c *Cloud) ownedTags(class *awsv1.EC2NodeClass, pool string) map[string]string {
	tags := userTags(class)
	tags[c.clusterTag()], tags[tagCluster] = "owned", c.options.ClusterName
	tags[v1.LabelNodePool], tags[v1.LabelNodeClass] = pool, class.Name
	return tags
}

func userTags(class *awsv1.EC2NodeClass) map[string]string {
	tags := map[string]string{}
	for key, value := range class.Spec.Tags {
		if !reservedTag(key) {
			tags[key] = value
		}
	}
	return tags
}

func reservedTag(key string) bool {
	return slices.Contains([]string{tagCluster, tagClaim, tagLaunch, v1.LabelNodePool, v1.LabelNodeClass}, key) ||
		strings.HasPrefix(key, "kubernetes.io/cluster/") || strings.HasPrefix(strings.ToLower(key), "aws:")
}

func checkTags(tags map[string]string) error {
	count := 0
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		switch {
		case reservedTag(key):
			return fmt.Errorf("the tag key %q is reserved; remove it from spec.tags", key)
		case key == "" || utf8.RuneCountInString(key) > 128 || utf8.RuneCountInString(tags[key]) > 256:
			return fmt.Errorf("tag %q does not fit EC2's limits: 1 to 128 characters for a key, and 256 for a value", key)
		case key != tagName:
			count++
		}
	}
	if count > mostUserTags {
		return fmt.Errorf("spec.tags has %d tags besides Name; beside Joiner's own, EC2 has room for %d", count, mostUserTags)
	}
	return nil
}

func ec2Tags(tags map[string]string) []ec2types.Tag {
	var list []ec2types.Tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, ec2types.Tag{Key: &key, Value: new(tags[key])})
	}
	return list
}

func tagMap(list []ec2types.Tag) map[string]string {
	tags := make(map[string]string, len(list))
	for _, tag := range list {
		tags[value(tag.Key)] = value(tag.Value)
	}
	return tags
}

// SyncTags gives a registered claim's instance its Name and claim tags, and carries edits of the
// class's tags to the instance, its own volumes and its first network interface. It returns the
// annotations that record this on the claim, and nil without any call when there is nothing to do.
func (c *Cloud) SyncTags(ctx context.Context, claim *v1.NodeClaim, class *awsv1.EC2NodeClass) (map[string]string, error) {
	wanted := userTags(class)
	if claim.Annotations[v1.AnnotationTagged] == "true" && claim.Annotations[annotationTags] == encode(wanted) {
		return nil, nil
	}
	id, err := InstanceID(claim.Status.ProviderID)
	if err != nil {
		return nil, err
	}
	instance, err := c.changeable(ctx, id)
	if err != nil {
		return nil, err
	}
	if instance.Gone() {
		return nil, failure(NotFound, reasonInstanceNotFound, "instance %s is %s", id, instance.State)
	}
	// Without a record, as on a claim that another controller launched, no tag is removed.
	var applied map[string]string
	_ = json.Unmarshal([]byte(claim.Annotations[annotationTags]), &applied)
	set, dropped := map[string]string{}, []ec2types.Tag(nil)
	for key, text := range wanted {
		before := applied
		if before == nil {
			before = instance.Tags
		}
		if old, found := before[key]; !found || old != text {
			set[key] = text
		}
	}
	for _, key := range slices.Sorted(maps.Keys(applied)) {
		if _, kept := wanted[key]; !kept && !reservedTag(key) {
			dropped = append(dropped, ec2types.Tag{Key: &key})
		}
	}
	if err := c.retag(ctx, instance.taggable(class), set, dropped); err != nil {
		return nil, err
	}
	own := map[string]string{}
	if instance.Tags[tagClaim] == "" {
		own[tagClaim] = claim.Name
	}
	if wanted[tagName] == "" && (instance.Tags[tagName] == "" || applied[tagName] != "") {
		own[tagName] = claim.Status.NodeName
	}
	if err := c.retag(ctx, []string{id}, own, nil); err != nil {
		return nil, err
	}
	return map[string]string{v1.AnnotationTagged: "true", v1.AnnotationClusterNameTagged: "true", annotationTags: encode(wanted)}, nil
}

// retag removes first, to make room under EC2's limit.
func (c *Cloud) retag(ctx context.Context, resources []string, set map[string]string, dropped []ec2types.Tag) error {
	if len(dropped) > 0 {
		if _, err := c.ec2.DeleteTags(ctx, &ec2.DeleteTagsInput{Resources: resources, Tags: dropped}); err != nil {
			return called("ec2:DeleteTags", err)
		}
	}
	if len(set) == 0 {
		return nil
	}
	_, err := c.ec2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: resources, Tags: ec2Tags(set)})
	return called("ec2:CreateTags", err)
}

// taggable leaves out volumes and interfaces that were attached later, which are someone else's.
func (i *Instance) taggable(class *awsv1.EC2NodeClass) []string {
	resources := []string{i.ID}
	disks := instancetype.Disks(&class.Spec)
	for _, device := range slices.Sorted(maps.Keys(i.volumes)) {
		if device == i.rootDevice || slices.ContainsFunc(disks, func(disk awsv1.BlockDeviceMapping) bool { return disk.DeviceName == device }) {
			resources = append(resources, i.volumes[device])
		}
	}
	if i.firstInterface != "" {
		resources = append(resources, i.firstInterface)
	}
	return resources
}
