package install

import (
	"context"
	"crypto/rand"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
)

const (
	// adoptableAnnotation is on an object that no Terraform state is known to hold, as between the two halves of a
	// replacement. On the CRD of claims it stands for the whole installation, and is there until the first controller is up.
	adoptableAnnotation = "joiner.dev/adoptable"
	// ownerAnnotation is on an object that a resource has taken over from another, which must then leave it alone.
	ownerAnnotation = "joiner.dev/terraform-owner"
)

// InstallationMarker is the object that stands for the installation as a whole.
func InstallationMarker() *Object { return CRD(NodeClaim) }

// Managed reports whether the cluster has a live installation that some Terraform state has saved. It is false for what
// an interrupted first apply has left, and while a takeover has only an observer running.
func (c *Cluster) Managed(ctx context.Context) (bool, error) {
	crd, err := c.Get(ctx, InstallationMarker())
	if err != nil || crd == nil || Adoptable(crd) {
		return false, err
	}
	return c.HasInstallation(ctx)
}

// HasInstallation reports whether the cluster has Joiner's CRDs, and its controller or nodes.
func (c *Cluster) HasInstallation(ctx context.Context) (bool, error) {
	crd, err := c.Get(ctx, InstallationMarker())
	if err != nil || crd == nil || !IsOurCRD(crd) {
		return false, err
	}
	controllers, err := c.Controllers(ctx)
	if err != nil {
		return false, err
	}
	karpenter := slices.ContainsFunc(controllers, func(found FoundController) bool { return !found.Joiner })
	deployments, err := c.Typed.AppsV1().Deployments("").List(ctx, metav1.ListOptions{LabelSelector: ourSelector})
	if err != nil {
		return false, c.explain(err)
	}
	if karpenter || len(deployments.Items) > 0 {
		return slices.ContainsFunc(deployments.Items, func(d appsv1.Deployment) bool { return !karpenter || !observes(&d) }), nil
	}
	claims, err := c.list(ctx, NodeClaim, "")
	return slices.ContainsFunc(claims, func(claim *Object) bool { return usesEC2NodeClass(claim, "spec", "nodeClassRef") }), err
}

// SetManaged records the answer of Managed. Whatever installs the controller sets it once that is ready, because
// Terraform has by then saved the CRDs and the roles. A resource that is being replaced clears it for its successor.
func (c *Cluster) SetManaged(ctx context.Context, managed bool) error {
	crd, err := c.Get(ctx, InstallationMarker())
	if err != nil || crd == nil || !IsOurCRD(crd) || managed == (crd.GetAnnotations()[adoptableAnnotation] == "") {
		return err
	}
	var adoptable any
	if !managed {
		adoptable = "true"
	}
	return c.annotate(ctx, crd, map[string]any{adoptableAnnotation: adoptable})
}

// Own gives an object a new owner, and returns it. That also ends whatever the last owner's removal has just begun.
func (c *Cluster) Own(ctx context.Context, object *Object) (owner string, err error) {
	owner = rand.Text()
	return owner, c.annotate(ctx, object, map[string]any{
		ownerAnnotation: owner, adoptableAnnotation: nil, handedOverAnnotation: nil, v1.AnnotationRetiring: nil, v1.AnnotationDrainTimeout: nil,
	})
}

// Disown leaves an object for the next resource that is created with its name.
func (c *Cluster) Disown(ctx context.Context, object *Object) error {
	return c.annotate(ctx, object, map[string]any{adoptableAnnotation: "true"})
}

// Adoptable reports whether a resource has given the object up, for a successor or for good.
func Adoptable(live *Object) bool {
	return live.GetAnnotations()[adoptableAnnotation] != "" || v1.IsRetiring(live)
}

// Owner is empty for an object that the resource which made it still has.
func Owner(live *Object) string { return live.GetAnnotations()[ownerAnnotation] }

// annotate sets annotations that no apply takes away. A nil value removes one.
func (c *Cluster) annotate(ctx context.Context, object *Object, annotations map[string]any) error {
	return c.mergePatch(ctx, object, map[string]any{"metadata": map[string]any{"annotations": annotations}})
}
