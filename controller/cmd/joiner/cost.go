package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"joiner.dev/joiner/internal/explain"
)

type costFlags struct {
	by, output string
	source     *surveyFlags
}

func newCostCommand() *cobra.Command {
	flags := &costFlags{}
	command := &cobra.Command{
		Use:   "cost",
		Short: "Say what each namespace, workload, pool or label costs, and what is idle",
		Long: `Divides the present price of the pools' nodes among their pods. A pod pays for the CPU, memory and accelerators that it
requests, or uses if that is more. DaemonSets and idle capacity are shown apart, and all rows add up to the whole.
It needs read access to the cluster, and changes nothing. With -n it shows only that namespace's pods.
To see what pods use, it must be allowed to list pods.metrics.k8s.io.

Idle cost has these causes:
  Unrequested        room that pods could have, unused GPUs included
  SystemReserved     what the kubelet keeps back from pods
  Starting, Leaving  nodes that are not yet in service, or are being drained
  UnusedCommitment   the part of a Reserved Instance or Savings Plan that no node uses

In JSON, hourlyCost is the sum of rows and idleHourlyCost, and complete is false if a node's price is not known.`,
		Example: `  joiner cost
  joiner cost --by workload -n shop
  joiner cost --by label:team -o csv > teams.csv
  joiner cost --by pool -f friday.json`,
		Args: cobra.NoArgs,
		RunE: flags.run,
	}
	command.Flags().StringVar(&flags.by, "by", "namespace", "namespace, workload, pool or label:KEY")
	command.Flags().StringVarP(&flags.output, "output", "o", "table", "table, json or csv")
	flags.source = addSurveyFlags(command)
	return command
}

func (f *costFlags) run(command *cobra.Command, _ []string) error {
	endOnInterrupt()
	by, err := explain.ParseGrouping(f.by)
	if err != nil {
		return fmt.Errorf("--by %w", err)
	}
	if err := checkChoice("output", f.output, "table", "json", "csv"); err != nil {
		return err
	}
	s, _, err := f.source.open(command, "")
	if err != nil {
		return err
	}
	cluster := explain.New(s)
	if err := f.source.limit(cluster); err != nil {
		return err
	}
	report := cluster.Cost(by)
	if f.output != "csv" {
		return writeReport(command.OutOrStdout(), f.output, report)
	}
	for _, note := range report.Notes {
		fmt.Fprintln(command.ErrOrStderr(), note)
	}
	return report.WriteCSV(command.OutOrStdout())
}
