package main

import (
	"os"

	"github.com/spf13/cobra"

	"joiner.dev/joiner/controller/operator"
	"joiner.dev/joiner/controller/trial"
	"joiner.dev/joiner/internal/settings"
)

func newRunCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run",
		Short: "Run the controller",
		Long: `Run the controller: launch nodes for pending pods, and remove those that are not needed.

Each flag can also be given as an environment variable: --cluster-name is CLUSTER_NAME.
The cluster is the one that the pod runs in, or else the one that KUBECONFIG names.`,
		Args: cobra.NoArgs,
	}
	s := settings.Bind(command.Flags())
	command.RunE = func(command *cobra.Command, _ []string) error {
		notes, err := s.Resolve(command.Flags(), os.Environ())
		if err != nil {
			return err
		}
		run := func() error {
			return operator.Run(command.Context(), s, notes, command.OutOrStdout(), command.ErrOrStderr())
		}
		if checks := os.Getenv(settings.TrialVariable); checks != "" {
			return trial.Run(command.Context(), s, checks, run)
		}
		return run()
	}
	return command
}
