package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"joiner.dev/joiner/internal/history"
)

func newHistoryCommand() *cobra.Command {
	var output, since string
	command := &cobra.Command{
		Use:   "history [NODE|CLAIM|INSTANCE-ID]",
		Short: "Say when and why nodes were launched and removed",
		Long: `Reads the history that the controller keeps in the cluster: every node's launch and end, with the cause, the pods
moved, and the predicted and realized savings. It outlives events and restarts, and needs no AWS credentials.

The JSON has nodes, the total saving as consolidation, notes, and completeSince once old records have been dropped.
Each node has these fields, where they apply:
  nodeClaim, node, instanceID                          its names
  nodePool, instanceType, zone, capacityType, imageID  the machine
  hourlyCost                                           the last price recorded, or null
  launch, end                                          each with at, cause, message and pods
  end.move                                             the claims removed and launched, and hourlySaving
  goneAt                                               when its termination finished`,
		Example: `  joiner history --since 12h
  joiner history ip-10-0-1-23.ec2.internal
  joiner history i-0a1b2c3d4e5f67890 -o json`,
		Args: cobra.MaximumNArgs(1),
	}
	command.Flags().StringVarP(&output, "output", "o", "table", "table or json")
	command.Flags().StringVar(&since, "since", "", "only nodes launched or removed within this time, such as 90m, 12h or 7d (default: all that are kept)")
	flags := addClusterFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := checkChoice("output", output, "table", "json"); err != nil {
			return err
		}
		if command.Flags().Changed("namespace") {
			return errors.New("the history is of nodes, which have no namespace; leave out -n")
		}
		query, err := historyQuery(args, since, time.Now())
		if err != nil {
			return err
		}
		cluster, err := flags.connect(command)
		if err != nil {
			return err
		}
		report, err := history.Read(command.Context(), cluster, query)
		if err != nil {
			return fmt.Errorf("%s: %w", cluster.host, err)
		}
		if query.Name != "" && len(report.Nodes) == 0 {
			problem := fmt.Sprintf("the history has no node, claim or instance %q; joiner history alone lists them all", query.Name)
			if since != "" {
				problem = fmt.Sprintf("the history has nothing of %q in the last %s; leave out --since to look further back", query.Name, since)
			}
			return errors.New(strings.Join(append([]string{problem}, report.Notes...), ". "))
		}
		return writeReport(command.OutOrStdout(), output, report)
	}
	return command
}

// recordsOf reads the history of the nodes that have had a name. A cluster without a history has no records.
func recordsOf(command *cobra.Command, flags *clusterFlags, name string) ([]history.Record, error) {
	cluster, err := flags.connect(command)
	if err != nil {
		return nil, err
	}
	report, err := history.Read(command.Context(), cluster, history.Query{Name: name})
	if errors.Is(err, history.ErrNoHistory) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return report.Nodes, nil
}

var leadingDays = regexp.MustCompile(`^(\d{1,5})d`)

func historyQuery(args []string, since string, now time.Time) (query history.Query, err error) {
	if len(args) > 0 {
		// What precedes a slash is the kind that kubectl prints, or the rest of a provider id.
		name := strings.ToLower(strings.TrimSpace(args[0]))
		if query.Name = name[strings.LastIndex(name, "/")+1:]; query.Name == "" {
			return query, fmt.Errorf("%q names no node, claim or instance; give no argument to list them all", args[0])
		}
	}
	if since == "" {
		return query, nil
	}
	span, err := time.ParseDuration(leadingDays.ReplaceAllStringFunc(since, func(days string) string {
		count, _ := strconv.Atoi(strings.TrimSuffix(days, "d"))
		return fmt.Sprint(24*count, "h")
	}))
	if err != nil || span <= 0 {
		return query, fmt.Errorf("--since is %q, but must be a length of time above zero, such as 90m, 12h or 7d", since)
	}
	query.Since = now.Add(-span)
	return query, nil
}
