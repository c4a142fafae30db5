package provider

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/preview"
)

// To Terraform, a pool under a new key of for_each or a new address is one removal and one creation. What is said of the
// removal must count on the new pool, or every rename would warn that its pods have nowhere to go.

// newPoolsKey tells Delete the names of the pools that the same plan creates, if the pods of the old one need them.
const newPoolsKey = "new_pools"

// noteNewPool tells the pools that this plan removes of one that it creates.
func (r *objectResource) noteNewPool(planned tftypes.Value) {
	if r.kind != nodePoolKind || r.provider == nil || planned.IsNull() || isTrue(planned, handOver) || !fullyKnown(planned, "name") {
		return
	}
	if edit, _ := r.edit(tftypes.NewValue(planned.Type(), nil), planned); edit != nil {
		r.provider.previews.of(stringAttribute(planned, "cluster_name")).pools.Store(edit.After.GetName(), *edit)
	}
}

func plannedEdits(edits *sync.Map) []preview.Edit {
	var found []preview.Edit
	for _, edit := range edits.Range {
		found = append(found, edit.(preview.Edit))
	}
	slices.SortFunc(found, func(a, b preview.Edit) int { return strings.Compare(a.After.GetName(), b.After.GetName()) })
	return found
}

// removalBesideNewPools previews a pool's removal again with the pools that this plan creates, and names them. Terraform
// may be planning those at this moment, so it waits a little for as long as some pods would fit nowhere.
func (d *providerData) removalBesideNewPools(ctx context.Context, name string, cluster preview.Cluster, pool string, impact *preview.Impact) (*preview.Impact, []string) {
	memory := d.previews.of(name)
	var names []string
	soon(ctx, func() bool {
		pools := slices.DeleteFunc(plannedEdits(&memory.pools), func(edit preview.Edit) bool { return edit.After.GetName() == pool })
		if len(pools) == len(names) {
			return false
		}
		names = nil
		for _, edit := range pools {
			names = append(names, edit.After.GetName())
		}
		if after, err := cluster.WithPools(ctx, pools, plannedEdits(&memory.classes)); err == nil {
			impact = after.RemovePool(pool)
		}
		return len(impact.Stranded) == 0
	})
	return impact, names
}

// watchOnceCreated leaves the report on a pool's retirement to the creation of the new pools, unless they exist already.
func (r *objectResource) watchOnceCreated(ctx context.Context, cluster *install.Cluster, state tftypes.Value, newPools []string, diags *diag.Diagnostics) error {
	unwatched, name := &r.provider.previews.of(cluster.Name).unwatched, stringAttribute(state, "name")
	// This comes first, so that a creation which ends during the look at the cluster finds it.
	unwatched.Store(name, state)
	for _, pool := range newPools {
		if live, err := cluster.Get(ctx, install.Named(install.NodePool, "", pool)); err != nil || live == nil || v1.IsLeaving(live) {
			return err
		}
	}
	if _, ours := unwatched.LoadAndDelete(name); !ours {
		return nil
	}
	return r.watchRetirement(ctx, cluster, state, diags)
}
