package ec2

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"joiner.dev/joiner/internal/ec2/internal/discover"
	"joiner.dev/joiner/internal/ec2/internal/memo"
)

// The VPC CNI puts these tags on the interfaces that it makes.
const (
	TagCNIInstance = "node.k8s.amazonaws.com/instance_id"
	TagCNICluster  = "cluster.k8s.amazonaws.com/name"
)

type networkInterfaceAPI interface {
	ec2.DescribeNetworkInterfacesAPIClient
	DeleteNetworkInterface(context.Context, *ec2.DeleteNetworkInterfaceInput, ...func(*ec2.Options)) (*ec2.DeleteNetworkInterfaceOutput, error)
}

// NetworkInterfaces cleans up the interfaces that nodes leave behind.
type NetworkInterfaces struct {
	environment
	api       networkInterfaceAPI
	instances *Instances
	// reported holds the ids of the interfaces that have been logged and left.
	reported *memo.Map[bool]
}

// GarbageCollect deletes detached interfaces that the VPC CNI made for our instances, once those are
// terminated. Such interfaces hold addresses and keep a VPC from being deleted. EC2 lists a
// terminated instance for about an hour, and drops its tags sooner. An interface whose instance is
// no longer listed, or was never seen with our tags, is logged and left.
func (n *NetworkInterfaces) GarbageCollect(ctx context.Context) error {
	byInstance := map[string][]ec2types.NetworkInterface{}
	input := &ec2.DescribeNetworkInterfacesInput{
		Filters:    []ec2types.Filter{discover.Filter("status", "available"), discover.Filter("tag-key", TagCNIInstance)},
		MaxResults: new(int32(500)),
	}
	err := discover.Pages(ctx, ec2.NewDescribeNetworkInterfacesPaginator(n.api, input), func(page *ec2.DescribeNetworkInterfacesOutput) {
		for _, nic := range page.NetworkInterfaces {
			tags := tagMap(nic.TagSet)
			if cluster, named := tags[TagCNICluster]; (!named || cluster == n.clusterName) && tags[TagCNIInstance] != "" {
				byInstance[tags[TagCNIInstance]] = append(byInstance[tags[TagCNIInstance]], nic)
			}
		}
	})
	errs := []error{called("ec2:DescribeNetworkInterfaces", err)}
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(byInstance)), mostFilterValues) {
		for i, result := range n.instances.describeBatch(ctx, ids) {
			if result.Err != nil {
				return errors.Join(append(errs, result.Err)...)
			}
			for _, nic := range byInstance[ids[i]] {
				errs = append(errs, n.collect(ctx, nic, result.Value))
			}
		}
	}
	return errors.Join(errs...)
}

func (n *NetworkInterfaces) collect(ctx context.Context, nic ec2types.NetworkInterface, instance *Instance) error {
	id, tags := value(nic.NetworkInterfaceId), tagMap(nic.TagSet)
	named, ours := tags[TagCNICluster] != "", instance != nil && n.instances.wasOwned(instance.ID)
	switch {
	case instance != nil && !instance.terminated():
		// The CNI makes an interface before attaching it.
		return nil
	case ours && named:
		_, err := n.api.DeleteNetworkInterface(ctx, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: &id})
		if err != nil && !hasCode(err, "InvalidNetworkInterfaceID.NotFound") {
			return called("ec2:DeleteNetworkInterface", err)
		}
		n.log.Info("deleted a network interface that a node left behind", "interface", id, "instance", instance.ID)
	case ours || named:
		if _, told := n.reported.Get(id); !told {
			n.reported.Set(id, true)
			n.log.Info("leaving a detached network interface whose tags do not prove it ours; delete it if nothing needs it", "interface", id, "instance", tags[TagCNIInstance])
		}
	}
	return nil
}
