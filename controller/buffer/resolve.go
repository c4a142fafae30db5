package buffer

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/bufferv1beta1"
	"joiner.dev/joiner/internal/engine/buffer"
)

const reasonDisabled = "FeatureDisabled"

// resolution is a buffer with its pods, or the reason that they are not known.
type resolution struct {
	buffer          *bufferv1beta1.CapacityBuffer
	pods            []*corev1.Pod
	reason, message string
	// generation is that of the object which gave the shape.
	generation int64
}

// resolve returns an error only for a failure that may pass by itself.
func (r *reconciler) resolve(ctx context.Context, b *bufferv1beta1.CapacityBuffer) (resolution, error) {
	failed := func(reason, message string) resolution {
		return resolution{buffer: b, reason: reason, message: message}
	}
	if !r.svc.Settings.Gates.CapacityBuffer {
		return failed(reasonDisabled, "the controller's CapacityBuffer feature gate is off; turn it on, or delete the buffer"), nil
	}
	kind, name, err := buffer.Reference(b)
	if err != nil {
		return failed(bufferv1beta1.ReasonResolutionFailed, err.Error()), nil
	}
	shape, generation, err := r.readShape(ctx, kind, client.ObjectKey{Namespace: b.Namespace, Name: name})
	if apierrors.IsNotFound(err) {
		reason := bufferv1beta1.ReasonScalableRefNotFound
		if kind == buffer.KindPodTemplate {
			reason = bufferv1beta1.ReasonPodTemplateNotFound
		}
		return failed(reason, fmt.Sprintf("namespace %s has no %s %s; create it, or correct the reference", b.Namespace, kind, name)), nil
	} else if err != nil {
		err = fmt.Errorf("reading %s %s: %w", kind, name, err)
		return failed(bufferv1beta1.ReasonResolutionFailed, err.Error()), err
	}
	pods, err := buffer.Pods(b, shape)
	if err != nil {
		return failed(bufferv1beta1.ReasonResolutionFailed, err.Error()), nil
	}
	return resolution{buffer: b, pods: pods, reason: bufferv1beta1.ReasonResolved, generation: generation}, nil
}

func (r *reconciler) readShape(ctx context.Context, kind string, key client.ObjectKey) (buffer.Shape, int64, error) {
	switch kind {
	case "Deployment":
		var w appsv1.Deployment
		err := r.svc.Reader.Get(ctx, key, &w)
		return buffer.Shape{Template: &w.Spec.Template, Replicas: ptr.Deref(w.Spec.Replicas, 1)}, w.Generation, err
	case "StatefulSet":
		var w appsv1.StatefulSet
		err := r.svc.Reader.Get(ctx, key, &w)
		return buffer.Shape{Template: &w.Spec.Template, Replicas: ptr.Deref(w.Spec.Replicas, 1)}, w.Generation, err
	case "ReplicaSet":
		var w appsv1.ReplicaSet
		err := r.svc.Reader.Get(ctx, key, &w)
		return buffer.Shape{Template: &w.Spec.Template, Replicas: ptr.Deref(w.Spec.Replicas, 1)}, w.Generation, err
	}
	var template corev1.PodTemplate
	err := r.svc.Client.Get(ctx, key, &template)
	return buffer.Shape{Template: &template.Template}, template.Generation, err
}
