package ec2

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2/internal/discover"
	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/internal/price"
)

// TagCheck is on everything that joiner check makes. It holds the id of the run.
const TagCheck = "joiner.dev/check"

// Probe is the Cloud of joiner check. Its Validator makes no launch template. What it launches has TagCheck instead of
// the tags of a pool and a class, so a controller and a Probe each refuse to change the other's instances.
type Probe struct {
	*Cloud
	environment
	api    *ec2.Client
	fleets *fleetRecorder
}

// fleetRecorder remembers the last request. A Probe launches one claim at a time.
type fleetRecorder struct {
	fleetAPI
	last *ec2.CreateFleetInput
}

func (f *fleetRecorder) CreateFleet(ctx context.Context, input *ec2.CreateFleetInput, options ...func(*ec2.Options)) (*ec2.CreateFleetOutput, error) {
	f.last = input
	return f.fleetAPI.CreateFleet(ctx, input, options...)
}

// NewProbe calls nothing yet. It keeps to the built-in prices, which are enough to find a cheap type.
func NewProbe(sdk awssdk.Config, options Options, id string) *Probe {
	options.probeID = id
	c := newCloud(sdk, options)
	c.Prices.current.Store(&price.Sources{Region: sdk.Region, Builtin: instancetype.Builtin().Prices()})
	recorder := &fleetRecorder{fleetAPI: c.Launcher.fleets.api}
	c.Launcher.fleets.api = recorder
	return &Probe{Cloud: c, environment: c.Instances.environment, api: ec2.NewFromConfig(sdk), fleets: recorder}
}

// Load reads the cluster's address and the region's instance types. Validating, launching and counting vCPUs need them.
func (p *Probe) Load(ctx context.Context) error {
	if err := p.Cluster.findAddress(ctx); err != nil {
		return err
	}
	return p.Offerings.types.refresh(ctx)
}

// Addresses returns the free addresses of a class's resolved subnets, and the subnets that have too few for a small node.
func (p *Probe) Addresses(class *awsv1.EC2NodeClass) (free int, full []string) {
	network := class.PodNetwork()
	network.Mode = cmp.Or(network.Mode, awsv1.PodNetworkSecondaryIPs)
	small, _ := instancetype.Builtin().Lookup("m5.large")
	full = p.Subnets.exhausted(class.Status.Subnets, instancetype.SubnetAddresses(small, network, fewestPods))
	p.Subnets.mu.Lock()
	defer p.Subnets.mu.Unlock()
	for _, subnet := range class.Status.Subnets {
		free += p.Subnets.free[subnet.ID]
	}
	return free, full
}

// StandardVCPUs counts, by capacity type, what the whole account runs against EC2's quotas for standard instances.
func (p *Probe) StandardVCPUs(ctx context.Context) (map[string]int, error) {
	used := map[string]int{}
	err := p.Instances.describe(ctx, func(instance *Instance) {
		if t, known := p.Offerings.types.lookup(instance.Type); known && IsStandard(instance.Type) {
			if instance.CapacityType == v1.CapacityTypeSpot {
				used[v1.CapacityTypeSpot] += t.VCPUs
			} else {
				used[v1.CapacityTypeOnDemand] += t.VCPUs
			}
		}
	}, discover.Filter("instance-state-name", "pending", "running"))
	return used, err
}

// IsStandard reports whether a type counts against the quotas for the A, C, D, H, I, M, R, T and Z families.
func IsStandard(instanceType string) bool {
	starts := func(prefix string) bool { return strings.HasPrefix(instanceType, prefix) }
	return slices.ContainsFunc(strings.Split("acdhimrtz", ""), starts) && !slices.ContainsFunc([]string{"dl", "hpc", "inf", "mac", "trn"}, starts)
}

// RepeatFleet sends the last fleet request again, with its client token, and returns the instances of the answer.
func (p *Probe) RepeatFleet(ctx context.Context) (ids []string, err error) {
	if p.fleets.last == nil {
		return nil, errors.New("no fleet has been requested")
	}
	out, err := p.api.CreateFleet(ctx, p.fleets.last)
	for _, group := range value(out).Instances {
		ids = append(ids, group.InstanceIds...)
	}
	for _, id := range ids {
		if !p.Instances.wasOwned(id) {
			p.Instances.expect(&Instance{ID: id})
		}
	}
	return ids, called("ec2:CreateFleet", err)
}

func (e *environment) madeByProbe(tags map[string]string) bool {
	_, classed := tags[v1.LabelNodeClass]
	return !classed && tags[TagCheck] != "" && tags[TagCluster] == e.clusterName
}
