package main

import "github.com/spf13/cobra"

func newInstanceTypesCommand() *cobra.Command {
	return &cobra.Command{Use: "instance-types"}
}
