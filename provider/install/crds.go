package install

import (
	"context"
	"errors"
	"fmt"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"joiner.dev/joiner/internal/api"
	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/internal/version"
)

// releaseAnnotation marks a CRD as ours and says which release it is from.
const releaseAnnotation = "joiner.dev/release"

// siblingPatience is how long to wait for what a resource in the same apply may be doing at this moment.
const siblingPatience = 30 * time.Second

var crdKind = apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")

// CRDs returns this release's CRDs as they are applied.
func CRDs() ([]*Object, error) {
	var objects []*Object
	for _, crd := range api.CRDs() {
		object, err := manifest(crdKind, crd)
		if err != nil {
			return nil, err
		}
		object.SetLabels(merged(object.GetLabels(), map[string]string{"app.kubernetes.io/managed-by": FieldManager}))
		object.SetAnnotations(merged(object.GetAnnotations(), map[string]string{releaseAnnotation: version.Release}))
		objects = append(objects, object)
	}
	return objects, nil
}

// IsOurCRD reports whether a release of Joiner installed the CRD.
func IsOurCRD(crd *Object) bool {
	_, err := compat.ParseVersion(crd.GetAnnotations()[releaseAnnotation])
	return err == nil
}

// Kinds lists the kinds that the CRDs define.
func Kinds() []schema.GroupVersionKind {
	return []schema.GroupVersionKind{CapacityBuffer, NodeClass, NodeClaim, NodeOverlay, NodePool}
}

// CRDName returns the name of the CRD that defines a kind.
func CRDName(kind schema.GroupVersionKind) string { return plural(kind).GroupResource().String() }

// CRD returns the identity of the CRD that defines a kind.
func CRD(kind schema.GroupVersionKind) *Object { return Named(crdKind, "", CRDName(kind)) }

// CRDNames lists the names of the CRDs.
func CRDNames() []string {
	var names []string
	for _, kind := range Kinds() {
		names = append(names, CRDName(kind))
	}
	return names
}

// CRDState is what a cluster holds under the names of our CRDs.
type CRDState struct {
	// Release is that of the oldest of our CRDs, or nil if there is none.
	Release *compat.Version
	// Foreign describes the CRDs that something else installed.
	Foreign []string
	// Drift lists the differences from this release's CRDs. A newer release's CRD has none.
	Drift []string

	stale []*Object
}

// ReadCRDs looks at the cluster's CRDs.
func (c *Cluster) ReadCRDs(ctx context.Context) (CRDState, error) {
	var state CRDState
	wanted, err := CRDs()
	if err != nil {
		return state, err
	}
	for _, crd := range wanted {
		live, err := c.Get(ctx, crd)
		if err != nil {
			return state, err
		}
		differences := Differences(crd, live)
		if live != nil {
			release, err := compat.ParseVersion(live.GetAnnotations()[releaseAnnotation])
			switch {
			case err != nil:
				state.Foreign = append(state.Foreign, "CRD "+live.GetName()+helmRelease(live))
			case release.GreaterThan(compat.Current()):
				differences = nil
			case release.LessThan(compat.Current()):
				differences = []string{fmt.Sprintf("%s is from release %s", Title(live), release)}
			}
			if err == nil && (state.Release == nil || release.LessThan(state.Release)) {
				state.Release = release
			}
		}
		if len(differences) > 0 {
			state.Drift = append(state.Drift, differences...)
			state.stale = append(state.stale, crd)
		}
	}
	return state, nil
}

// InstallCRDs applies the CRDs that differ and waits until they are served. It never takes a CRD back to an older
// release, as that would drop fields from stored objects.
func (c *Cluster) InstallCRDs(ctx context.Context) error {
	state, err := c.ReadCRDs(ctx)
	if err != nil {
		return err
	}
	for _, crd := range state.stale {
		live, err := c.Apply(ctx, crd)
		if err != nil {
			return err
		}
		if live.GetDeletionTimestamp() != nil {
			return fmt.Errorf("%s is being deleted; apply again when it is gone, or remove the finalizers of the objects that hold it", Title(live))
		}
	}
	return c.await(ctx, func() (string, error) { return c.unserved(ctx, state.stale) })
}

func (c *Cluster) unserved(ctx context.Context, crds []*Object) (string, error) {
	for _, crd := range crds {
		live, err := c.Get(ctx, crd)
		if err != nil || live == nil || !hasCondition(live, string(apiextensionsv1.Established)) {
			return "CRD " + crd.GetName(), err
		}
	}
	return "", nil
}

// RequireKinds waits briefly until the cluster serves the kinds.
func (c *Cluster) RequireKinds(ctx context.Context, kinds ...schema.GroupVersionKind) error {
	var crds []*Object
	for _, kind := range kinds {
		crds = append(crds, CRD(kind))
	}
	err := c.awaitBriefly(ctx, siblingPatience, func() (string, error) { return c.unserved(ctx, crds) })
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("%w. Add a joiner_crds resource for cluster %q and make this resource depend on it", err, c.Name)
	}
	return err
}

// RequireNoController fails if a controller is installed, which would keep launching nodes during a teardown.
func (c *Cluster) RequireNoController(ctx context.Context) error {
	others, err := c.OtherControllers(ctx)
	if err != nil {
		return err
	}
	if len(others) > 0 {
		return fmt.Errorf("the CRDs and nodes are in use by Karpenter: %s. To leave them to it, remove this resource with terraform state rm", phrase.Some(others))
	}
	err = c.awaitBriefly(ctx, siblingPatience, func() (string, error) {
		deployments, err := c.list(ctx, deploymentKind, ourSelector)
		if len(deployments) > 0 {
			return Title(deployments[0]) + " to go", nil
		}
		return "", err
	})
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("%w. Removing the CRDs terminates every node, so destroy joiner_controller first", err)
	}
	return err
}

// UninstallCRDs deletes our CRDs. Call Clear first: instances outlive their deleted claims. Those of pools and claims
// stay if another autoscaler has such objects, which are then returned.
func (c *Cluster) UninstallCRDs(ctx context.Context) (shared []string, err error) {
	if shared, err = c.Shared(ctx); err != nil {
		return nil, err
	}
	var crds []*Object
	for _, kind := range Kinds() {
		if len(shared) == 0 || kind != NodePool && kind != NodeClaim {
			crds = append(crds, CRD(kind))
		}
	}
	return shared, c.Delete(ctx, crds...)
}
