package ec2

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/ec2/internal/discover"
	"joiner.dev/joiner/internal/ec2/internal/memo"
	"joiner.dev/joiner/internal/engine/image"
	"joiner.dev/joiner/internal/instancetype"
)

type parameterAPI interface {
	GetParameter(context.Context, *ssm.GetParameterInput, ...func(*ssm.Options)) (*ssm.GetParameterOutput, error)
}

// Images resolves a class's amiSelectorTerms.
type Images struct {
	environment
	api     ec2.DescribeImagesAPIClient
	ssm     parameterAPI
	cluster *Cluster

	// parameters holds image ids by SSM parameter, and disks holds each image's disks by image id.
	parameters *memo.Map[string]
	disks      *memo.Map[[]ec2types.BlockDeviceMapping]
	// kept holds, by class name, the images that stay selected although no term names their owner.
	kept *memo.Map[[]datedImage]
}

func newImages(env environment, api ec2.DescribeImagesAPIClient, parameters parameterAPI, cluster *Cluster) *Images {
	return &Images{
		environment: env, api: api, ssm: parameters, cluster: cluster,
		parameters: memo.New[string](env.clock, 5*time.Minute),
		disks:      memo.New[[]ec2types.BlockDeviceMapping](env.clock, 24*time.Hour),
		kept:       memo.New[[]datedImage](env.clock, 24*time.Hour),
	}
}

type datedImage struct {
	awsv1.AMI
	created time.Time
	owner   string
}

// imageSet keeps the best datedImage for each set of requirements.
type imageSet map[string]datedImage

func (s imageSet) offer(candidate datedImage) {
	key := encode(candidate.Requirements)
	best, found := s[key]
	if !found || best.Deprecated && !candidate.Deprecated || best.Deprecated == candidate.Deprecated &&
		cmp.Or(candidate.created.Compare(best.created), cmp.Compare(candidate.Name, best.Name), cmp.Compare(candidate.ID, best.ID)) > 0 {
		s[key] = candidate
	}
}

// Resolve returns the images that a class selects, newest first.
func (im *Images) Resolve(ctx context.Context, class *awsv1.EC2NodeClass) ([]awsv1.AMI, error) {
	found, err := im.Find(ctx, class)
	return found.Images, err
}

// ForgetParameters has the next Find ask SSM again.
func (im *Images) ForgetParameters() {
	for parameter := range im.parameters.All() {
		im.parameters.Delete(parameter)
	}
}

// Exist reports whether all the images can still be launched.
func (im *Images) Exist(ctx context.Context, images []awsv1.AMI) (bool, error) {
	missing := sets.New[string]()
	for _, image := range images {
		missing.Insert(image.ID)
	}
	input := &ec2.DescribeImagesInput{Filters: []ec2types.Filter{discover.Filter("image-id", sets.List(missing)...)}}
	err := im.describe(ctx, input, func(found datedImage) { missing.Delete(found.ID) })
	return len(missing) == 0, err
}

// Find is Resolve with what a soak needs to know.
func (im *Images) Find(ctx context.Context, class *awsv1.EC2NodeClass) (found image.Found, err error) {
	images := imageSet{}
	if family, release, ok := class.Spec.Alias(); ok {
		if found.Kubernetes, err = im.cluster.kubernetesMinor(ctx); err != nil {
			return found, err
		}
		if err := im.findAlias(ctx, family, release, found.Kubernetes, images); err != nil {
			return found, err
		}
	}
	for _, term := range class.Spec.AMISelectorTerms {
		if err := im.findTerm(ctx, term, images); err != nil {
			return found, err
		}
	}
	if err := im.keepSharedImages(ctx, class, images); err != nil {
		return found, err
	}
	if len(images) == 0 {
		return found, failure(NotFound, reasonImageNotFound, "no available x86_64 or arm64 image in %s matches amiSelectorTerms %s; check the terms, and set owner for an image of another account", im.region, encode(class.Spec.AMISelectorTerms))
	}
	for _, key := range slices.SortedFunc(maps.Keys(images), func(a, b string) int {
		return cmp.Or(images[b].created.Compare(images[a].created), cmp.Compare(images[a].ID, images[b].ID), cmp.Compare(a, b))
	}) {
		if found.Images = append(found.Images, images[key].AMI); len(found.Images) == 1 {
			found.Created = images[key].created
		}
	}
	return found, nil
}

func (im *Images) findAlias(ctx context.Context, family, release, minor string, images imageSet) error {
	variants, err := aliasVariants(family, release, minor)
	if err != nil {
		return err
	}
	byImage := map[string][]variant{}
	for _, variant := range variants {
		id, err := im.imageParameter(ctx, variant.parameter)
		if err != nil {
			return err
		}
		if id != "" {
			byImage[id] = append(byImage[id], variant)
		}
	}
	if len(byImage) == 0 {
		return failure(NotFound, reasonImageNotFound, "%s@%s has no image for Kubernetes %s (SSM has no %s); pin a release that was published for %[3]s, or use @latest",
			strings.ToLower(family), release, minor, variants[0].parameter)
	}
	outdated := maps.Clone(byImage)
	input := &ec2.DescribeImagesInput{Filters: []ec2types.Filter{discover.Filter("image-id", slices.Sorted(maps.Keys(byImage))...)}}
	err = im.describe(ctx, input, func(found datedImage) {
		own := found.Requirements
		for _, variant := range byImage[found.ID] {
			for _, hardware := range variant.serves {
				found.Requirements = slices.Concat(own, hardware)
				images.offer(found)
			}
		}
		if !found.Deprecated || release != "latest" {
			delete(outdated, found.ID)
		}
	})
	if err != nil {
		return err
	}
	for _, variants := range outdated {
		for _, variant := range variants {
			im.parameters.Delete(variant.parameter)
		}
	}
	return nil
}

func (im *Images) findTerm(ctx context.Context, term awsv1.AMISelectorTerm, images imageSet) (err error) {
	if term.SSMParameter != "" {
		if term.ID, err = im.imageParameter(ctx, term.SSMParameter); err != nil || term.ID == "" {
			return err
		}
	}
	input := &ec2.DescribeImagesInput{Filters: termFilters(term.Tags, "image-id", term.ID, "name", term.Name)}
	switch {
	case len(input.Filters) == 0:
		return nil
	case term.Owner != "":
		input.Owners = []string{term.Owner}
	case term.ID == "":
		// Anyone can publish an image that matches a name or a tag.
		input.Owners = []string{"self", "amazon"}
	}
	return im.describe(ctx, input, images.offer)
}

// imageParameter returns "" for a parameter that is absent or holds no image id.
func (im *Images) imageParameter(ctx context.Context, name string) (string, error) {
	id, err := im.parameters.Load(name, func() (string, error) {
		out, err := im.ssm.GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
		if err != nil {
			return "", called("ssm:GetParameter on "+name, err)
		}
		return strings.TrimSpace(value(value(out.Parameter).Value)), nil
	})
	if hasCode(err, "ParameterNotFound", "ParameterVersionNotFound") || err == nil && !strings.HasPrefix(id, "ami-") {
		return "", nil
	}
	return id, err
}

func (im *Images) describe(ctx context.Context, input *ec2.DescribeImagesInput, visit func(datedImage)) error {
	input.Filters = append(input.Filters, discover.Filter("state", "available"))
	input.IncludeDeprecated, input.MaxResults = new(true), new(int32(1000))
	err := discover.Pages(ctx, ec2.NewDescribeImagesPaginator(im.api, input), func(page *ec2.DescribeImagesOutput) {
		for _, found := range page.Images {
			allowedTypes, launchable := typeRequirements(found.InstanceTypeSpecification)
			if !launchable || found.Architecture != ec2types.ArchitectureValuesX8664 && found.Architecture != ec2types.ArchitectureValuesArm64 {
				continue
			}
			// An image without a date sorts as the oldest, and is never deprecated.
			created, _ := time.Parse(time.RFC3339, value(found.CreationDate))
			deprecation, err := time.Parse(time.RFC3339, value(found.DeprecationTime))
			im.disks.Set(value(found.ImageId), found.BlockDeviceMappings)
			visit(datedImage{created: created, owner: value(found.OwnerId), AMI: awsv1.AMI{
				ID:           value(found.ImageId),
				Name:         value(found.Name),
				Deprecated:   err == nil && !im.clock.Now().Before(deprecation),
				Requirements: append(requirements{equals(corev1.LabelArchStable, instancetype.Arch(string(found.Architecture)))}, allowedTypes...),
			}})
		}
	})
	return called("ec2:DescribeImages", err)
}
