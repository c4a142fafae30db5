package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"joiner.dev/joiner/internal/ec2/catalog"
	"joiner.dev/joiner/internal/explain"
	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/internal/manifest"
	"joiner.dev/joiner/internal/price"
	"joiner.dev/joiner/internal/snapshot/survey"
)

type explainFlags struct {
	paths                                      []string
	output, save, catalog, priceTable, scoring string
	cluster                                    *clusterFlags
}

func newExplainCommand() *cobra.Command {
	flags := &explainFlags{}
	command := &cobra.Command{
		Use:   "explain [pod NAME | node [NAME] | pool NAME]",
		Short: "Say why a pod waits, why a node stays, and what could be saved",
		Long: `Runs the controller's decisions on a cluster as it is now, and changes nothing. It needs read access to the
cluster and no AWS credentials, and works whether Joiner or Karpenter runs the cluster.

  (nothing)   the fleet's cost, utilisation and savings still open
  pod NAME    why the pod waits, and the smallest change that would place it
  node NAME   why the node stays or goes, where its pods would go, and what that saves
  node        every node's verdict
  pool NAME   the pool's use against its limits, and its budget through the week`,
		Example: `  joiner explain --context prod
  joiner explain pod web-5d9c7b-x2k4p -n shop
  joiner explain node ip-10-0-1-23.ec2.internal -o json
  joiner explain --save friday.json && joiner explain pool default -f friday.json`,
		RunE: flags.run,
	}
	set := command.Flags()
	set.StringVarP(&flags.output, "output", "o", "table", "table or json")
	set.StringVar(&flags.save, "save", "", "also write a snapshot of the cluster to this file")
	set.StringArrayVarP(&flags.paths, "filename", "f", nil, "replay a snapshot instead of reading a cluster: a file, a folder, or - for standard input")
	set.StringVar(&flags.catalog, "catalog", "", "a JSON file of instance types, zones and prices, instead of the built-in catalog")
	set.StringVar(&flags.priceTable, "price-table", "", "a JSON file of on-demand and spot prices, as for the controller's PRICE_TABLE")
	set.StringVar(&flags.scoring, "scoring", "", "kube-scheduler's strategy: LeastAllocated or MostAllocated (default: a snapshot's own, or LeastAllocated)")
	flags.cluster = addClusterFlags(command)
	return command
}

// explainedKinds has the spellings that kubectl takes.
var explainedKinds = map[string]string{
	"pod": "pod", "pods": "pod", "po": "pod",
	"node": "node", "nodes": "node", "no": "node", "nodeclaim": "node", "nodeclaims": "node",
	"pool": "pool", "pools": "pool", "nodepool": "pool", "nodepools": "pool",
}

func explainedSubject(args []string) (kind, name string, err error) {
	if len(args) == 0 {
		return "", "", nil
	}
	spelt, name, joined := strings.Cut(args[0], "/")
	resource, _, _ := strings.Cut(strings.ToLower(spelt), ".")
	if kind = explainedKinds[resource]; kind == "" {
		return "", "", fmt.Errorf("cannot explain %q; give pod, node or pool, and then a name", spelt)
	}
	if len(args) > 2 || joined && len(args) > 1 {
		return "", "", fmt.Errorf("name one %s at a time", kind)
	}
	if len(args) == 2 {
		name = args[1]
	}
	if name == "" && kind != "node" {
		return "", "", fmt.Errorf("name the %s; joiner explain alone lists the pools, and the pods that have no place", kind)
	}
	return kind, name, nil
}

func (f *explainFlags) run(command *cobra.Command, args []string) error {
	endOnInterrupt()
	kind, name, err := explainedSubject(args)
	if err != nil {
		return err
	}
	if err := checkChoice("output", f.output, "table", "json"); err != nil {
		return err
	}
	if err := checkChoice("scoring", cmp.Or(f.scoring, "LeastAllocated"), "LeastAllocated", "MostAllocated"); err != nil {
		return err
	}
	types, prices, err := f.market()
	if err != nil {
		return err
	}
	s, namespace, err := f.survey(command)
	if err != nil {
		return err
	}
	if f.scoring != "" {
		s.Scoring.MostAllocated = f.scoring == "MostAllocated"
	}
	if f.save != "" {
		if err := saveSurvey(s, f.save); err != nil {
			return fmt.Errorf("--save: %w", err)
		}
	}
	s.Catalog, s.Settings.PriceTable = types, cmp.Or(prices, s.Settings.PriceTable)

	var report explain.Report
	switch cluster := explain.New(s); {
	case kind == "":
		report = cluster.Fleet()
	case kind == "pool":
		report, err = cluster.Pool(name)
	case kind == "pod":
		if before, after, qualified := strings.Cut(name, "/"); qualified {
			namespace, name = before, after
		}
		report, err = cluster.Pod(namespace, name)
	case name == "":
		report = cluster.Nodes()
	default:
		report, err = cluster.Node(name)
	}
	if err != nil {
		return err
	}
	return writeReport(command.OutOrStdout(), f.output, report)
}

func (f *explainFlags) market() (types *instancetype.Catalog, prices string, err error) {
	if f.catalog != "" {
		if types, err = catalog.ReadFile(f.catalog); err != nil {
			return nil, "", err
		}
	}
	if f.priceTable == "" {
		return types, "", nil
	}
	text, err := os.ReadFile(f.priceTable)
	if prices = string(text); err == nil {
		_, err = price.ParseTable(prices)
	}
	if err != nil {
		return nil, "", fmt.Errorf("--price-table: %w", err)
	}
	return types, prices, nil
}

// survey also returns the namespace of a pod that is named without one.
func (f *explainFlags) survey(command *cobra.Command) (*survey.Survey, string, error) {
	if len(f.paths) > 0 {
		s, err := f.replay(command)
		return s, cmp.Or(f.cluster.overrides.Context.Namespace, "default"), err
	}
	cluster, err := f.cluster.connect(command)
	if errors.Is(err, errNoCluster) {
		return nil, "", errors.New("no cluster to explain: set KUBECONFIG or --kubeconfig, or replay a snapshot with -f")
	} else if err != nil {
		return nil, "", err
	}
	s, err := survey.Read(command.Context(), cluster)
	if err != nil {
		return nil, "", fmt.Errorf("reading the cluster at %s: %w", cluster.host, err)
	}
	s.ReadEvents(command.Context(), cluster)
	return s, cluster.namespace, nil
}

func (f *explainFlags) replay(command *cobra.Command) (s *survey.Survey, err error) {
	f.cluster.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "namespace" {
			err = fmt.Errorf("-f replays a snapshot and reads no cluster, so leave out --%s", flag.Name)
		}
	})
	if err != nil {
		return nil, err
	}
	documents, err := manifest.Read(f.paths, command.InOrStdin())
	if err != nil {
		return nil, err
	}
	return survey.Load(documents, time.Now())
}

// saveSurvey replaces the file only with a whole snapshot, which its owner alone may read.
func saveSurvey(s *survey.Survey, path string) error {
	if info, err := os.Lstat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; name one", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".joiner-snapshot-")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	if err := errors.Join(s.Save(file), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
