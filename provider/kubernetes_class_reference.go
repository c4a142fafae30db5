package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/internal/spelling"
)

func (r *objectResource) notePlannedClass(planned tftypes.Value) {
	cluster := stringAttribute(planned, "cluster_name")
	r.provider.note(factPlanned, cluster, "")
	r.provider.note(factPlanned, cluster, cmp.Or(stringAttribute(planned, "name"), "*"))
}

// requireClass refuses a pool that could launch nothing, because its class neither exists nor is planned.
func (r *objectResource) requireClass(ctx context.Context, prior, planned tftypes.Value, diags *diag.Diagnostics) {
	d, name, class := r.provider, stringAttribute(planned, "cluster_name"), className(planned)
	isPlanned := func() bool { return d.noted(factPlanned, name, class) || d.noted(factPlanned, name, "*") }
	if name == "" || class == "" || d.unknown() || isPlanned() {
		return
	}
	at, pool := path.Root("template").AtName("node_class"), install.Title(r.kind.object(planned))
	if d.noted(factRemoved, name, install.Title(install.Named(install.NodeClass, "", class))) {
		if !soon(ctx, isPlanned) {
			diags.AddAttributeError(at, fmt.Sprintf("%s names EC2NodeClass %s, which this plan removes", pool, class), "The pool could launch no node once the class is gone. Point the pool at another class, or keep this one.")
		}
		return
	}
	existing, installed, err := d.liveClasses(ctx, name)
	// Until the CRDs are there nothing else can have made a class, so one that is not planned may follow with kubectl or GitOps.
	if err != nil || slices.Contains(existing, class) || soon(ctx, isPlanned) || !installed && !d.noted(factPlanned, name, "") {
		return
	}
	// At apply, Terraform may have made the class in the meantime.
	if now, _, _ := d.liveClasses(ctx, name); slices.Contains(now, class) {
		return
	}
	detail := "No class of that name exists or is planned, so the pool could launch no node."
	if names := slices.Compact(slices.Sorted(slices.Values(append(existing, d.plannedClassNames(name)...)))); len(names) > 0 {
		if meant, close := spelling.Misspelt(class, names); close {
			detail += fmt.Sprintf(" Did you mean %q?", meant)
		}
		detail += " The classes are: " + phrase.AtMost(20, names) + "."
	}
	detail += " Correct the name, or create the class first. If this configuration makes it, have the pool depend on it."
	addErrorOrWarning(diags, class != className(prior) && !d.noted(factApplying, "", ""), fmt.Sprintf("%s names the unknown node_class %q", pool, class), detail)
}

// liveClasses names those that are not leaving, and says whether the cluster could have any.
func (d *providerData) liveClasses(ctx context.Context, name string) (names []string, installed bool, err error) {
	cluster, err := d.cluster(ctx, name)
	if errors.Is(err, install.ErrNoCluster) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	crd, errCRD := cluster.Get(ctx, install.CRD(install.NodeClass))
	objects, err := cluster.PoolsAndClasses(ctx)
	return namesOf(slices.DeleteFunc(objects, func(object *install.Object) bool {
		return object.GroupVersionKind() != install.NodeClass || v1.IsLeaving(object)
	})), crd != nil, errors.Join(errCRD, err)
}

func (d *providerData) plannedClassNames(cluster string) []string {
	var names []string
	for key := range d.previews.of(cluster).notes.Range {
		if note := key.(runNote); note.fact == factPlanned && note.object != "" {
			names = append(names, note.object)
		}
	}
	return names
}
