package ec2

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"joiner.dev/joiner/internal/ec2/internal/discover"
)

// The VPC CNI puts these tags on the interfaces that it makes.
const (
	tagCNIInstance = "node.k8s.amazonaws.com/instance_id"
	tagCNICluster  = "cluster.k8s.amazonaws.com/name"
)

// LastTermination returns when an instance was last seen to finish terminating, or the zero time.
func (c *Cloud) LastTermination() time.Time { return value(c.lastTermination.Load()) }

// SweepInterfaces deletes detached interfaces that the VPC CNI made for our instances, once those are
// terminated. Such interfaces hold addresses and keep a VPC from being deleted. EC2 lists a
// terminated instance for about an hour; after that nothing proves whose an interface was, so it is
// logged and left.
func (c *Cloud) SweepInterfaces(ctx context.Context) error {
	byInstance := map[string][]ec2types.NetworkInterface{}
	input := &ec2.DescribeNetworkInterfacesInput{
		Filters:    []ec2types.Filter{discover.Filter("status", "available"), discover.Filter("tag-key", tagCNIInstance)},
		MaxResults: new(int32(500)),
	}
	err := discover.Pages(ctx, ec2.NewDescribeNetworkInterfacesPaginator(c.ec2, input), func(page *ec2.DescribeNetworkInterfacesOutput) {
		for _, nic := range page.NetworkInterfaces {
			tags := tagMap(nic.TagSet)
			if cluster, named := tags[tagCNICluster]; (!named || cluster == c.options.ClusterName) && tags[tagCNIInstance] != "" {
				byInstance[tags[tagCNIInstance]] = append(byInstance[tags[tagCNIInstance]], nic)
			}
		}
	})
	errs := []error{called("ec2:DescribeNetworkInterfaces", err)}
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(byInstance)), c.describes.Most) {
		for i, result := range c.describeBatch(ctx, ids) {
			if result.Err != nil {
				return errors.Join(append(errs, result.Err)...)
			}
			for _, nic := range byInstance[ids[i]] {
				errs = append(errs, c.sweepInterface(ctx, nic, result.Value))
			}
		}
	}
	return errors.Join(errs...)
}

func (c *Cloud) sweepInterface(ctx context.Context, nic ec2types.NetworkInterface, instance *Instance) error {
	id, tags := value(nic.NetworkInterfaceId), tagMap(nic.TagSet)
	named := tags[tagCNICluster] != ""
	switch {
	case instance != nil && !instance.terminated():
		// The CNI makes an interface before attaching it.
		return nil
	case instance != nil && c.owns(instance) && named:
		_, err := c.ec2.DeleteNetworkInterface(ctx, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: &id})
		if err != nil && !hasCode(err, "InvalidNetworkInterfaceID.NotFound") {
			return called("ec2:DeleteNetworkInterface", err)
		}
		c.log.Info("deleted a network interface that a node left behind", "interface", id, "instance", instance.ID)
	case named || instance != nil && c.owns(instance):
		if _, told := c.reported.Get(id); !told {
			c.reported.Set(id, true)
			c.log.Info("leaving a detached network interface whose tags do not prove it ours; delete it if nothing needs it", "interface", id, "instance", tags[tagCNIInstance])
		}
	}
	return nil
}
