package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/programs"
)

func installCommand() *cobra.Command {
	var options sandbox.Options
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install Kubernetes and Terraform now, rather than on first use",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Progress = cmd.ErrOrStderr()
			kubernetes, terraform, err := install(cmd.Context(), options)
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Kubernetes %s: %s\nTerraform: %s\n", kubernetes.Version, kubernetes.Bin, terraform)
			}
			return err
		},
	}
	addProgramFlags(cmd, &options)
	return cmd
}

func install(ctx context.Context, options sandbox.Options) (kubernetes programs.Kubernetes, terraform string, err error) {
	installer, err := programs.NewInstaller(options.Progress)
	if err != nil {
		return kubernetes, "", err
	}
	if terraform, err = installer.Terraform(ctx, options.Terraform); err != nil {
		return kubernetes, "", err
	}
	for _, name := range options.Providers {
		if _, _, err := installer.Provider(ctx, name); err != nil {
			return kubernetes, "", err
		}
	}
	kubernetes, err = installer.Kubernetes(ctx, options.Kubernetes)
	return kubernetes, terraform, err
}
