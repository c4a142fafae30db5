package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"joiner.dev/joiner/internal/explain"
)

type explainFlags struct {
	output  string
	scoring scoringFlag
	source  *surveyFlags
}

func newExplainCommand() *cobra.Command {
	flags := &explainFlags{}
	command := &cobra.Command{
		Use:   "explain [pod NAME | node [NAME] | pool NAME]",
		Short: "Say why a pod waits, why a node stays, and what could be saved",
		Long: `Runs the controller's decisions on a cluster as it is now, and changes nothing. It needs read access to the
cluster and no AWS credentials, and works whether Joiner or Karpenter runs the cluster.

  (nothing)   the fleet's cost, utilisation and savings still open
  pod NAME    why the pod waits, and the smallest change that would place it
  node NAME   why the node stays or goes, where its pods would go, and what that saves
  node        every node's verdict
  pool NAME   the pool's use against its limits, and its budget through the week

With -n, the answer keeps to that namespace's pods and the nodes that run them.

It lists nodes, pods, DaemonSets, namespaces, storage objects, PodDisruptionBudgets, pools, classes and claims. The Role
joiner-history-reader in kube-system lets it read the controller's prices. The exit status is 0 for any answer.

A snapshot from --save leaves out containers' environments, arguments and images, but has the classes' user data.
Edit a pool in it, and pass it to -f, to try a change.`,
		Example: `  joiner explain --context prod
  joiner explain pod web-5d9c7b-x2k4p -n shop
  joiner explain node ip-10-0-1-23.ec2.internal -o json
  joiner explain --save friday.json && joiner explain pool default -f friday.json`,
		RunE: flags.run,
	}
	set := command.Flags()
	set.StringVarP(&flags.output, "output", "o", "table", "table or json")
	flags.scoring.bind(set, "", " (default: what the controller has found, or LeastAllocated)")
	flags.source = addSurveyFlags(command)
	return command
}

// explainedKinds has the spellings that kubectl takes.
var explainedKinds = map[string]string{
	"pod": "pod", "pods": "pod", "po": "pod",
	"node": "node", "nodes": "node", "no": "node", "nodeclaim": "node", "nodeclaims": "node",
	"pool": "pool", "pools": "pool", "nodepool": "pool", "nodepools": "pool",
}

func explainedSubject(args []string) (kind, name string, err error) {
	if len(args) == 0 {
		return "", "", nil
	}
	spelt, name, joined := strings.Cut(args[0], "/")
	resource, _, _ := strings.Cut(strings.ToLower(spelt), ".")
	if kind = explainedKinds[resource]; kind == "" {
		return "", "", fmt.Errorf("cannot explain %q; give pod, node or pool, and then a name", spelt)
	}
	if len(args) > 2 || joined && len(args) > 1 {
		return "", "", fmt.Errorf("name one %s at a time", kind)
	}
	if len(args) == 2 {
		name = args[1]
	}
	if name == "" && kind != "node" {
		return "", "", fmt.Errorf("name the %s; joiner explain alone lists the pools, and the pods that cannot be scheduled", kind)
	}
	return kind, name, nil
}

func (f *explainFlags) run(command *cobra.Command, args []string) error {
	endOnInterrupt()
	kind, name, err := explainedSubject(args)
	if err != nil {
		return err
	}
	if err := checkChoice("output", f.output, "table", "json"); err != nil {
		return err
	}
	if err := f.scoring.check(); err != nil {
		return err
	}
	s, namespace, err := f.source.open(command, f.scoring)
	if err != nil {
		return err
	}
	cluster := explain.New(s)
	// For a pod, the namespace is only part of its name.
	if kind != "pod" {
		if err := f.source.limit(cluster); err != nil {
			return err
		}
	}
	var report explain.Report
	switch {
	case kind == "":
		report = cluster.Summary()
	case kind == "pool":
		report, err = cluster.Pool(name)
	case kind == "pod":
		if before, after, qualified := strings.Cut(name, "/"); qualified {
			namespace, name = before, after
		}
		report, err = cluster.Pod(namespace, name)
	case name == "":
		report = cluster.Nodes()
	case !cluster.HasNode(name) && len(f.source.paths) == 0:
		records, unread := recordsOf(command, f.source.cluster, name)
		report, err = cluster.GoneNode(name, records, unread)
	default:
		report, err = cluster.Node(name)
	}
	if err != nil {
		return err
	}
	return writeReport(command.OutOrStdout(), f.output, report)
}
