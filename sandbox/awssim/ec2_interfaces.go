package awssim

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

type networkInterface struct {
	resource
	spec    interfaceSpec
	subnet  *subnet
	groups  []*securityGroup
	address netip.Addr
	// instance is nil while the interface is detached.
	instance *instance
}

func (s *Sim) addInterface(res resource, in *subnet, groups []*securityGroup) *networkInterface {
	n := &networkInterface{resource: res, subnet: in, groups: groups, address: in.allocate()}
	s.interfaces[n.id] = n
	return n
}

func (s *Sim) removeInterface(n *networkInterface) {
	delete(n.subnet.used, n.address)
	delete(s.interfaces, n.id)
}

// AddInterface attaches a second interface as the VPC CNI does, with its tags, and returns its id. Like one that
// the CNI had no time to mark for deletion, it is left "available" when the instance terminates.
func (s *Sim) AddInterface(instanceID string) (id string, err error) {
	err = s.withInstance(instanceID, func(i *instance) error {
		if i.subnet.free() == 0 {
			return fmt.Errorf("subnet %s has no free address", i.subnet.id)
		}
		tags := map[string]string{"node.k8s.amazonaws.com/instance_id": i.id, "node.k8s.amazonaws.com/createdAt": s.now().UTC().Format(time.RFC3339)}
		for key := range i.tags {
			if name, ok := strings.CutPrefix(key, "kubernetes.io/cluster/"); ok {
				tags["cluster.k8s.amazonaws.com/name"] = name
			}
		}
		n := s.addInterface(s.newResource(interfaceKind, tags), i.subnet, i.interfaces[0].groups)
		n.spec = interfaceSpec{Description: new("aws-K8S-" + i.id), DeviceIndex: new(int32(len(i.interfaces))), DeleteOnTermination: new(false)}
		n.instance, i.interfaces, id = i, append(i.interfaces, n), n.id
		return nil
	})
	return id, err
}

func (n *networkInterface) interfaceType() string { return valueOr(n.spec.InterfaceType, "interface") }

func (n *networkInterface) status() types.NetworkInterfaceStatus {
	if n.instance == nil {
		return types.NetworkInterfaceStatusAvailable
	}
	return types.NetworkInterfaceStatusInUse
}

// ipv6Address is empty unless the launch asked for one.
func (n *networkInterface) ipv6Address() string {
	if aws.ToInt32(n.spec.Ipv6AddressCount) == 0 {
		return ""
	}
	address := n.subnet.ipv6.Addr().As16()
	copy(address[12:], n.address.AsSlice())
	return netip.AddrFrom16(address).String()
}

func (s *Sim) describeInterface(n *networkInterface) types.NetworkInterface {
	d := types.NetworkInterface{
		NetworkInterfaceId: &n.id, Description: new(aws.ToString(n.spec.Description)), OwnerId: &s.account, RequesterManaged: new(false),
		InterfaceType: types.NetworkInterfaceType(n.interfaceType()), Status: n.status(), TagSet: n.tagList(),
		SubnetId: &n.subnet.id, VpcId: &n.subnet.vpc.id, AvailabilityZone: &n.subnet.zone.name,
		Groups: groupIdentifiers(n.groups), PrivateIpAddress: new(n.address.String()),
	}
	if n.instance != nil {
		d.Attachment = &types.NetworkInterfaceAttachment{
			AttachmentId: new(strings.Replace(n.id, "eni-", "eni-attach-", 1)), InstanceId: &n.instance.id, Status: types.AttachmentStatusAttached,
			DeviceIndex: new(aws.ToInt32(n.spec.DeviceIndex)), NetworkCardIndex: new(aws.ToInt32(n.spec.NetworkCardIndex)),
			DeleteOnTermination: new(valueOr(n.spec.DeleteOnTermination, true)),
		}
	}
	return d
}

func (r *request) createNetworkInterface(in *ec2.CreateNetworkInterfaceInput) (any, error) {
	res, err := r.create(interfaceKind, in.TagSpecifications, in.DryRun)
	subnet, subnetErr := find(subnetKind, r.subnets, aws.ToString(in.SubnetId))
	if err := cmp.Or(err, subnetErr); err != nil {
		return nil, err
	}
	if err := r.authorize(subnet.target()); err != nil {
		return nil, err
	}
	return r.once(in.ClientToken, in, func() (any, error) {
		groups, err := r.groupsFor(subnet, in.Groups)
		if err != nil {
			return nil, err
		}
		if subnet.free() == 0 {
			return nil, badRequest("InsufficientFreeAddressesInSubnet", "The specified subnet does not have enough free addresses to satisfy the request.")
		}
		n := r.addInterface(res, subnet, groups)
		n.spec.Description = in.Description
		return &ec2.CreateNetworkInterfaceOutput{NetworkInterface: new(r.describeInterface(n))}, nil
	})
}

func attachedTo(i *instance) []string {
	if i == nil {
		return nil
	}
	return one(i.id)
}

var interfaceFields = fields[*networkInterface]{
	"network-interface-id":   func(n *networkInterface) []string { return one(n.id) },
	"status":                 func(n *networkInterface) []string { return one(n.status()) },
	"description":            func(n *networkInterface) []string { return one(aws.ToString(n.spec.Description)) },
	"interface-type":         func(n *networkInterface) []string { return one(n.interfaceType()) },
	"subnet-id":              func(n *networkInterface) []string { return one(n.subnet.id) },
	"vpc-id":                 func(n *networkInterface) []string { return one(n.subnet.vpc.id) },
	"group-id":               func(n *networkInterface) []string { return groupIDs(n.groups) },
	"attachment.instance-id": func(n *networkInterface) []string { return attachedTo(n.instance) },
}

func (r *request) describeNetworkInterfaces(in *ec2.DescribeNetworkInterfacesInput) (any, error) {
	interfaces, next, err := describe(r, interfaceKind, r.interfaces, interfaceFields, query{in.NetworkInterfaceIds, in.Filters, in.NextToken, in.MaxResults, in.DryRun}, nil)
	return &ec2.DescribeNetworkInterfacesOutput{NetworkInterfaces: each(interfaces, r.describeInterface), NextToken: next}, err
}

func (r *request) deleteNetworkInterface(in *ec2.DeleteNetworkInterfaceInput) (any, error) {
	n, err := use(r, interfaceKind, r.interfaces, in.NetworkInterfaceId, in.DryRun)
	if err != nil {
		return nil, err
	}
	if n.instance != nil {
		return nil, badRequest("InvalidNetworkInterface.InUse", "Network interface '%s' is currently in use.", n.id)
	}
	r.removeInterface(n)
	return returned, nil
}
