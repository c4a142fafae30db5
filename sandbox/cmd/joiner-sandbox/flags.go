package main

import (
	"github.com/spf13/cobra"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/programs"
)

func addTerraformFlags(cmd *cobra.Command, options *sandbox.Options) {
	cmd.Flags().StringVar(&options.Terraform, "terraform", "", "terraform or tofu (default $"+programs.TerraformVariable+", then terraform)")
	cmd.Flags().StringSliceVar(&options.Providers, "provider", nil, "HashiCorp providers to install from conda-forge too: aws, helm, kubernetes")
}

func addProgramFlags(cmd *cobra.Command, options *sandbox.Options) {
	cmd.Flags().StringVar(&options.Kubernetes, "kubernetes", "",
		"1.30 to 1.34 from conda-forge, or 1.35 to 1.37 from source (default $"+programs.KubernetesVariable+", then 1.34, or 1.37 without conda)")
	addTerraformFlags(cmd, options)
}

func addSandboxFlags(cmd *cobra.Command, options *sandbox.Options) {
	addProgramFlags(cmd, options)
	flags := cmd.Flags()
	flags.StringVar(&options.Cluster.Name, "cluster", sandbox.DefaultCluster, "the cluster's name")
	flags.BoolVar(&options.ClusterAbsent, "cluster-absent", false, "leave the cluster out of EKS until something creates it")
	flags.StringSliceVar(&options.ExtraClusters, "extra-cluster", nil, "further clusters, each with its own control plane")
	flags.StringVar(&options.AWS.Region, "region", "us-east-1", "the AWS region")
	flags.StringVar(&options.AWS.CatalogFile, "catalog", "", "a file of instance types, in place of the built-in ones")
	flags.DurationVar(&options.BootTime, "boot-time", sandbox.DefaultBootTime, "how long an instance takes to join")
	flags.StringVar(&options.Cluster.Scoring, "scoring", "LeastAllocated", "how kube-scheduler scores nodes, and EKS says it does: LeastAllocated or MostAllocated")
	flags.BoolVar(&options.Audit, "audit", false, "keep the API server's audit log")
}
