package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

var logFiles = []string{"kubelet", "etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "audit"}

func (s *session) logsCommand() *cobra.Command {
	sources := append([]string{"controller", "aws"}, logFiles...)
	cmd := &cobra.Command{
		Use:   "logs [" + strings.Join(sources, "|") + "]",
		Short: "Print a log: the controllers' unless another is named",
		Args:  cobra.MaximumNArgs(1),
	}
	cluster := s.clusterFlag(cmd)
	return s.live(cmd, func(cmd *cobra.Command, args []string) error {
		chosen, err := cluster()
		if err != nil {
			return err
		}
		switch source := append(args, sources[0])[0]; {
		case source == "controller":
			fmt.Fprint(cmd.OutOrStdout(), chosen.Controllers.Logs())
		case source == "aws":
			for _, call := range s.sandbox.AWS.Calls() {
				fmt.Fprintln(cmd.OutOrStdout(), call.Time.Format(time.TimeOnly), call.Action, call.Principal, cmp.Or(call.Error, "ok"), call.Message)
			}
		case slices.Contains(logFiles, source):
			content, err := os.ReadFile(filepath.Join(chosen.LogDir(), source+".log"))
			if errors.Is(err, os.ErrNotExist) && source == "audit" {
				return errors.New("this sandbox was started without --audit")
			}
			_, _ = cmd.OutOrStdout().Write(content)
			return err
		default:
			return fmt.Errorf("there is no log called %q; choose one of %s", source, strings.Join(sources, ", "))
		}
		return nil
	})
}
