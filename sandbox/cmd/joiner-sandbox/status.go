package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/podrunner"
)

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
