package ec2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/arczonalshift"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

	"joiner.dev/joiner/internal/awsrenew"
	"joiner.dev/joiner/internal/ec2/internal/batch"
	"joiner.dev/joiner/internal/ec2/internal/memo"
	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/internal/price"
)

// Options configure a Cloud. Only ClusterName is required.
type Options struct {
	ClusterName string
	// ClusterEndpoint and ClusterCABundle (base64) are asked of EKS when empty. Only then does RefreshCABundle follow a rotation.
	ClusterEndpoint string
	ClusterCABundle string
	// KubernetesVersion returns the control plane's version, such as 1.34. EKS is asked when it is nil.
	KubernetesVersion func() string
	// ClusterDNS returns the address of the cluster's DNS service, or "" while there is none.
	ClusterDNS func(context.Context) (string, error)

	// IsolatedVPC turns off on-demand price look-ups and the clean-up of instance profiles.
	IsolatedVPC      bool
	DisableDryRun    bool
	ReservedCapacity bool
	ZonalShift       bool
	// InterruptionQueue is the name of an SQS queue.
	InterruptionQueue string
	// VMMemoryOverhead is a fraction; see instancetype.DefaultVMMemoryOverhead.
	VMMemoryOverhead float64
	ReservedENIs     int
	// PriceTable is in the form that price.ParseTable reads.
	PriceTable string

	Clock   clock.PassiveClock
	Log     logr.Logger
	Metrics prometheus.Registerer
}

// Cloud is one cluster's view of its AWS account. It is safe for concurrent use.
type Cloud struct {
	options  Options
	config   awssdk.Config
	clock    clock.PassiveClock
	log      logr.Logger
	metrics  *metrics
	refusals refusalLog

	ec2   *ec2.Client
	eks   *eks.Client
	iam   *iam.Client
	sqs   *sqs.Client
	ssm   *ssm.Client
	shift *arczonalshift.Client

	refreshing sync.Mutex
	market     atomic.Pointer[market]
	building   sync.Mutex
	menus      *memo.Map[cachedMenu]
	shortages  shortageLog
	// spotRefusal holds why the account cannot use spot, until a spot launch works.
	spotRefusal atomic.Pointer[string]

	cluster    *memo.Map[clusterFacts]
	firstFacts atomic.Pointer[clusterFacts]
	caBundle   atomic.Pointer[string]
	clusterDNS *memo.Map[string]
	lastDNS    atomic.Pointer[string]
	aliases    *memo.Map[string]
	parameters *memo.Map[string]
	imageDisks *memo.Map[[]ec2types.BlockDeviceMapping]
	// keptImages holds, by class name, the images that stay selected although no term names their owner.
	keptImages   *memo.Map[[]image]
	groups       *memo.Map[groupLookup]
	profiles     *memo.Map[string]
	usedProfiles *memo.Map[bool]
	verdicts     *memo.Map[bool]
	trials       *memo.Map[trialHistory]
	queueURL     *memo.Map[string]
	reported     *memo.Map[bool]
	subnets      subnetBook
	reservations reservationBook
	templates    templateBook
	shifts       shiftBook

	// intents is by claim UID, and outcomes and doubts are by client token.
	intents  *memo.Map[intent]
	outcomes *memo.Map[*outcome]
	doubts   *memo.Map[time.Time]
	// refused holds tokens whose last call EC2 turned down outright.
	refused *memo.Map[bool]
	// fresh holds instances that EC2 may not list yet, by id.
	fresh *memo.Map[*Instance]
	// leadingSince is when the previous leader last could have launched something.
	leadingSince atomic.Pointer[time.Time]
	// lastTermination tells when a sweep of interfaces is worthwhile.
	lastTermination atomic.Pointer[time.Time]

	fleets     batch.Batcher[*order, *Instance]
	describes  batch.Batcher[string, *Instance]
	terminates batch.Batcher[string, struct{}]
}

// LoadConfig follows the standard chain of credentials, and takes the region from instance metadata
// when the environment has none. Throttled calls are retried with jittered exponential back-off.
func LoadConfig(ctx context.Context) (awssdk.Config, error) {
	loaded, err := config.LoadDefaultConfig(ctx,
		config.WithEC2IMDSRegion(),
		config.WithHTTPClient(http.NewBuildableClient().WithTimeout(4*time.Minute)),
		config.WithRetryer(func() awssdk.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) { o.MaxAttempts, o.MaxBackoff = 5, 10*time.Second })
		}))
	if err != nil {
		return loaded, fmt.Errorf("loading the AWS configuration (is AWS_REGION set?): %w", err)
	}
	return awsrenew.OnExpiry(loaded), nil
}

// New reads the region's instance types, and the cluster's address if it was not given. It does not
// fail for want of prices or of the queue.
func New(ctx context.Context, sdk awssdk.Config, options Options) (*Cloud, error) {
	if options.ClusterName == "" {
		return nil, errors.New("the cluster's name is missing; set CLUSTER_NAME")
	}
	if sdk.Region == "" {
		return nil, errors.New("the AWS region is missing; set AWS_REGION")
	}
	start := &market{prices: price.Sources{Region: sdk.Region, Builtin: instancetype.Builtin().Prices()}}
	if options.PriceTable != "" {
		table, err := price.ParseTable(options.PriceTable)
		if err != nil {
			return nil, err
		}
		start.prices.User = *table
	}
	c := newCloud(sdk, options)
	c.market.Store(start)
	if options.ClusterEndpoint == "" || options.ClusterCABundle == "" {
		facts, err := c.describeCluster(ctx)
		if err != nil {
			return nil, fmt.Errorf("finding the address of cluster %s in %s: %w", options.ClusterName, sdk.Region, err)
		}
		c.options.ClusterEndpoint = cmp.Or(options.ClusterEndpoint, facts.endpoint)
		c.caBundle.Store(&facts.caBundle)
	}
	if err := c.RefreshMarket(ctx); err != nil {
		if c.market.Load().types == nil {
			return nil, err
		}
		c.log.Error(err, "starting with older prices")
	}
	if err := c.RefreshZonalShift(ctx); err != nil {
		return nil, fmt.Errorf("%w; turn on zonal shift for the cluster in EKS, or unset ENABLE_ZONAL_SHIFT", err)
	}
	if options.Metrics != nil {
		if err := c.metrics.register(options.Metrics, c); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func newCloud(sdk awssdk.Config, options Options) *Cloud {
	now := options.Clock
	if now == nil {
		now = clock.RealClock{}
	}
	c := &Cloud{
		options: options, clock: now, log: options.Log, metrics: newMetrics(),
		shortages:    shortageLog{clock: now},
		refusals:     refusalLog{clock: now},
		menus:        memo.New[cachedMenu](now, 10*time.Minute),
		cluster:      memo.New[clusterFacts](now, 5*time.Minute),
		clusterDNS:   memo.New[string](now, time.Minute),
		aliases:      memo.New[string](now, 24*time.Hour),
		parameters:   memo.New[string](now, 5*time.Minute),
		imageDisks:   memo.New[[]ec2types.BlockDeviceMapping](now, 24*time.Hour),
		keptImages:   memo.New[[]image](now, 24*time.Hour),
		groups:       memo.New[groupLookup](now, time.Hour),
		profiles:     memo.New[string](now, 15*time.Minute),
		usedProfiles: memo.New[bool](now, profileGrace),
		verdicts:     memo.New[bool](now, 30*time.Minute),
		trials:       memo.New[trialHistory](now, 24*time.Hour),
		queueURL:     memo.New[string](now, time.Hour),
		reported:     memo.New[bool](now, 24*time.Hour),
		intents:      memo.New[intent](now, launchMemory),
		outcomes:     memo.New[*outcome](now, launchMemory),
		doubts:       memo.New[time.Time](now, launchMemory),
		refused:      memo.New[bool](now, launchMemory),
		fresh:        memo.New[*Instance](now, freshFor),
		templates:    templateBook{ready: memo.New[bool](now, templateIdle), used: memo.New[bool](now, templateIdle)},
	}
	c.config = c.refusals.instrument(c.metrics.instrument(sdk))
	c.ec2, c.eks, c.iam = ec2.NewFromConfig(c.config), eks.NewFromConfig(c.config), iam.NewFromConfig(c.config)
	c.sqs, c.ssm, c.shift = sqs.NewFromConfig(c.config), ssm.NewFromConfig(c.config), arczonalshift.NewFromConfig(c.config)
	c.fleets = batch.Batcher[*order, *Instance]{Idle: 35 * time.Millisecond, Longest: time.Second, Most: 1000, Run: c.launchBatch, Observe: c.metrics.batch("create_fleet")}
	// A filter takes at most 200 values.
	c.describes = batch.Batcher[string, *Instance]{Idle: 100 * time.Millisecond, Longest: time.Second, Most: 200, Run: c.describeBatch, Observe: c.metrics.batch("describe_instances")}
	c.terminates = batch.Batcher[string, struct{}]{Idle: 100 * time.Millisecond, Longest: time.Second, Most: 500, Run: c.terminateBatch, Observe: c.metrics.batch("terminate_instances")}
	return c
}

// Region returns the region that the Cloud works in.
func (c *Cloud) Region() string { return c.config.Region }
