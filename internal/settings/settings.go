// Package settings reads the controller's configuration. Every setting is a flag and an environment
// variable, under Karpenter's name where Karpenter has one.
package settings

import (
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/internal/price"
	"joiner.dev/joiner/internal/snapshot/spread"
)

// DefaultLease is the name of the lease of a controller, Joiner's or Karpenter's, that is given no other.
const DefaultLease = "karpenter-leader-election"

// Settings is the controller's configuration. It does not change once the controller has started.
type Settings struct {
	ClusterName           string
	ClusterEndpoint       string
	ClusterCABundle       string
	EKSControlPlane       bool
	StrictVersionCheck    bool
	IsolatedVPC           bool
	InterruptionQueue     string
	EnableZonalShift      bool
	DisableDryRun         bool
	AMIRefreshInterval    time.Duration
	SubnetRefreshInterval time.Duration

	BatchIdleDuration       time.Duration
	BatchMaxDuration        time.Duration
	VMMemoryOverheadPercent float64
	ReservedENIs            int
	PriceTable              string
	Pricing                 price.Terms
	MinSavingPerEviction    float64
	// MaxEvictionsPerReplicaHour caps how often consolidation moves a workload's pods. Zero is no cap.
	MaxEvictionsPerReplicaHour int
	EvictionCost               time.Duration
	SteerScaleDowns            bool
	SteerNewPods               bool
	BuyForGrowth               bool
	NominatePods               bool
	DrainOnRebalance           bool
	RolloutStabilizationWindow time.Duration
	PauseDisruption            bool
	Engine                     model.Settings
	Gates                      Gates
	// Observe makes the controller decide and report, and write nothing.
	Observe bool

	BindAddress                      string
	MetricsPort                      int
	HealthProbePort                  int
	KubeClientQPS                    int
	KubeClientBurst                  int
	EnableProfiling                  bool
	MemoryLimitBytes                 int64
	CPURequestsMillicores            int64
	LogLevel                         string
	LogOutputPaths                   string
	LogErrorOutputPaths              string
	DisableLeaderElection            bool
	LeaderElectionName               string
	LeaderElectionNamespace          string
	DisableClusterStateObservability bool

	schedulerConfig               string
	legacyNodeRepair, sdkDebugLog bool
}

// Default returns the settings of a controller that was given none.
func Default() *Settings {
	return Bind(pflag.NewFlagSet("defaults", pflag.ContinueOnError))
}

// Bind declares every setting in flags and returns the settings that parsing them fills.
func Bind(flags *pflag.FlagSet) *Settings {
	s := &Settings{Gates: defaultGates(), LogLevel: "info"}

	flags.StringVar(&s.ClusterName, "cluster-name", "", "name of the EKS cluster (required)")
	flags.StringVar(&s.ClusterEndpoint, "cluster-endpoint", "", "API server URL that new nodes join; by default EKS is asked")
	flags.StringVar(&s.ClusterCABundle, "cluster-ca-bundle", "", "base64 certificate authority that new nodes trust; by default the cluster's")
	flags.BoolVar(&s.EKSControlPlane, "eks-control-plane", false, "take the Kubernetes version from EKS instead of the API server")
	flags.BoolVar(&s.StrictVersionCheck, "strict-version-check", false, "exit on a Kubernetes version that this release is not tested on")
	flags.BoolVar(&s.IsolatedVPC, "isolated-vpc", false, "call no AWS service that lacks a VPC endpoint")
	flags.StringVar(&s.InterruptionQueue, "interruption-queue", "", "name of the SQS queue of interruption notices; empty turns them off")
	flags.BoolVar(&s.EnableZonalShift, "enable-zonal-shift", false, "keep out of a zone while the cluster is shifted away from it")
	flags.BoolVar(&s.DisableDryRun, "disable-dry-run", false, "skip the trial launch that validates a node class")
	flags.DurationVar(&s.AMIRefreshInterval, "ami-refresh-interval", time.Minute, "how often images are looked up; at least 1m. SSM parameters, those of aliases too, are kept for 5m")
	flags.DurationVar(&s.SubnetRefreshInterval, "subnet-refresh-interval", time.Minute, "how often subnets are looked up; at least 1m")

	flags.DurationVar(&s.BatchIdleDuration, "batch-idle-duration", time.Second, "quiet time after which pending pods are planned together")
	flags.DurationVar(&s.BatchMaxDuration, "batch-max-duration", 10*time.Second, "longest wait for more pending pods")
	flags.Var(either(&s.Engine.IgnorePreferences, "Respect", "Ignore"), "preference-policy", "whether preferred affinities and ScheduleAnyway spreads count")
	flags.Var(either(&s.Engine.BestEffortMinValues, "Strict", "BestEffort"), "min-values-policy", "whether a pool's minValues may be lowered to what exists")
	flags.BoolVar(&s.Engine.IgnoreResourceClaims, "ignore-dra-requests", false, "launch no node for pods with resource claims, and move none of them")
	flags.Float64Var(&s.VMMemoryOverheadPercent, "vm-memory-overhead-percent", instancetype.DefaultVMMemoryOverhead, "fraction of memory assumed lost to the hypervisor until a real node is seen")
	flags.IntVar(&s.ReservedENIs, "reserved-enis", 0, "network interfaces of each node that carry no pods")
	flags.StringVar(&s.PriceTable, "price-table", "", "prices as JSON, for a cluster that cannot reach the pricing service")
	flags.Var(terms{&s.Pricing}, "pricing", "node fees, discounts, Reserved Instances and Savings Plans, as JSON")
	flags.Float64Var(&s.MinSavingPerEviction, "min-saving-per-eviction", model.DefaultMinSavingPerEviction, "dollars an hour that consolidation must save for each pod it evicts")
	flags.IntVar(&s.MaxEvictionsPerReplicaHour, "max-evictions-per-replica-hour", 3, "evictions an hour, for each replica of a workload, at which consolidation leaves it alone; 0 is no cap")
	flags.DurationVar(&s.EvictionCost, "eviction-cost", 2*time.Hour, "running time of an average pod that an eviction counts as while a pool's pods come and go; 0s consolidates as in a pool at rest")
	flags.BoolVar(&s.SteerScaleDowns, "steer-scale-downs", true, "set pods' deletion costs, so that ReplicaSets empty the nodes that should go")
	flags.BoolVar(&s.SteerNewPods, "steer-new-pods", true, "set PreferNoSchedule taints, so that new pods fill the nodes that should stay")
	flags.BoolVar(&s.BuyForGrowth, "buy-for-growth", true, "launch larger nodes while a pool's pods keep arriving")
	flags.BoolVar(&s.NominatePods, "nominate-pods", true, "nominate the pods of a burst to the nodes that were planned for them")
	flags.BoolVar(&s.DrainOnRebalance, "drain-on-rebalance", false, "treat EC2's recommendation to rebalance a spot node like an interruption")
	flags.DurationVar(&s.RolloutStabilizationWindow, "rollout-stabilization-window", 90*time.Second, "how long new nodes and moved pods must stay ready before a rollout replaces more nodes")
	flags.BoolVar(&s.PauseDisruption, "pause-disruption", false, "stop all voluntary disruption")
	flags.Var(&s.Gates, "feature-gates", "features to turn on or off")
	flags.Var(&s.Gates, "aws-feature-gates", "the same as --feature-gates")
	flags.StringVar(&s.schedulerConfig, "scheduler-config", "", "kube-scheduler's podTopologySpread.defaultConstraints, as YAML or JSON; simulate, replay, explain and previews do not apply them")
	flags.BoolVar(&s.legacyNodeRepair, "legacy-node-repair", false, "repair nodes under no budget; must be false")
	flags.BoolVar(&s.sdkDebugLog, "aws-sdk-debug-log", false, "log the bodies of AWS requests; must be false")
	flags.Var(either(&s.Observe, "active", "observe"), "mode", "observe decides and reports, and writes nothing")

	flags.StringVar(&s.BindAddress, "bind-address", "", "IP address that both ports listen on; by default all")
	flags.IntVar(&s.MetricsPort, "metrics-port", 8080, "port of /metrics")
	flags.IntVar(&s.HealthProbePort, "health-probe-port", 8081, "port of /healthz and /readyz")
	flags.IntVar(&s.KubeClientQPS, "kube-client-qps", 200, "requests a second to the API server")
	flags.IntVar(&s.KubeClientBurst, "kube-client-burst", 300, "burst of requests to the API server")
	flags.BoolVar(&s.EnableProfiling, "enable-profiling", false, "serve /debug/pprof/ on the metrics port")
	flags.Int64Var(&s.MemoryLimitBytes, "memory-limit", -1, "the container's memory limit in bytes; Go's soft limit becomes 90% of it")
	flags.Int64Var(&s.CPURequestsMillicores, "cpu-requests", 1000, "the container's CPU request in millicores; scales the number of workers")
	flags.Var(oneOf(&s.LogLevel, "debug", "info", "error"), "log-level", "least severe messages to log")
	flags.StringVar(&s.LogOutputPaths, "log-output-paths", "stdout", "comma-separated destinations of the log: stdout, stderr or files")
	flags.StringVar(&s.LogErrorOutputPaths, "log-error-output-paths", "stderr", "where failures to write the log are reported")
	flags.BoolVar(&s.DisableLeaderElection, "disable-leader-election", false, "act without holding the lease; safe only with one replica")
	flags.StringVar(&s.LeaderElectionName, "leader-election-name", DefaultLease, "name of the lease")
	flags.StringVar(&s.LeaderElectionNamespace, "leader-election-namespace", "", "namespace of the lease; by default the pod's own")
	flags.BoolVar(&s.DisableClusterStateObservability, "disable-cluster-state-observability", false, "drop the metrics of single pods, nodes and pools, and the condition events of Nodes and pools")
	return s
}

// Workers scales a reconciler's concurrency, given for one core, by the CPU request.
func (s *Settings) Workers(perCore int) int {
	return perCore * int(min(max(s.CPURequestsMillicores, 1000), 16000)) / 1000
}

// DefaultSpread returns the constraints of the pods that have none of their own.
func (s *Settings) DefaultSpread() []corev1.TopologySpreadConstraint {
	constraints, _ := spread.ParseConfig(s.schedulerConfig) // Resolve has vouched for it.
	return constraints
}

// ForEngine returns the settings that bear on decisions.
func (s *Settings) ForEngine() engine.Settings {
	solver := s.Engine
	solver.IgnoreGrowth = !s.BuyForGrowth
	return engine.Settings{
		EvictionCost: s.EvictionCost, SteerScaleDowns: s.SteerScaleDowns, SteerNewPods: s.SteerNewPods, NominatePods: s.NominatePods,
		Solver: solver, BatchIdle: s.BatchIdleDuration, BatchMax: s.BatchMaxDuration,
		MinSavingPerEviction: s.MinSavingPerEviction, MaxEvictionsPerReplicaHour: s.MaxEvictionsPerReplicaHour,
		SpotToSpot: s.Gates.SpotToSpotConsolidation, NodeRepair: s.Gates.NodeRepair, StaticCapacity: s.Gates.StaticCapacity,
		TerminateFirstDrift: s.Gates.TerminateFirstDrift, TerminateFirstRepair: s.Gates.TerminateFirstRepair,
		DrainOnRebalance: s.DrainOnRebalance, Observe: s.Observe, RolloutWindow: s.RolloutStabilizationWindow, Paused: s.PauseDisruption,
	}
}
