package takeover

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/pager"

	v1 "joiner.dev/joiner/controller/api/v1"
	"joiner.dev/joiner/internal/install"
)

const parallelWrites = 10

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

// inParallel goes on after a failure, so that a busy object holds up no other.
func inParallel(objects []*object, do func(*object) error) error {
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for _, o := range objects {
		group.Go(func() error { return do(o) })
	}
	return group.Wait()
}

func write(ctx context.Context, resource dynamic.ResourceInterface, o *object) (err error) {
	if o.GetUID() == "" {
		o.SetManagedFields(nil)
		_, err = resource.Create(ctx, o, creating)
	} else {
		_, err = resource.Update(ctx, o, writing)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", install.Title(o), err)
	}
	return nil
}

// exposedPods returns the pods whose only protection is an annotation that went with v1beta1.
func (t *Takeover) exposedPods(ctx context.Context, s *survey) ([]types.NamespacedName, error) {
	if !s.before(1, 0) {
		return nil, nil
	}
	var exposed []types.NamespacedName
	pods := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return t.cluster.Typed.CoreV1().Pods("").List(ctx, options)
	})
	err := pods.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		if pod := item.(*corev1.Pod); pod.Annotations[doNotEvict] == "true" && pod.Annotations[v1.AnnotationDoNotDisrupt] != "true" {
			exposed = append(exposed, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
		}
		return nil
	})
	return exposed, err
}

func (t *Takeover) protectPods(ctx context.Context, s *survey) error {
	exposed, err := t.exposedPods(ctx, s)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"true"}}}`, v1.AnnotationDoNotDisrupt)
	for _, pod := range exposed {
		if _, err := t.cluster.Typed.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, patching); err != nil {
			return fmt.Errorf("annotating pod %s: %w", pod, err)
		}
	}
	return nil
}
