package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/snapshot/survey"
	"joiner.dev/joiner/internal/version"
)

// clusterFlags name a cluster as kubectl's flags do.
type clusterFlags struct {
	kubeconfig *clientcmd.ClientConfigLoadingRules
	overrides  clientcmd.ConfigOverrides
	set        *pflag.FlagSet
}

func addClusterFlags(command *cobra.Command) *clusterFlags {
	f := &clusterFlags{kubeconfig: clientcmd.NewDefaultClientConfigLoadingRules(), set: pflag.NewFlagSet("cluster", pflag.ContinueOnError)}
	f.set.StringVar(&f.kubeconfig.ExplicitPath, "kubeconfig", "", "the kubeconfig file, instead of KUBECONFIG or ~/.kube/config")
	clientcmd.BindOverrideFlags(&f.overrides, f.set, clientcmd.RecommendedConfigOverrideFlags(""))
	command.Flags().AddFlagSet(f.set)
	return f
}

// connection is a client, with the server and the namespace that the kubeconfig names.
type connection struct {
	client.Client
	host, namespace string
}

var errNoCluster = errors.New("no cluster: set KUBECONFIG or --kubeconfig")

func (f *clusterFlags) connect(command *cobra.Command) (c connection, err error) {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(f.kubeconfig, &f.overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return c, errNoCluster
	}
	if err == nil {
		c.namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return c, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	c.host, config.UserAgent = config.Host, "joiner-"+command.Name()+"/"+version.Release
	c.Client, err = survey.Connect(config)
	return c, err
}
