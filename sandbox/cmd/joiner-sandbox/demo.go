package main

import (
	"os/signal"

	"github.com/spf13/cobra"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/demo"
)

func demoCommand() *cobra.Command {
	var options sandbox.Options
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Show Joiner from apply to destroy",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := complete(&options, cmd); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), endingSignals...)
			defer stop()
			return demo.Run(ctx, options, cmd.OutOrStdout())
		},
	}
	addProgramFlags(cmd, &options)
	return cmd
}
