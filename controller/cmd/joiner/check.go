package main

import (
	"errors"
	"fmt"
	"net/url"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"joiner.dev/joiner/controller/check"
)

func newCheckCommand() *cobra.Command {
	var options check.Options
	var region, format string
	command := &cobra.Command{
		Use:   "check [--cluster-name NAME] [--launch]",
		Short: "Find out whether Joiner will work in a cluster",
		Long: `Checks what Joiner needs of a cluster and its AWS account, before the first install or after it, and names the fix for
whatever is missing. Run it with the AWS credentials that run Terraform. It changes nothing.

With --launch it also starts one small on-demand node, waits for it to join, and removes it.

The report holds no secret, token or account id. The exit status is 1 if a check failed or could not be made.

Permissions:
  The checks    eks:DescribeCluster, eks:ListClusters, eks:DescribeAddon, eks:ListFargateProfiles,
                eks:DescribeFargateProfile, eks:ListPodIdentityAssociations, ec2:Describe*, ssm:GetParameter,
                iam:GetOpenIDConnectProvider, iam:ListInstanceProfiles, servicequotas:GetServiceQuota
  The dry run   ec2:RunInstances, ec2:CreateTags, iam:PassRole
  --launch      those of the dry run, and ec2:CreateFleet, ec2:CreateLaunchTemplate, ec2:DeleteLaunchTemplate,
                ec2:TerminateInstances, ec2:DeleteNetworkInterface

Before the install, --launch also makes a temporary role, instance profile and access entry. If you may not make
those, give --instance-profile the profile of a node group.`,
		Example: `  joiner check --cluster-name production
  joiner check --cluster-name production --launch`,
		Args: cobra.NoArgs,
	}
	flags := command.Flags()
	flags.StringVar(&options.ClusterName, "cluster-name", "", "the EKS cluster (default: that of the kubeconfig's current context)")
	flags.StringVar(&region, "region", "", "the region (default: that of the AWS configuration)")
	flags.StringVar(&options.Endpoint, "endpoint", "", "the https URL of a tunnel to the API server")
	flags.BoolVar(&options.Launch, "launch", false, "also start one node and remove it")
	flags.StringVar(&options.Class, "class", "", "the class of that node (default: the one named default, or else the first that can launch)")
	flags.StringVar(&options.InstanceProfile, "instance-profile", "", "the instance profile of that node (default: the class's, or a temporary one before the install)")
	flags.DurationVar(&options.JoinTimeout, "join-timeout", 10*time.Minute, "how long that node may take to become ready")
	flags.StringVarP(&format, "output", "o", "table", "table or json")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		if err := errors.Join(checkChoice("output", format, "table", "json"), validateCheckFlags(command, options)); err != nil {
			return err
		}
		if options.ClusterName == "" {
			config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}).ClientConfig()
			if err != nil {
				return errors.New("no kubeconfig names a cluster; give --cluster-name")
			}
			options.KubeconfigServer = config.Host
		}
		// A closed terminal or pipe must not end the process before it has removed its node.
		signal.Ignore(syscall.SIGPIPE)
		ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGHUP)
		defer stop()
		if options.AWS, err = awsConfig(ctx, region); err != nil {
			return err
		}
		options.Progress = command.ErrOrStderr()
		report := check.Run(ctx, options)
		return errors.Join(writeReport(command.OutOrStdout(), format, report), report.Err())
	}
	return command
}

func validateCheckFlags(command *cobra.Command, options check.Options) error {
	for _, name := range []string{"class", "instance-profile", "join-timeout"} {
		if command.Flags().Changed(name) && !options.Launch {
			return fmt.Errorf("--%s is about the node of --launch; add --launch, or leave it out", name)
		}
	}
	if options.JoinTimeout <= 0 {
		return fmt.Errorf("--join-timeout is %s, but must be positive, such as 10m", options.JoinTimeout)
	}
	if endpoint, err := url.Parse(options.Endpoint); options.Endpoint != "" && (err != nil || endpoint.Scheme != "https" || endpoint.Host == "") {
		return errors.New("--endpoint must be an https URL, such as https://127.0.0.1:8443")
	}
	return nil
}
