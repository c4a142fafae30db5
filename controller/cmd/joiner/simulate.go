package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/pprof"

	"github.com/spf13/cobra"

	"joiner.dev/joiner/internal/manifest"
	"joiner.dev/joiner/internal/manifest/kustomize"
	"joiner.dev/joiner/internal/simulate"
)

type simulateFlags struct {
	reservations                                       map[string]int
	eksDaemonSets                                      bool
	paths                                              []string
	output, preferencePolicy, minValuesPolicy, profile string
	scoring                                            scoringFlag
	market                                             regionFlags
}

func newSimulateCommand() *cobra.Command {
	var flags simulateFlags
	command := &cobra.Command{
		Use:   "simulate -f PATH...",
		Short: "Show the nodes that manifests would run on, and their cost",
		Long: fmt.Sprintf(`Plans nodes for the workloads in the given manifests, as the controller would in an empty cluster.
It needs no cluster and no credentials, and exits 0 whenever it made a plan, even with pods left over.

It reads pools and classes, those of EKS Auto Mode included, overlays, buffers, Kubernetes' own workloads, those of
Argo Rollouts, Ray, Spark, LeaderWorkerSet and Prometheus, autoscalers, LimitRanges, runtime, priority and storage
classes, volumes and claims. A folder that has a kustomization is built, from local files only.
Other kinds are skipped and counted. A CronJob counts as one run, and an autoscaler keeps replicas within its bounds.

The JSON has these keys:
  nodes                                each node's pool, type, zone, price, requests and pods
  unschedulable, leftovers             the pods without a node and the reason, by pod and by workload
  hourlyCost, monthlyCost              the list price of the instances; a month is 730 hours
  billedHourlyCost, billedMonthlyCost  the bill, with disks, addresses, fees, discounts and commitments
  commitments                          how much of each commitment is used
  prices                               known, upper-bound or estimated
  hourlyFloor                          the least that the placed pods could cost, on fractions of nodes
  solveSeconds                         the time that the plan took
  skipped, notes                       the kinds that were skipped, and what was assumed

The input may have up to %d pods and %d static nodes, in up to %d MiB.`, simulate.MaxPods, simulate.MaxStaticNodes, manifest.MaxBytes>>20),
		Example: `  joiner simulate -f pools.yaml -f workloads/
  helm template shop ./chart | joiner simulate -f pools.yaml -f -
  kubectl get nodepools,ec2nodeclasses,deploy,sts,ds,hpa,limits,pvc,pv,sc -A -o yaml | joiner simulate -f - -o json`,
		RunE: func(command *cobra.Command, args []string) error {
			// A shell turns "-f *.yaml" into one flag and many arguments.
			flags.paths = append(flags.paths, args...)
			return flags.run(command)
		},
	}
	set := command.Flags()
	set.StringArrayVarP(&flags.paths, "filename", "f", nil, "a YAML or JSON file, a folder of them, or - for standard input; may be repeated")
	flags.market.add(set)
	set.StringVarP(&flags.output, "output", "o", "table", "table or json")
	set.StringVar(&flags.preferencePolicy, "preference-policy", "Respect", "Respect or Ignore preferred affinities and ScheduleAnyway spreads")
	set.StringVar(&flags.minValuesPolicy, "min-values-policy", "Strict", "Strict, or BestEffort to lower a minValues that cannot be met")
	flags.scoring.bind(set, leastAllocated, "")
	set.BoolVar(&flags.eksDaemonSets, "eks-daemonsets", true, "assume aws-node and kube-proxy when the input has no DaemonSet")
	set.StringToIntVar(&flags.reservations, "reservation", nil, "the instances that a capacity reservation in a class's status has room for, as ID=COUNT (default 1)")
	set.StringVar(&flags.profile, "cpu-profile", "", "write a pprof profile of the planning to this file")
	return command
}

func (f *simulateFlags) options() (simulate.Options, error) {
	var options simulate.Options
	if len(f.paths) == 0 {
		return options, errors.New("name the manifests with -f: a file, a folder, or - for standard input")
	}
	err := errors.Join(
		checkChoice("output", f.output, "table", "json"),
		checkChoice("preference-policy", f.preferencePolicy, "Respect", "Ignore"),
		checkChoice("min-values-policy", f.minValuesPolicy, "Strict", "BestEffort"),
		f.scoring.check(),
	)
	options.NoEKSDaemonSets = !f.eksDaemonSets
	options.Scoring.MostAllocated = f.scoring == mostAllocated
	options.Settings.IgnorePreferences = f.preferencePolicy == "Ignore"
	options.Settings.BestEffortMinValues = f.minValuesPolicy == "BestEffort"
	return options, err
}

func (f *simulateFlags) run(command *cobra.Command) error {
	endOnInterrupt()
	options, err := f.options()
	if err != nil {
		return err
	}
	if options.Market, err = f.market.read(command.Context()); err != nil {
		return err
	}
	options.Live.FreeSlots = f.reservations
	defer limitMemory(command.ErrOrStderr())()
	scenario, err := simulate.LoadEach(func(visit func(manifest.Document) error) error {
		return manifest.Each(f.paths, command.InOrStdin(), kustomize.Local{}, visit)
	}, options)
	if err != nil {
		return err
	}
	result, err := f.solve(scenario)
	if err != nil {
		return err
	}
	return writeReport(command.OutOrStdout(), f.output, result)
}

func (f *simulateFlags) solve(scenario *simulate.Scenario) (*simulate.Result, error) {
	if f.profile == "" {
		return scenario.Solve(), nil
	}
	file, err := os.Create(f.profile)
	if err != nil {
		return nil, fmt.Errorf("--cpu-profile: %w", err)
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	result := scenario.Solve()
	pprof.StopCPUProfile()
	return result, file.Close()
}
