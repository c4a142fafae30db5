package ec2

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/ec2/internal/discover"
)

// keepSharedImages lets the images that a class already uses compete, whoever owns them, while they match a term that has
// tags and no owner. Karpenter and release 0.1.0 took any owner's image for such a term, and dropping one would replace
// the class's nodes or leave it unable to launch.
func (im *Images) keepSharedImages(ctx context.Context, class *awsv1.EC2NodeClass, images imageSet) error {
	var dropped []string
	for _, used := range class.Status.AMIs {
		if !images.has(used.ID) {
			dropped = append(dropped, used.ID)
		}
	}
	for _, term := range class.Spec.AMISelectorTerms {
		if len(dropped) == 0 || len(term.Tags) == 0 || term.Owner+term.Name+term.SSMParameter != "" {
			continue
		}
		input := &ec2.DescribeImagesInput{Filters: append(termFilters(term.Tags), discover.Filter("image-id", dropped...))}
		if err := im.describe(ctx, input, images.offer); err != nil {
			return err
		}
	}
	im.kept.Set(class.Name, slices.DeleteFunc(slices.Collect(maps.Values(images)), func(best datedImage) bool { return !slices.Contains(dropped, best.ID) }))
	return nil
}

func (s imageSet) has(id string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s)), func(best datedImage) bool { return best.ID == id })
}

// UnnamedOwners says which images a class has only because it had them before. It is empty if there are none.
func (im *Images) UnnamedOwners(class *awsv1.EC2NodeClass) string {
	kept, _ := im.kept.Get(class.Name)
	if len(kept) == 0 {
		return ""
	}
	var names []string
	for _, image := range kept {
		names = append(names, fmt.Sprintf("%s of account %s", image.ID, image.owner))
	}
	slices.Sort(names)
	return "the class keeps " + strings.Join(names, " and ") + ", but takes no newer image from there until its term in amiSelectorTerms has that owner"
}
