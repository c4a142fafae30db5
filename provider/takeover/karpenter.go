package takeover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/provider/install"
)

// karpenter is one Deployment of Karpenter's controller.
type karpenter struct {
	install.FoundController
	deployment *appsv1.Deployment
	// env has the variables whose values are written out. It has "" for the others.
	env map[string]string
}

func environment(deployment *appsv1.Deployment) map[string]string {
	env := map[string]string{}
	for _, container := range deployment.Spec.Template.Spec.Containers {
		for _, variable := range container.Env {
			env[variable.Name] = cmp.Or(env[variable.Name], variable.Value)
		}
	}
	return env
}

// controllers returns Karpenter's Deployments, and the leases that Joiner's use.
func (t *Takeover) controllers(ctx context.Context) (theirs []karpenter, ourLeases []types.NamespacedName, err error) {
	all, err := t.cluster.Controllers(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, found := range all {
		deployment, err := t.cluster.Typed.AppsV1().Deployments(found.Namespace).Get(ctx, found.Name, metav1.GetOptions{})
		switch {
		case err != nil:
			return nil, nil, fmt.Errorf("reading %s: %w", found, err)
		case found.Joiner:
			if environment(deployment)["MODE"] != install.ModeObserve {
				ourLeases = append(ourLeases, leaseOf(deployment))
			}
		default:
			theirs = append(theirs, karpenter{found, deployment, environment(deployment)})
		}
	}
	return theirs, ourLeases, nil
}

// StopKarpenter scales each of Karpenter's Deployments to zero, waits for its pods to go, and takes its lease.
func (t *Takeover) StopKarpenter(ctx context.Context) error {
	var controllers []karpenter
	var ourLeases []types.NamespacedName
	err := persist(ctx, func() (err error) {
		controllers, ourLeases, err = t.controllers(ctx)
		return err
	})
	if err != nil {
		return err
	}
	for _, controller := range controllers {
		err := persist(ctx, func() error { return t.scaleDown(ctx, controller) })
		// A lease that Joiner contends for keeps the two apart by itself.
		if lease := leaseOf(controller.deployment); err == nil && !slices.Contains(ourLeases, lease) {
			err = persist(ctx, func() error { return t.fence(ctx, lease) })
		}
		if err != nil {
			return fmt.Errorf("%s: %w", controller, err)
		}
	}
	return nil
}

func (t *Takeover) scaleDown(ctx context.Context, controller karpenter) error {
	apps := t.cluster.Typed.AppsV1()
	deployment, err := apps.Deployments(controller.Namespace).Get(ctx, controller.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		deployment = controller.deployment
	} else if err != nil {
		return err
	} else if replicas := ptr.Deref(deployment.Spec.Replicas, 1); replicas > 0 || deployment.Annotations[install.StoppedAnnotation] == "" {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}},"spec":{"replicas":0}}`, install.StoppedAnnotation, replicas)
		if _, err := apps.Deployments(controller.Namespace).Patch(ctx, controller.Name, types.MergePatchType, patch, patching); err != nil {
			return err
		}
	}
	its := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(deployment.Spec.Selector)}
	sets, err := apps.ReplicaSets(controller.Namespace).List(ctx, its)
	if err != nil {
		return err
	}
	for _, set := range sets.Items {
		if ptr.Deref(set.Spec.Replicas, 1) > 0 {
			return fmt.Errorf("%w for ReplicaSet %s to scale down", errWaiting, set.Name)
		}
	}
	pods, err := t.cluster.Typed.CoreV1().Pods(controller.Namespace).List(ctx, its)
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		// A pod whose kubelet is gone never goes. Should it live, it gives up when it loses the lease.
		if !ended && !install.Abandoned(&pod, time.Now()) {
			return fmt.Errorf("%w for pod %s to stop", errWaiting, pod.Name)
		}
	}
	return nil
}

// webhooks returns the admission webhooks of Karpenter before 1.0. With its pods gone they would refuse every write.
func (t *Takeover) webhooks(ctx context.Context) ([]*object, error) {
	var found []*object
	for _, webhook := range [][2]string{
		{"Mutating", "defaulting.webhook.karpenter.sh"},
		{"Mutating", "defaulting.webhook.karpenter.k8s.aws"},
		{"Validating", "validation.webhook.karpenter.sh"},
		{"Validating", "validation.webhook.karpenter.k8s.aws"},
		{"Validating", "validation.webhook.config.karpenter.sh"},
	} {
		kind := schema.GroupVersionKind{Group: "admissionregistration.k8s.io", Version: "v1", Kind: webhook[0] + "WebhookConfiguration"}
		live, err := t.cluster.Get(ctx, install.Named(kind, "", webhook[1]))
		if err != nil {
			return nil, err
		}
		if live != nil {
			found = append(found, live)
		}
	}
	return found, nil
}

func (t *Takeover) removeWebhooks(ctx context.Context, _ *survey) error {
	found, err := t.webhooks(ctx)
	if err != nil {
		return err
	}
	return t.cluster.Delete(ctx, found...)
}
