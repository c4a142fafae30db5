package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"joiner.dev/joiner/sandbox"
)

func (s *session) commands() []*cobra.Command {
	return []*cobra.Command{s.envCommand(), s.statusCommand(), s.logsCommand(), s.faultCommand(), s.downCommand()}
}

func (s *session) downCommand() *cobra.Command {
	return s.live(&cobra.Command{Use: "down", Short: "Stop the sandbox and remove its files"}, func(cmd *cobra.Command, _ []string) error {
		if s.down == nil {
			return errors.New("this sandbox was started by `run`, and ends with its command")
		}
		s.down()
		fmt.Fprintf(cmd.OutOrStdout(), "The sandbox %q is down.\n", s.name)
		return nil
	})
}

// clusterFlag adds --cluster, and returns a function that finds the cluster it names.
func (s *session) clusterFlag(cmd *cobra.Command) func() (*sandbox.Cluster, error) {
	name := cmd.Flags().String("cluster", "", "which of the sandbox's clusters (default: the first)")
	return func() (*sandbox.Cluster, error) {
		if cluster := s.sandbox.Named(cmp.Or(*name, s.sandbox.Name)); cluster != nil {
			return cluster, nil
		}
		return nil, fmt.Errorf("the sandbox has no cluster called %q; `joiner-sandbox status` lists them", *name)
	}
}
