package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"joiner.dev/joiner/internal/sandbox"
	"joiner.dev/joiner/internal/sandbox/awssim"
	"joiner.dev/joiner/internal/sandbox/podrunner"
)

var logFiles = []string{"kubelet", "etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "audit"}

func (s *session) commands() []*cobra.Command {
	return []*cobra.Command{s.envCommand(), s.statusCommand(), s.logsCommand(), s.faultCommand(), s.downCommand()}
}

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

type status struct {
	Dir       string            `json:"dir"`
	AWSURL    string            `json:"awsURL"`
	Clusters  []clusterStatus   `json:"clusters"`
	Instances []awssim.Instance `json:"instances"`
	// Resources are what API calls have made in the account and not removed.
	Resources []awssim.Resource `json:"resources"`
}

type clusterStatus struct {
	Name        string              `json:"name"`
	Endpoint    string              `json:"endpoint"`
	APIServer   string              `json:"apiServerVersion"`
	EKS         string              `json:"eksVersion"`
	Controllers []podrunner.Process `json:"controllers"`
	JoinErrors  map[string]string   `json:"joinErrors"`
}

func (s *session) statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show the clusters, controllers, instances and other AWS resources"}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return s.live(cmd, func(cmd *cobra.Command, _ []string) error {
		box := s.sandbox
		now := status{Dir: box.Dir, AWSURL: box.AWSURL, Instances: box.AWS.Instances(), Resources: box.AWS.Inventory()}
		for _, cluster := range box.Clusters {
			record, _ := box.AWS.Cluster(cluster.Name)
			now.Clusters = append(now.Clusters, clusterStatus{
				Name: cluster.Name, Endpoint: cluster.Endpoint, APIServer: cluster.Version, EKS: record.Version,
				Controllers: cluster.Controllers.Processes(), JoinErrors: cluster.Nodes.JoinErrors(),
			})
		}
		if *asJSON {
			return errors.Join(json.NewEncoder(cmd.OutOrStdout()).Encode(now), box.Err())
		}
		return errors.Join(now.print(cmd.OutOrStdout()), box.Err())
	})
}

func (s status) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Folder:\t%s\nAWS:\t%s\n", s.Dir, s.AWSURL)
	joinErrors := map[string]string{}
	var controllers []podrunner.Process
	for _, cluster := range s.Clusters {
		fmt.Fprintf(table, "Cluster %s:\t%s (API server %s, in EKS %s)\n", cluster.Name, cluster.Endpoint, cluster.APIServer, cmp.Or(cluster.EKS, "absent"))
		maps.Copy(joinErrors, cluster.JoinErrors)
		controllers = append(controllers, cluster.Controllers...)
	}
	printSection(table, "CONTROLLER\tPID\tREADY\tRESTARTS\tMETRICS", controllers, func(c podrunner.Process) string {
		return fmt.Sprintf("%s\t%d\t%t\t%d\t%s", c.Pod, c.PID, c.Ready, c.Restarts, c.MetricsURL)
	})
	printSection(table, "INSTANCE\tTYPE\tZONE\tCAPACITY\t$/HOUR\tSTATE\tNODE", s.Instances, func(i awssim.Instance) string {
		node := i.PrivateDNSName
		if reason, failed := joinErrors[i.ID]; failed {
			node = "cannot join: " + reason
		}
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%.4f\t%s\t%s", i.ID, i.Type, i.Zone, i.CapacityType, i.HourlyPrice, i.State, node)
	})
	others := slices.DeleteFunc(s.Resources, func(r awssim.Resource) bool { return r.Type == "ec2:instance" })
	printSection(table, "RESOURCE\tNAME", others, func(r awssim.Resource) string { return r.Type + "\t" + r.ID })
	return table.Flush()
}

func printSection[T any](out io.Writer, heading string, items []T, row func(T) string) {
	if len(items) > 0 {
		fmt.Fprintf(out, "\n%s\n", heading)
	}
	for _, item := range items {
		fmt.Fprintln(out, row(item))
	}
}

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
