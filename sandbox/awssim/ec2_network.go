package awssim

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

const (
	discoveryTag = "karpenter.sh/discovery"
	// reservedAddresses are the first four of a subnet, and its last.
	reservedAddresses = 5
)

type vpc struct {
	resource
	cidrs      []netip.Prefix
	attributes map[types.VpcAttributeName]bool
}

type subnet struct {
	resource
	vpc        *vpc
	zone       zone
	cidr, ipv6 netip.Prefix
	public     bool
	used       map[netip.Addr]bool
	// cursor goes round the subnet, so that an address, and with it a node's name, is not soon reused.
	cursor int
}

// network is what AddNetwork made for one value of the discovery tag.
type network struct {
	subnetIDs []string
	groupID   string
}

// AddNetwork seeds a dual-stack subnet in each zone and a security group, tagged karpenter.sh/discovery=discovery.
// All seeded networks share one VPC. A second call with the same value does nothing.
func (s *Sim) AddNetwork(discovery string) {
	defer s.lock()()
	s.addNetwork(discovery)
}

func (s *Sim) addNetwork(discovery string) network {
	if existing, ok := s.networks[discovery]; ok {
		return existing
	}
	if s.seedVPC == nil {
		s.seedVPC = &vpc{resource: s.newResource(vpcKind, nil), attributes: map[types.VpcAttributeName]bool{}}
		s.seedVPC.seed = true
		s.vpcs[s.seedVPC.id] = s.seedVPC
	}
	// Each network takes a /16 of its own, and leaves the upper part to subnets that users add.
	block, tags := byte(len(s.networks)), map[string]string{discoveryTag: discovery}
	s.seedVPC.cidrs = append(s.seedVPC.cidrs, netip.PrefixFrom(netip.AddrFrom4([4]byte{10, block}), 16))
	group := s.addGroup(s.seedVPC, discovery+"-node", tags)
	added := network{groupID: group.id}
	for i, z := range s.zones {
		n := &subnet{
			resource: s.newResource(subnetKind, tags), vpc: s.seedVPC, zone: z, used: map[netip.Addr]bool{},
			cidr: netip.PrefixFrom(netip.AddrFrom4([4]byte{10, block, byte(32 * i)}), 19),
			ipv6: netip.MustParsePrefix(fmt.Sprintf("2001:db8:%x:%x::/64", block, i)),
		}
		n.seed, s.subnets[n.id] = true, n
		added.subnetIDs = append(added.subnetIDs, n.id)
	}
	group.seed, s.networks[discovery] = true, added
	return added
}

func (n *subnet) size() int { return 1<<(32-n.cidr.Bits()) - reservedAddresses }
func (n *subnet) free() int { return n.size() - len(n.used) }

// allocate needs a free address.
func (n *subnet) allocate() netip.Addr {
	for {
		address := n.cidr.Addr().As4()
		binary.BigEndian.PutUint32(address[:], binary.BigEndian.Uint32(address[:])+4+uint32(n.cursor))
		n.cursor = (n.cursor + 1) % n.size()
		if candidate := netip.AddrFrom4(address); !n.used[candidate] {
			n.used[candidate] = true
			return candidate
		}
	}
}

func (r *request) parseCIDR(text *string, rangeCode string) (netip.Prefix, error) {
	cidr, err := netip.ParsePrefix(aws.ToString(text))
	if err != nil || !cidr.Addr().Is4() {
		return cidr, r.invalid("Value (%s) for parameter cidrBlock is invalid. This is not a valid CIDR block.", aws.ToString(text))
	}
	if cidr.Bits() < 16 || cidr.Bits() > 28 {
		return cidr, badRequest(rangeCode, "The CIDR '%s' is invalid.", cidr)
	}
	return cidr.Masked(), nil
}

func (s *Sim) describeVPC(v *vpc) types.Vpc {
	return types.Vpc{
		VpcId: &v.id, CidrBlock: new(v.cidrs[0].String()), OwnerId: &s.account, State: types.VpcStateAvailable, Tags: v.tagList(),
		IsDefault: new(false), InstanceTenancy: types.TenancyDefault,
		CidrBlockAssociationSet: each(v.cidrs, func(cidr netip.Prefix) types.VpcCidrBlockAssociation {
			return types.VpcCidrBlockAssociation{
				AssociationId: new(fmt.Sprintf("vpc-cidr-assoc-0%016x", hashOf(v.id+cidr.String()))), CidrBlock: new(cidr.String()),
				CidrBlockState: &types.VpcCidrBlockState{State: types.VpcCidrBlockStateCodeAssociated},
			}
		}),
	}
}

func (r *request) createVPC(in *ec2.CreateVpcInput) (any, error) {
	res, err := r.create(vpcKind, in.TagSpecifications, in.DryRun)
	cidr, cidrErr := r.parseCIDR(in.CidrBlock, "InvalidVpc.Range")
	if err := cmp.Or(err, cidrErr); err != nil {
		return nil, err
	}
	v := &vpc{res, []netip.Prefix{cidr}, map[types.VpcAttributeName]bool{}}
	r.vpcs[v.id] = v
	return &ec2.CreateVpcOutput{Vpc: new(r.describeVPC(v))}, nil
}

func (r *request) describeVPCs(in *ec2.DescribeVpcsInput) (any, error) {
	vpcs, next, err := describe(r, vpcKind, r.vpcs, fields[*vpc]{
		"vpc-id": func(v *vpc) []string { return one(v.id) },
		"cidr":   func(v *vpc) []string { return one(v.cidrs[0].String()) },
	}, query{in.VpcIds, in.Filters, in.NextToken, in.MaxResults, in.DryRun}, nil)
	return &ec2.DescribeVpcsOutput{Vpcs: each(vpcs, r.describeVPC), NextToken: next}, err
}

func (res *resource) dependencyViolation() error {
	return badRequest("DependencyViolation", "The %s '%s' has dependencies and cannot be deleted.", res.kind.name, res.id)
}

func (r *request) deleteVPC(in *ec2.DeleteVpcInput) (any, error) {
	v, err := use(r, vpcKind, r.vpcs, in.VpcId, in.DryRun)
	if err != nil {
		return nil, err
	}
	if anyIn(r.subnets, func(n *subnet) bool { return n.vpc == v }) || anyIn(r.groups, func(g *securityGroup) bool { return g.vpc == v }) {
		return nil, v.dependencyViolation()
	}
	delete(r.vpcs, v.id)
	return returned, nil
}

func (s *Sim) describeSubnet(n *subnet) types.Subnet {
	description := types.Subnet{
		SubnetId: &n.id, SubnetArn: &n.arn, VpcId: &n.vpc.id, OwnerId: &s.account, State: types.SubnetStateAvailable, Tags: n.tagList(),
		AvailabilityZone: &n.zone.name, AvailabilityZoneId: &n.zone.id, CidrBlock: new(n.cidr.String()),
		AvailableIpAddressCount: new(int32(n.free())), MapPublicIpOnLaunch: &n.public, DefaultForAz: new(false), Ipv6Native: new(false),
	}
	if n.ipv6.IsValid() {
		description.Ipv6CidrBlockAssociationSet = []types.SubnetIpv6CidrBlockAssociation{{
			Ipv6CidrBlock: new(n.ipv6.String()), Ipv6CidrBlockState: &types.SubnetCidrBlockState{State: types.SubnetCidrBlockStateCodeAssociated},
		}}
	}
	return description
}

// requestedZone reads a call's pair of zone parameters.
func (r *request) requestedZone(name, id *string) (zone, error) {
	text := cmp.Or(aws.ToString(name), aws.ToString(id), r.zones[0].name)
	z, ok := r.zoneNamed(text)
	if !ok {
		return z, r.invalid("Value (%s) for parameter availabilityZone is invalid.", text)
	}
	return z, nil
}

func (r *request) createSubnet(in *ec2.CreateSubnetInput) (any, error) {
	res, err := r.create(subnetKind, in.TagSpecifications, in.DryRun)
	v, vpcErr := find(vpcKind, r.vpcs, aws.ToString(in.VpcId))
	z, zoneErr := r.requestedZone(in.AvailabilityZone, in.AvailabilityZoneId)
	cidr, cidrErr := r.parseCIDR(in.CidrBlock, "InvalidSubnet.Range")
	if err := cmp.Or(err, vpcErr, zoneErr, cidrErr); err != nil {
		return nil, err
	}
	if err := r.authorize(v.target()); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(v.cidrs, cidr.Overlaps) {
		return nil, badRequest("InvalidSubnet.Range", "The CIDR '%s' is invalid: the VPC has %v.", cidr, v.cidrs)
	}
	if anyIn(r.subnets, func(other *subnet) bool { return other.vpc == v && other.cidr.Overlaps(cidr) }) {
		return nil, badRequest("InvalidSubnet.Conflict", "The CIDR '%s' conflicts with another subnet", cidr)
	}
	n := &subnet{resource: res, vpc: v, zone: z, cidr: cidr, used: map[netip.Addr]bool{}}
	if in.Ipv6CidrBlock != nil {
		if n.ipv6, err = netip.ParsePrefix(*in.Ipv6CidrBlock); err != nil {
			return nil, r.invalid("%v", err)
		}
	}
	r.subnets[n.id] = n
	return &ec2.CreateSubnetOutput{Subnet: new(r.describeSubnet(n))}, nil
}

var subnetFields = fields[*subnet]{
	"subnet-id":            func(n *subnet) []string { return one(n.id) },
	"vpc-id":               func(n *subnet) []string { return one(n.vpc.id) },
	"availability-zone":    func(n *subnet) []string { return one(n.zone.name) },
	"availability-zone-id": func(n *subnet) []string { return one(n.zone.id) },
	"cidr-block":           func(n *subnet) []string { return one(n.cidr.String()) },
	"state":                func(*subnet) []string { return one(types.SubnetStateAvailable) },
}

func (r *request) describeSubnets(in *ec2.DescribeSubnetsInput) (any, error) {
	subnets, next, err := describe(r, subnetKind, r.subnets, subnetFields, query{in.SubnetIds, in.Filters, in.NextToken, in.MaxResults, in.DryRun}, nil)
	return &ec2.DescribeSubnetsOutput{Subnets: each(subnets, r.describeSubnet), NextToken: next}, err
}

func (r *request) deleteSubnet(in *ec2.DeleteSubnetInput) (any, error) {
	n, err := use(r, subnetKind, r.subnets, in.SubnetId, in.DryRun)
	if err != nil {
		return nil, err
	}
	if len(n.used) > 0 {
		return nil, n.dependencyViolation()
	}
	delete(r.subnets, n.id)
	return returned, nil
}
