package ec2

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
)

const (
	TagCluster = "eks:eks-cluster-name"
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

func (e *environment) clusterTag() string { return "kubernetes.io/cluster/" + e.clusterName }

// ownedTags returns the tags of everything that is made for a class and a pool.
func (e *environment) ownedTags(class *awsv1.EC2NodeClass, pool string) map[string]string {
	tags := userTags(class)
	tags[e.clusterTag()], tags[TagCluster] = "owned", e.clusterName
	if e.probeID != "" {
		// Without the tags of a pool and a class, no controller takes it for its own.
		tags[TagCheck] = e.probeID
		return tags
	}
	tags[v1.LabelNodePool], tags[v1.LabelNodeClass] = pool, class.Name
	return tags
}

func (e *environment) owns(instance *Instance) bool {
	_, pooled := instance.Tags[v1.LabelNodePool]
	_, classed := instance.Tags[v1.LabelNodeClass]
	if e.probeID != "" {
		// A class may give the controller's instances any tag, but they always have a pool's.
		return !pooled && e.madeByProbe(instance.Tags)
	}
	return pooled && classed && (instance.Tags[TagCluster] == e.clusterName || instance.Tags[e.clusterTag()] == "owned")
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
	return slices.Contains([]string{TagCluster, tagClaim, tagLaunch, v1.LabelNodePool, v1.LabelNodeClass}, key) ||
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
