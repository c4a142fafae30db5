package provider

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"joiner.dev/joiner/provider/install"
)

// cluster connects to a cluster's API server. Nothing is cached, so that a cluster deleted in mid-run is seen to be.
func (d *providerData) cluster(ctx context.Context, name string) (*install.Cluster, error) {
	clients, err := d.clients(ctx)
	if err != nil {
		return nil, err
	}
	return install.Connect(ctx, clients, name, d.kubernetes)
}

// clusterWhenReady is cluster for an apply, which may have made the cluster or its access entry a moment ago.
func (d *providerData) clusterWhenReady(ctx context.Context, name string) (*install.Cluster, error) {
	clients, err := d.clients(ctx)
	if err != nil {
		return nil, err
	}
	return install.ConnectWhenReady(ctx, clients, name, d.kubernetes)
}

// clusterAtPlan returns nil, and says that the checks are put off, if the cluster cannot be had. This apply may be
// what creates it, opens the way to it or grants access to it.
func (d *providerData) clusterAtPlan(ctx context.Context, name string, diags *diag.Diagnostics) *install.Cluster {
	err := errors.New("the cluster's name or the provider's configuration is not known yet")
	if name != "" && !d.unknown() {
		var cluster *install.Cluster
		if cluster, err = d.cluster(ctx, name); err == nil {
			return cluster
		}
	}
	diags.AddWarning("Checks on the cluster will run at apply",
		fmt.Sprintf("They cannot run now: %v.\n\nThis is expected if the same apply creates the cluster. They run before this resource writes anything.", err))
	return nil
}

// clusterToRefresh returns nil if a refresh has nothing to read, and then says whether the cluster is gone.
func (d *providerData) clusterToRefresh(ctx context.Context, name string, diags *diag.Diagnostics) (cluster *install.Cluster, gone bool) {
	if d.unknown() {
		warnNotRefreshed(diags)
		return nil, false
	}
	cluster, err := d.cluster(ctx, name)
	if gone = errors.Is(err, install.ErrNoCluster); err != nil && !gone {
		addError(diags, "Cannot connect to cluster "+name, err)
	}
	return cluster, gone
}

// clusterToClear connects for a Delete. The cluster is nil if it is gone; ok is false if the connection failed.
func (d *providerData) clusterToClear(ctx context.Context, name string, diags *diag.Diagnostics) (cluster *install.Cluster, ok bool) {
	cluster, err := d.cluster(ctx, name)
	if err != nil && !errors.Is(err, install.ErrNoCluster) {
		addError(diags, "Cannot connect to cluster "+name, err)
		return nil, false
	}
	return cluster, true
}
