package takeover

import (
	"context"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/provider/install"
)

// HandBack leaves the cluster so that Karpenter can carry on in it. Call it once Joiner's controller has stopped.
func (t *Takeover) HandBack(ctx context.Context) error {
	return persist(ctx, func() error {
		if err := t.untaint(ctx); err != nil {
			return err
		}
		for kind, version := range map[schema.GroupVersionKind]string{install.NodePool: v1.AnnotationNodePoolHashVersion, install.NodeClass: v1.AnnotationNodeClassHashVersion} {
			if err := t.unstamp(ctx, kind, version); err != nil {
				return err
			}
		}
		return t.liftFences(ctx, func(*coordinationv1.Lease) bool { return true })
	})
}

// untaint lifts the taints of ours that Karpenter does not know.
func (t *Takeover) untaint(ctx context.Context) error {
	client := t.cluster.Dynamic.Resource(nodeResource)
	nodes, err := list(ctx, client, v1.LabelNodePool)
	if err != nil {
		return err
	}
	steers := func(taint any) bool {
		fields, _ := taint.(map[string]any)
		key, _ := fields["key"].(string)
		return model.IsSteeringTaint(key)
	}
	return inParallel(nodes, func(node *object) error {
		taints := at[[]any](node, "spec.taints")
		if !slices.ContainsFunc(taints, steers) {
			return nil
		}
		at[map[string]any](node, "spec")["taints"] = slices.DeleteFunc(taints, steers)
		return write(ctx, client, node)
	})
}

// unstamp removes Karpenter's hash version from parents that Joiner had not stamped yet. Their claims may have ours
// already, and Karpenter adopts those only under a parent whose version is not its own.
func (t *Takeover) unstamp(ctx context.Context, kind schema.GroupVersionKind, key string) error {
	client := t.served(kind, kind.Version)
	parents, err := list(ctx, client, "")
	if apierrors.IsNotFound(err) || needsBridge(err) {
		return nil // The CRDs are not ours.
	} else if err != nil {
		return err
	}
	return inParallel(parents, func(parent *object) error {
		annotations := parent.GetAnnotations()
		if version := annotations[key]; version == "" || version == drift.HashVersion {
			return nil
		}
		delete(annotations, key)
		parent.SetAnnotations(annotations)
		return write(ctx, client, parent)
	})
}
