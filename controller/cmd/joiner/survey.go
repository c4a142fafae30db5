package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"joiner.dev/joiner/internal/explain"
	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/internal/manifest"
	"joiner.dev/joiner/internal/snapshot/survey"
)

// surveyFlags name a live cluster or a saved snapshot, and the prices to read it at.
type surveyFlags struct {
	paths   []string
	save    string
	market  marketFlags
	live    bool
	cluster *clusterFlags
}

func addSurveyFlags(command *cobra.Command) *surveyFlags {
	flags, set := &surveyFlags{}, command.Flags()
	set.StringVar(&flags.save, "save", "", "also write a snapshot of the cluster to this file")
	set.StringArrayVarP(&flags.paths, "filename", "f", nil, "replay a snapshot instead of reading a cluster: a file, a folder, or - for standard input")
	flags.market.add(set)
	set.BoolVar(&flags.live, "live-prices", true, "read prices from AWS if the controller publishes none and there are credentials")
	flags.cluster = addClusterFlags(command)
	return flags
}

// open reads the survey and saves it if asked to. It also returns the namespace of a pod that is named without one.
// The scoring may be empty.
func (f *surveyFlags) open(command *cobra.Command, scoring scoringFlag) (*survey.Survey, string, error) {
	given, err := f.market.read()
	if err != nil {
		return nil, "", err
	}
	s, namespace, err := f.survey(command)
	if err != nil {
		return nil, "", err
	}
	if scoring != "" {
		s.Scoring.MostAllocated = scoring == mostAllocated
	}
	if f.save != "" {
		if err := saveSurvey(s, f.save); err != nil {
			return nil, "", fmt.Errorf("--save: %w", err)
		}
	}
	s.Given = given
	return s, namespace, s.CheckPrices()
}

// limit heeds -n. The kubeconfig's own namespace limits nothing, since nodes are the whole cluster's.
func (f *surveyFlags) limit(cluster *explain.Cluster) error {
	if namespace := f.cluster.overrides.Context.Namespace; namespace != "" {
		return cluster.Limit(namespace)
	}
	return nil
}

func (f *surveyFlags) survey(command *cobra.Command) (*survey.Survey, string, error) {
	if len(f.paths) > 0 {
		s, err := f.replay(command)
		return s, cmp.Or(f.cluster.overrides.Context.Namespace, "default"), err
	}
	cluster, err := f.cluster.connect(command)
	if errors.Is(err, errNoCluster) {
		return nil, "", errors.New("no cluster to read: set KUBECONFIG or --kubeconfig, or replay a snapshot with -f")
	} else if err != nil {
		return nil, "", err
	}
	s, err := survey.Read(command.Context(), cluster)
	if err != nil {
		return nil, "", fmt.Errorf("reading the cluster at %s: %w", cluster.host, err)
	}
	s.ReadEvents(command.Context(), cluster)
	s.ReadUsage(command.Context(), cluster)
	if f.live {
		s.LookUpPrices(func(region string) (*instancetype.Market, error) {
			return lookUpMarket(command.Context(), region, s.Classes)
		})
	}
	return s, cluster.namespace, nil
}

func (f *surveyFlags) replay(command *cobra.Command) (s *survey.Survey, err error) {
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
