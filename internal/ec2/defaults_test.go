package ec2_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	ec2sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/instancetype"
)

func TestDisksAreEncryptedUnlessTheClassSaysOtherwise(t *testing.T) {
	a := start(t)
	bottlerocket := a.class("amiSelectorTerms: [{alias: bottlerocket@latest}]")
	image, _ := instancetype.ImageFor(bottlerocket, map[string]string{"kubernetes.io/arch": "amd64"})
	for fields, want := range map[string]string{
		"blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 50Gi}}]":                                                     "50:true",
		"blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 50Gi, encrypted: false}}]":                                   "50:false",
		"blockDeviceMappings: [{deviceName: /dev/xvda}]":                                                                              "20:true",
		"blockDeviceMappings: [{deviceName: /dev/xvdf, ebs: {volumeSize: 50Gi}}]":                                                     "20:true 50:true",
		"{amiSelectorTerms: [{alias: bottlerocket@latest}], blockDeviceMappings: [{deviceName: /dev/xvdb, ebs: {volumeSize: 50Gi}}]}": "2:true 50:true",
		"{amiFamily: Custom, amiSelectorTerms: [{id: " + image + "}]}":                                                                "20:true 2:true",
	} {
		class := a.class(fields)
		a.restart() // The launch must look up the image's disks by itself.
		id := a.mustLaunch(claimFor("m5.large", onDemand), class).Instance.ID
		var got []string
		for pages := ec2sdk.NewDescribeVolumesPaginator(a.ec2, &ec2sdk.DescribeVolumesInput{
			Filters: []ec2types.Filter{{Name: new("attachment.instance-id"), Values: []string{id}}},
		}); pages.HasMorePages(); {
			for _, volume := range must(pages.NextPage(a.ctx)).Volumes {
				got = append(got, fmt.Sprint(*volume.Size, ":", *volume.Encrypted))
			}
		}
		slices.Sort(got)
		equal(t, fields, strings.Join(got, " "), want)
	}
}

func TestImageTermsByTagHaveDefaultOwners(t *testing.T) {
	a := start(t)
	const other = "444455556666"
	source, _ := instancetype.ImageFor(a.class(""), map[string]string{"kubernetes.io/arch": "amd64"})
	share := func(name string) string {
		a.pass(time.Minute)
		return must(a.ShareImage(source, other, name, map[string]string{"golden": "yes"}))
	}
	first := share("shared-1")
	class := classOf("{amiFamily: AL2023, amiSelectorTerms: [{tags: {golden: 'yes'}}]}")
	_, err := a.cloud.Images.Resolve(a.ctx, class)
	a.expectError(err, ec2.NotFound, "AMINotFound", "set owner")

	// As an earlier controller left the class.
	class.Status = a.class("{amiFamily: AL2023, amiSelectorTerms: [{id: " + first + "}]}").Status
	second := share("shared-2")
	resolve := func() string {
		class.Status.AMIs = must(a.cloud.Images.Resolve(a.ctx, class))
		return class.Status.AMIs[0].ID
	}
	equal(t, "the image in use stays", resolve(), first)
	equal(t, "the notice names its owner", strings.Contains(a.cloud.Images.UnnamedOwners(class), first+" of account "+other), true)

	class.Spec.AMISelectorTerms[0].Owner = other
	equal(t, "with the owner named", resolve(), second)
	equal(t, "notice", a.cloud.Images.UnnamedOwners(class), "")

	class.Spec.AMISelectorTerms[0].Owner, class.Spec.AMISelectorTerms[0].Tags["golden"] = "", "no"
	_, err = a.cloud.Images.Resolve(a.ctx, class)
	a.expectError(err, ec2.NotFound, "AMINotFound", "")
}

func TestBottlerocketsDefaultRootHoldsTheLargestImage(t *testing.T) {
	a := start(t, func(s *setup) { s.cluster.Version = "1.37" })
	a.mustLaunch(claimFor("g5.xlarge", onDemand), a.class("amiSelectorTerms: [{alias: bottlerocket@latest}]"))
}
