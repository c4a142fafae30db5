package install

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ModeObserve is the mode in which the controller decides and reports, and writes nothing.
const ModeObserve = "observe"

const modeSetting = "MODE"

// Observes reports whether the controller only observes.
func (c Controller) Observes() bool { return c.Env[modeSetting] == ModeObserve }

// Observer returns the controller in observe mode. Observers share no lease, so a second would report everything twice.
func (c Controller) Observer() Controller {
	c.Env, c.Replicas = merged(c.Env, map[string]string{modeSetting: ModeObserve}), min(c.Replicas, 1)
	return c
}

func observes(deployment *appsv1.Deployment) bool {
	return slices.ContainsFunc(deployment.Spec.Template.Spec.Containers, func(container corev1.Container) bool {
		return container.Name == containerName && slices.Contains(container.Env, corev1.EnvVar{Name: modeSetting, Value: ModeObserve})
	})
}

// ObservedKinds are the kinds that an observer cannot do without. Karpenter serves them from 1.0.
func ObservedKinds() []schema.GroupVersionKind {
	return []schema.GroupVersionKind{NodeClass, NodeClaim, NodePool}
}

// readsOf keeps the rules that only read.
func readsOf(rules []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	return slices.DeleteFunc(rules, func(r rbacv1.PolicyRule) bool { return !slices.Equal(r.Verbs, read("").Verbs) })
}

// RequireOwnAccount fails if Karpenter runs under the service account. Installing beside it would change that
// account, and uninstalling would delete it.
func (c *Cluster) RequireOwnAccount(ctx context.Context, namespace, account string) error {
	controllers, err := c.Controllers(ctx)
	for _, other := range controllers {
		if !other.Joiner && other.Namespace == namespace && other.ServiceAccount == account {
			return fmt.Errorf("%s runs as the service account %s/%s; set service_account to another name, such as \"joiner\", here and on the controller's role", other, namespace, account)
		}
	}
	return err
}

// ownLease returns the controller's lease, or nothing while Karpenter runs: it goes by the same name, and may hold it.
func (c *Cluster) ownLease(ctx context.Context, controller Controller) ([]*Object, error) {
	controllers, err := c.Controllers(ctx)
	if err != nil || slices.ContainsFunc(controllers, func(other FoundController) bool { return !other.Joiner && other.Replicas > 0 }) {
		return nil, err
	}
	return []*Object{controller.lease()}, nil
}
