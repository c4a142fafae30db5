package main

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"joiner.dev/joiner/sandbox"
)

func (s *session) envCommand() *cobra.Command {
	cmd := s.live(&cobra.Command{
		Use:     "env",
		Short:   "Print the shell commands that point kubectl, terraform and the AWS SDKs at the sandbox",
		Example: `  eval "$(joiner-sandbox env)"`,
	}, func(cmd *cobra.Command, _ []string) error {
		variables := s.sandbox.Variables()
		delete(variables, "PATH")
		for _, name := range slices.Sorted(maps.Keys(variables)) {
			fmt.Fprintf(cmd.OutOrStdout(), "export %s=%s\n", name, shellQuote(variables[name]))
		}
		fmt.Fprintf(cmd.OutOrStdout(), "export PATH=%s:\"$PATH\"\n", shellQuote(s.sandbox.Bin()))
		return nil
	})
	if s.sandbox == nil {
		// Only the user's own process knows what is set in their shell. If there is no sandbox, nothing is unset.
		send := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			out := cmd.OutOrStdout()
			var exports strings.Builder
			cmd.SetOut(&exports)
			err := send(cmd, args)
			for _, name := range sandbox.Ambient() {
				if exports.Len() > 0 && shellName.MatchString(name) {
					fmt.Fprintln(out, "unset", name)
				}
			}
			fmt.Fprint(out, exports.String())
			return err
		}
	}
	return cmd
}

var shellName = regexp.MustCompile(`^\w+$`)

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
