package awssim

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

const (
	amazonAccount   = "602401143452"
	imageTimeLayout = "2006-01-02T15:04:05.000Z"
)

var imageNamePattern = regexp.MustCompile(`^[\w()\[\] ./'@-]{3,128}$`)

type image struct {
	resource
	Image
	architecture, owner string
	created, deprecated time.Time
	// disks are the image's own block devices, the root first.
	disks []disk
	// allowed is nil for an image that any instance type may boot.
	allowed *types.InstanceTypeSpecificationRequest
}

type disk struct {
	device  string
	sizeGiB int32
}

func (m *image) windows() bool { return strings.HasPrefix(m.Family, "Windows") }

func (m *image) platform() types.PlatformValues {
	if m.windows() {
		return "windows" // EC2 answers in lower case, unlike the SDK's constant.
	}
	return ""
}

// release is one publication of the images of every family, for the Kubernetes minors that existed then.
type release struct {
	date         time.Time
	bottlerocket [3]int
	newestMinor  int
}

var seedReleases = []release{
	{time.Date(2024, 8, 7, 0, 0, 0, 0, time.UTC), [3]int{1, 20, 5}, 30},
	{time.Date(2025, 9, 15, 0, 0, 0, 0, time.UTC), [3]int{1, 45, 0}, 34},
	{time.Date(2025, 11, 3, 0, 0, 0, 0, time.UTC), [3]int{1, 50, 0}, 34},
	{time.Date(2026, 5, 20, 0, 0, 0, 0, time.UTC), [3]int{1, 60, 0}, 36},
	{time.Date(2026, 10, 15, 0, 0, 0, 0, time.UTC), [3]int{1, 66, 0}, newestMinor},
}

func (rel release) version() string { return rel.date.Format("v20060102") }

// ReleaseImages publishes new images of every family, for every version in the calendar, and points the
// "recommended" and "latest" parameters at them. It returns their version, as in al2023@v20261016.
func (s *Sim) ReleaseImages() string { return s.ReleaseBrokenImages("") }

// ReleaseBrokenImages is ReleaseImages with a fault in every image.
func (s *Sim) ReleaseBrokenImages(fault ImageFault) string {
	defer s.lock()()
	earlier := maps.Clone(s.images)
	rel := s.lastRelease
	rel.date = rel.date.Add(day)
	rel.bottlerocket[1]++
	rel.newestMinor = minorOf(slices.Max(sortedKeys(s.calendar)))
	s.publish(rel)
	for id, m := range s.images {
		if earlier[id] == nil {
			m.created, m.Fault = s.now(), fault
		}
	}
	return rel.version()
}

// BreakImage gives a fault to the instances that are launched from an image from now on. The empty one mends it.
func (s *Sim) BreakImage(id string, fault ImageFault) error {
	defer s.lock()()
	m, err := find(imageKind, s.images, id)
	if err == nil {
		m.Fault = fault
	}
	return err
}

func (s *Sim) publish(rel release) {
	s.lastRelease = rel
	for minor := oldestMinor; minor <= rel.newestMinor; minor++ {
		s.publishAmazonLinux(rel, versionOf(minor))
		s.publishBottlerocket(rel, versionOf(minor))
		for _, year := range []string{"2019", "2022", "2025"} {
			if year != "2025" || minor >= 35 {
				name := "Windows_Server-" + year + "-English-Core-EKS_Optimized-" + versionOf(minor)
				facts := Image{Name: name + rel.date.Format("-2006.01.02"), Family: "Windows" + year, Variant: "standard", KubernetesVersion: versionOf(minor)}
				s.setParameter("/aws/service/ami-windows-latest/"+name+"/image_id", s.addAmazonImage(rel, facts, "x86_64", disk{"/dev/sda1", 50}))
			}
		}
	}
}

func (s *Sim) publishAmazonLinux(rel release, kubernetes string) {
	add := func(family, folder, prefix, architecture, variant string) {
		name := prefix + "-" + kubernetes + "-" + rel.version()
		id := s.addAmazonImage(rel, Image{Name: name, Family: family, Variant: variant, KubernetesVersion: kubernetes}, architecture, disk{"/dev/xvda", 20})
		for _, alias := range []string{"recommended", name} {
			path := "/aws/service/eks/optimized-ami/" + kubernetes + "/" + folder + "/" + alias
			s.setParameter(path+"/image_id", id)
			s.setParameter(path+"/image_name", name)
		}
	}
	for _, v := range [][2]string{{"x86_64", "standard"}, {"x86_64", "nvidia"}, {"x86_64", "neuron"}, {"arm64", "standard"}, {"arm64", "nvidia"}} {
		add("AL2023", "amazon-linux-2023/"+v[0]+"/"+v[1], "amazon-eks-node-al2023-"+v[0]+"-"+v[1], v[0], v[1])
	}
	if minorOf(kubernetes) <= 32 {
		add("AL2", "amazon-linux-2", "amazon-eks-node", "x86_64", "standard")
		add("AL2", "amazon-linux-2-arm64", "amazon-eks-arm64-node", "arm64", "standard")
		add("AL2", "amazon-linux-2-gpu", "amazon-eks-gpu-node", "x86_64", "nvidia")
	}
}

func (s *Sim) publishBottlerocket(rel release, kubernetes string) {
	version := fmt.Sprintf("%d.%d.%d", rel.bottlerocket[0], rel.bottlerocket[1], rel.bottlerocket[2])
	build := fmt.Sprintf("%s-%08x", version, uint32(hashOf(version)))
	for architecture, inName := range map[string]string{"x86_64": "x86_64", "arm64": "aarch64"} {
		for variant, suffix := range map[string]string{"standard": "", "nvidia": "-nvidia"} {
			flavor := "aws-k8s-" + kubernetes + suffix
			facts := Image{Name: "bottlerocket-" + flavor + "-" + inName + "-v" + build, Family: "Bottlerocket", Variant: variant, KubernetesVersion: kubernetes}
			root := disk{"/dev/xvda", 2}
			if variant == "nvidia" && minorOf(kubernetes) >= 37 {
				root.sizeGiB = 6
			}
			id := s.addAmazonImage(rel, facts, architecture, root, disk{"/dev/xvdb", 20})
			for _, alias := range []string{"latest", version} {
				path := "/aws/service/bottlerocket/" + flavor + "/" + architecture + "/" + alias
				s.setParameter(path+"/image_id", id)
				s.setParameter(path+"/image_version", build)
			}
		}
	}
}

func (s *Sim) addAmazonImage(rel release, facts Image, architecture string, disks ...disk) (id string) {
	res := resource{kind: imageKind, id: fmt.Sprintf("ami-0%016x", hashOf(s.region+facts.Name)), seed: true}
	s.addImage(&image{resource: res, Image: facts, architecture: architecture, owner: amazonAccount, created: rel.date, disks: disks})
	return res.id
}

func (s *Sim) addImage(m *image) {
	m.ID, m.arn = m.id, "arn:"+s.partition+":ec2:"+s.region+"::image/"+m.id
	s.images[m.id] = m
}

func (m *image) ownerAlias() string {
	if m.owner == amazonAccount {
		return "amazon"
	}
	return ""
}

func (m *image) describe() types.Image {
	description := types.Image{
		ImageId: &m.id, Name: &m.Name, OwnerId: &m.owner, ImageOwnerAlias: optional(m.ownerAlias()), Public: new(m.seed), Tags: m.tagList(),
		Architecture: types.ArchitectureValues(m.architecture), Platform: m.platform(), State: types.ImageStateAvailable,
		CreationDate: new(m.created.UTC().Format(imageTimeLayout)), ImageType: types.ImageTypeValuesMachine,
		VirtualizationType: types.VirtualizationTypeHvm, RootDeviceType: types.DeviceTypeEbs, RootDeviceName: &m.disks[0].device,
		BlockDeviceMappings: each(m.disks, func(d disk) types.BlockDeviceMapping {
			return types.BlockDeviceMapping{DeviceName: &d.device, Ebs: &types.EbsBlockDevice{VolumeSize: &d.sizeGiB, VolumeType: imageVolumeType, DeleteOnTermination: new(true)}}
		}),
	}
	description.InstanceTypeSpecification = m.describeAllowedTypes()
	if !m.deprecated.IsZero() {
		description.DeprecationTime = new(m.deprecated.UTC().Format(imageTimeLayout))
	}
	return description
}

var imageFields = fields[*image]{
	"image-id":            func(m *image) []string { return one(m.id) },
	"name":                func(m *image) []string { return one(m.Name) },
	"architecture":        func(m *image) []string { return one(m.architecture) },
	"owner-id":            func(m *image) []string { return one(m.owner) },
	"owner-alias":         func(m *image) []string { return one(m.ownerAlias()) },
	"platform":            func(m *image) []string { return one(m.platform()) },
	"state":               func(*image) []string { return one(types.ImageStateAvailable) },
	"virtualization-type": func(*image) []string { return one(types.VirtualizationTypeHvm) },
}

// describeImages hides other owners' deprecated images, unless asked for them.
func (r *request) describeImages(in *ec2.DescribeImagesInput) (any, error) {
	images, next, err := describe(r, imageKind, r.images, imageFields, query{in.ImageIds, in.Filters, in.NextToken, in.MaxResults, in.DryRun}, func(m *image) bool {
		own, current := m.owner == r.account, m.deprecated.IsZero() || r.now().Before(m.deprecated)
		return (listed(in.Owners, m.owner) || listed(in.Owners, m.ownerAlias()) || own && listed(in.Owners, "self")) &&
			(own || current || len(in.ImageIds) > 0 || aws.ToBool(in.IncludeDeprecated))
	})
	return &ec2.DescribeImagesOutput{Images: each(images, (*image).describe), NextToken: next}, err
}

func (r *request) addOwnImage(m image, name *string, tags []types.TagSpecification, dryRun *bool) (any, error) {
	var err error
	if m.resource, err = r.create(imageKind, tags, dryRun); err != nil {
		return nil, err
	}
	m.Name, m.owner, m.created, m.deprecated = aws.ToString(name), r.account, r.now(), time.Time{}
	if !imageNamePattern.MatchString(m.Name) {
		return nil, badRequest("InvalidAMIName.Malformed", "AMI names must match %s", imageNamePattern)
	}
	if anyIn(r.images, func(other *image) bool { return other.owner == m.owner && other.Name == m.Name }) {
		return nil, badRequest("InvalidAMIName.Duplicate", "AMI name %s is already in use", m.Name)
	}
	r.addImage(&m)
	return &ec2.RegisterImageOutput{ImageId: &m.id}, nil
}

func (r *request) registerImage(in *ec2.RegisterImageInput) (any, error) {
	m := image{architecture: string(cmp.Or(in.Architecture, types.ArchitectureValuesI386)), disks: []disk{{valueOr(in.RootDeviceName, "/dev/xvda"), 8}}}
	for _, mapping := range in.BlockDeviceMappings {
		d := disk{aws.ToString(mapping.DeviceName), valueOr(orZero(mapping.Ebs).VolumeSize, 8)}
		if d.device == m.disks[0].device {
			m.disks[0] = d
		} else {
			m.disks = append(m.disks, d)
		}
	}
	return r.addOwnImage(m, in.Name, in.TagSpecifications, in.DryRun)
}

// copyImage keeps the source's family, so the copy boots as the source does.
func (r *request) copyImage(in *ec2.CopyImageInput) (any, error) {
	source, err := find(imageKind, r.images, aws.ToString(in.SourceImageId))
	if err != nil {
		return nil, err
	}
	if err := r.authorizeNew(r.name, "snapshot", nil, nil); err != nil {
		return nil, err
	}
	return r.addOwnImage(*source, in.Name, in.TagSpecifications, in.DryRun)
}

func (r *request) useOwnImage(id *string, dryRun *bool) (*image, error) {
	m, err := use(r, imageKind, r.images, id, dryRun)
	if err == nil && m.owner != r.account {
		return nil, badRequest("AuthFailure", "Not authorized for image:%s", m.id)
	}
	return m, err
}

func (r *request) enableImageDeprecation(in *ec2.EnableImageDeprecationInput) (any, error) {
	m, err := r.useOwnImage(in.ImageId, in.DryRun)
	if err != nil {
		return nil, err
	}
	if aws.ToTime(in.DeprecateAt).Before(r.now().Add(-time.Minute)) {
		return nil, r.invalid("The time of deprecation must not be in the past.")
	}
	m.deprecated = *in.DeprecateAt
	return returned, nil
}

// DeprecateImage deprecates an image now, even one of Amazon's.
func (s *Sim) DeprecateImage(id string) error {
	defer s.lock()()
	m, err := find(imageKind, s.images, id)
	if err == nil {
		m.deprecated = s.now()
	}
	return err
}

func (r *request) deregisterImage(in *ec2.DeregisterImageInput) (any, error) {
	m, err := r.useOwnImage(in.ImageId, in.DryRun)
	if err == nil {
		delete(r.images, m.id)
	}
	return returned, err
}
