package takeover

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"joiner.dev/joiner/provider/install"
)

// rewrite stores the objects in their converted form. A pool's kubelet settings say where its class and its claims
// must end up, so the pool, which gives them up, is written after both.
func (t *Takeover) rewrite(ctx context.Context, s *survey) error {
	stored, err := t.read(ctx, s)
	if err != nil {
		return err
	}
	next := s.convert(stored)
	if len(next.faults) > 0 {
		return Blocked(next.faults)
	}
	for _, kind := range []schema.GroupVersionKind{install.NodeClass, install.NodeClaim, install.NodePool} {
		definition, err := t.crd(ctx, kind)
		if err != nil {
			return err
		}
		if definition == nil || !definition.bridged() {
			continue
		}
		objects := next.changed(stored, kind)
		// An update that changes no field still moves an object to the storage version.
		if definition.stage() == closedVersion {
			objects = next.objects[kind]
		}
		err = inParallel(objects, func(o *object) error {
			o = o.DeepCopy()
			o.SetGroupVersionKind(kind.GroupKind().WithVersion(definition.stage()))
			forgetManagers(o)
			return write(ctx, t.served(kind, definition.stage()), o)
		})
		if err != nil {
			return err
		}
	}
	err = inParallel(next.changed(stored, nodeKind), func(node *object) error { return write(ctx, t.cluster.Dynamic.Resource(nodeResource), node) })
	if err != nil {
		return err
	}
	return t.retag(ctx, next.objects[install.NodeClaim])
}
