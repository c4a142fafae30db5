package provider

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/attribute"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/internal/shape"
	"joiner.dev/joiner/provider/takeover"
)

var (
	_ resource.ResourceWithValidateConfig = (*objectResource)(nil)
	_ resource.ResourceWithModifyPlan     = (*objectResource)(nil)
	_ resource.ResourceWithImportState    = (*objectResource)(nil)
)

// objectResource manages one object of Joiner's API.
type objectResource struct {
	configured
	kind *objectKind
}

func (r *objectResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = attribute.ResourceType(r.kind.gvk.Kind)
}

// object is what is applied for a plan or a state.
func (r *objectResource) object(attributes tftypes.Value) *install.Object {
	object := r.kind.object(attributes)
	if isTrue(attributes, deletionProtection) {
		annotations := map[string]string{v1.AnnotationDeletionProtection: "true"}
		maps.Copy(annotations, object.GetAnnotations())
		object.SetAnnotations(annotations)
	}
	return object
}

// refreshed returns attributes with the values of a live object.
func (r *objectResource) refreshed(attributes tftypes.Value, live *install.Object) tftypes.Value {
	values := topLevel(r.kind.shape().Refresh(attributes, live.Object))
	if r.kind == nodePoolKind && v1.HasDeletionProtection(live) {
		values[deletionProtection] = tftypes.NewValue(tftypes.Bool, true)
	} else if isTrue(attributes, deletionProtection) {
		values[deletionProtection] = tftypes.NewValue(tftypes.Bool, nil)
	}
	if !rawAttribute(attributes, preferredSpreadNodes).IsNull() {
		values[preferredSpreadNodes] = livePreferredSpread(live)
	}
	return tftypes.NewValue(attributes.Type(), values)
}

func (r *objectResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.Plan.Raw, "create"))
	defer cancel()
	object, handsOver := r.object(req.Plan.Raw), isTrue(req.Plan.Raw, handOver)
	var existing, live *install.Object
	cluster, err := r.provider.clusterWhenReady(ctx, stringAttribute(req.Plan.Raw, "cluster_name"))
	if err == nil {
		err = cluster.RequireKinds(ctx, r.kind.gvk)
	}
	if err == nil && !handsOver {
		existing, err = cluster.GetOnceDeleted(ctx, object)
	}
	if err == nil && existing != nil {
		err = r.mayTake(req.Plan.Raw, existing)
	}
	if err == nil && !handsOver {
		live, err = r.write(ctx, cluster, req.Plan.Raw, existing)
	}
	if err != nil {
		addError(&resp.Diagnostics, "Cannot create "+install.Title(object), err)
		return
	}
	if existing != nil {
		if r.provider.takeOwnership(ctx, cluster, object, resp.Private, &resp.Diagnostics); resp.Diagnostics.HasError() {
			return
		}
	}
	resp.State.Raw = req.Plan.Raw
	setAttributes(ctx, &resp.State, map[string]any{"id": r.kind.id(req.Plan.Raw)}, &resp.Diagnostics)
	if handsOver {
		return
	}
	setPrivate(ctx, resp.Private, rewritesKey, shape.Rewrites(object.Object, live.Object), &resp.Diagnostics)

	// An error beside a saved state would taint the resource. So a rejected object is either taken out again, or kept with a warning.
	verdict := cluster.AwaitReady(ctx, object)
	withdrawn := verdict.Rejected && existing == nil && r.withdraw(ctx, cluster, req.Plan.Raw)
	if withdrawn {
		resp.State.RemoveResource(ctx)
	}
	r.report(object, verdict, withdrawn, &resp.Diagnostics)
	if r.kind == nodePoolKind {
		r.watchPredecessors(ctx, cluster, &resp.Diagnostics)
	}
}

// mayTake refuses to create a resource over an object that is somebody else's. An identical one that Terraform applied is
// left by an apply that was cut off before it saved its state, or is the one that create_before_destroy replaces.
func (r *objectResource) mayTake(planned tftypes.Value, existing *install.Object) error {
	identical := install.AppliedFields(existing) != nil && len(install.Differences(r.object(planned), existing)) == 0 &&
		v1.HasDeletionProtection(existing) == isTrue(planned, deletionProtection)
	switch {
	case !r.kind.canDescribe(existing):
		return errors.New("another autoscaler, such as EKS Auto Mode, has one of that name. Choose another name")
	case identical || install.Adoptable(existing) || mayAdopt(planned) && r.kind.fleet != nil:
		return nil
	case r.kind.fleet != nil:
		return fmt.Errorf("it exists already, and this Terraform state did not make it. To take it over, set adopt = true, or import it with the id %q", r.kind.id(planned))
	}
	return fmt.Errorf("it exists already. Import it with the id %q, or choose another name", r.kind.id(planned))
}

// write applies the object over one that this resource has not managed until now, which may be nil.
func (r *objectResource) write(ctx context.Context, cluster *install.Cluster, planned tftypes.Value, existing *install.Object) (*install.Object, error) {
	if existing != nil && v1.IsRetiring(existing) {
		if err := cluster.CancelRetirement(ctx, existing); err != nil {
			return nil, err
		}
	}
	if existing == nil {
		return r.create(ctx, cluster, r.object(planned))
	}
	return r.change(ctx, cluster, r.refreshed(planned, existing), planned, existing)
}

func (r *objectResource) create(ctx context.Context, cluster *install.Cluster, object *install.Object) (*install.Object, error) {
	live, err := cluster.Apply(ctx, object)
	if err == nil && r.kind == nodePoolKind {
		err = cluster.AdoptClaims(ctx, live)
	}
	return live, err
}

// change makes a pool anew around its nodes if it gains or loses its replicas, which the API refuses in place.
func (r *objectResource) change(ctx context.Context, cluster *install.Cluster, before, planned tftypes.Value, live *install.Object) (*install.Object, error) {
	after := r.object(planned)
	if mode := r.kind.modeAttribute; mode != "" && live != nil {
		if _, has, _ := unstructured.NestedFieldNoCopy(live.Object, "spec", mode); has != !rawAttribute(planned, mode).IsNull() && (!has || !rawAttribute(before, mode).IsNull()) {
			if err := cluster.OrphanPool(ctx, live); err != nil {
				return nil, err
			}
			return r.create(ctx, cluster, after)
		}
	}
	return cluster.Change(ctx, r.object(before), after)
}

// withdraw deletes an object that was just created, unless nodes depend on it.
func (r *objectResource) withdraw(ctx context.Context, cluster *install.Cluster, attributes tftypes.Value) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	if r.kind.fleet == nil {
		return cluster.Delete(ctx, r.kind.object(attributes)) == nil
	}
	_, unused, err := cluster.ClearIfUnused(ctx, r.kind.scope(attributes))
	return unused && err == nil
}

func (r *objectResource) report(object *install.Object, verdict install.Readiness, isError bool, diags *diag.Diagnostics) {
	if verdict.Ready {
		return
	}
	advice := "It is stored in the cluster, but cannot be used until that is resolved."
	if verdict.Rejected {
		advice = "Correct the configuration, or create what it refers to, and apply again."
	}
	addErrorOrWarning(diags, isError, install.Title(object)+" is not ready", r.kind.shape().Reword(verdict.Reason)+"\n\n"+advice)
}

func (r *objectResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.State.Raw, "read"))
	defer cancel()
	name := stringAttribute(req.State.Raw, "cluster_name")
	object := r.kind.object(req.State.Raw)
	r.provider.noteInState(name, install.Title(object))
	if isTrue(req.State.Raw, handOver) {
		return
	}
	cluster, gone := r.provider.clusterToRefresh(ctx, name, &resp.Diagnostics)
	if gone {
		resp.State.RemoveResource(ctx)
	}
	if cluster == nil {
		return
	}
	live, err := cluster.Get(ctx, object)
	switch {
	case err != nil:
		addError(&resp.Diagnostics, "Cannot read "+install.Title(object), err)
		return
	case live == nil || v1.IsRetiring(live):
		// Creating a retiring object again takes its retirement back.
		resp.State.RemoveResource(ctx)
		return
	case live.GetDeletionTimestamp() != nil:
		resp.Diagnostics.AddWarning(install.Title(object)+" is being deleted",
			"If it is still in the configuration, apply again when it is gone.")
	default:
		if verdict := install.ReadinessOf(live); verdict.Rejected {
			r.report(object, verdict, false, &resp.Diagnostics)
		}
	}
	shape.Undo(live.Object, getPrivate[[]shape.Rewrite](ctx, req.Private, rewritesKey))
	resp.State.Raw = r.refreshed(req.State.Raw, live)
	if r.kind.fleet != nil {
		setPrivate(ctx, resp.Private, besideJoinerKey, r.provider.inState(name, installation), &resp.Diagnostics)
	}
	if isTrue(req.State.Raw, deletionProtection) && !v1.HasDeletionProtection(live) {
		setPrivate(ctx, resp.Private, protectedKey, true, &resp.Diagnostics)
	}
}

func (r *objectResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.Plan.Raw, "update"))
	defer cancel()
	before, after := req.State.Raw, r.object(req.Plan.Raw)
	handedOver, handsOver := isTrue(before, handOver), isTrue(req.Plan.Raw, handOver)
	if handedOver == handsOver && (handsOver || reflect.DeepEqual(r.object(before), after)) {
		resp.State.Raw = req.Plan.Raw
		setPrivate(ctx, resp.Private, protectedKey, false, &resp.Diagnostics)
		return
	}
	var live *install.Object
	cluster, err := r.provider.clusterWhenReady(ctx, stringAttribute(req.Plan.Raw, "cluster_name"))
	if err == nil {
		live, err = cluster.Get(ctx, after)
	}
	switch {
	case err != nil:
	case !handedOver && takenOver(ctx, live, req.Private):
		err = infra.ErrTakenOver
	case handsOver:
		err = cluster.HandOver(ctx, after)
	case handedOver:
		live, err = r.write(ctx, cluster, req.Plan.Raw, live)
	default:
		live, err = r.change(ctx, cluster, before, req.Plan.Raw, live)
	}
	if err != nil {
		addError(&resp.Diagnostics, "Cannot update "+install.Title(after), err)
		return
	}
	if handedOver {
		if r.provider.takeOwnership(ctx, cluster, after, resp.Private, &resp.Diagnostics); resp.Diagnostics.HasError() {
			return
		}
	}
	resp.State.Raw = req.Plan.Raw
	setPrivate(ctx, resp.Private, protectedKey, false, &resp.Diagnostics)
	if handsOver {
		return
	}
	setPrivate(ctx, resp.Private, rewritesKey, shape.Rewrites(after.Object, live.Object), &resp.Diagnostics)
	// A failed update taints nothing.
	verdict := cluster.AwaitReady(ctx, after)
	r.report(after, verdict, verdict.Rejected, &resp.Diagnostics)
}

func (r *objectResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	parts := strings.Split(req.ID, "/")
	if len(parts) != len(r.kind.identity()) || slices.Contains(parts, "") {
		resp.Diagnostics.AddError("Invalid import id", fmt.Sprintf("The id has the form %s, not %q.", r.kind.idForm(), req.ID))
		return
	}
	identity := map[string]any{"id": req.ID}
	for i, name := range r.kind.identity() {
		identity[name] = parts[i]
	}
	setAttributes(ctx, &resp.State, identity, &resp.Diagnostics)

	object := r.kind.object(resp.State.Raw)
	var live *install.Object
	cluster, err := r.provider.cluster(ctx, parts[0])
	if err == nil {
		err = takeover.New(cluster).RequireCurrent(ctx)
	}
	if err == nil {
		live, err = cluster.Get(ctx, object)
	}
	if err == nil && live == nil {
		err = fmt.Errorf("cluster %q has no such object", parts[0])
	}
	if err == nil && !r.kind.canDescribe(live) {
		err = errors.New("it refers to a node class that is not an EC2NodeClass, so it belongs to another autoscaler, such as EKS Auto Mode")
	}
	if err != nil {
		addError(&resp.Diagnostics, "Cannot import "+install.Title(object), err)
		return
	}
	shareOwnership(ctx, live, resp.Private, &resp.Diagnostics)
	if _, set, _ := unstructured.NestedString(live.Object, "spec", "userData"); set {
		resp.Diagnostics.AddWarning(install.Title(object)+" has user data", "Terraform leaves a sensitive value out of the configuration that it generates. Copy it into user_data from: "+
			"kubectl get ec2nodeclass "+live.GetName()+" -o jsonpath='{.spec.userData}'")
	}
	install.DropMarks(live)
	applied := install.AppliedFields(live)
	if applied == nil {
		install.DropBookkeeping(live)
	}
	resp.State.Raw = r.kind.shape().Import(resp.State.Raw, live.Object, applied)
}
