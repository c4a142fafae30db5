package operator

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/controller/telemetry/metrics"
	"joiner.dev/joiner/internal/api/condition"
	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/settings"
)

const (
	versionInterval    = 5 * time.Minute
	conditionSupported = "KubernetesVersionSupported"
	reasonUnsupported  = "UnsupportedKubernetesVersion"
)

var versionSupported = metrics.Gauge("joiner_kubernetes_version_supported", "1 if this release is tested on the cluster's Kubernetes version.", "version")

// kubernetesVersion follows the cluster's version, which decides the images of new nodes.
type kubernetesVersion struct {
	read    func(context.Context) (string, error)
	current atomic.Pointer[compat.Kubernetes]
}

func (v *kubernetesVersion) String() string { return v.current.Load().String() }

func (v *kubernetesVersion) refresh(ctx context.Context) error {
	text, err := v.read(ctx)
	if err != nil {
		return fmt.Errorf("reading the Kubernetes version: %w", err)
	}
	parsed, err := compat.ParseKubernetes(text)
	if err != nil {
		return fmt.Errorf("reading the Kubernetes version: %w", err)
	}
	v.current.Store(&parsed)
	return nil
}

// unsupported says how the version lies outside this release's range, or is nil.
func (v *kubernetesVersion) unsupported() error {
	current := *v.current.Load()
	release, _ := compat.JoinerReleases().Find(compat.Current())
	if release.Supports(current) {
		return nil
	}
	return fmt.Errorf("this release, %s, is tested on Kubernetes %s to %s and the cluster runs %s; move to a release of Joiner that supports it",
		release.Version, release.Oldest, release.Newest, current)
}

// refusal is why the controller must not run. Only the strict check gives one: a cluster that was upgraded under
// the controller needs nodes more than ever.
func (v *kubernetesVersion) refusal(s *settings.Settings) error {
	if err := v.unsupported(); err != nil && s.StrictVersionCheck {
		return fmt.Errorf("%w, or turn off STRICT_VERSION_CHECK", err)
	}
	return nil
}

// follow checks the version until ctx ends, or there is a refusal to stop the manager with.
func (v *kubernetesVersion) follow(ctx context.Context, svc *services.Services) error {
	err := wait.PollUntilContextCancel(ctx, versionInterval, true, func(ctx context.Context) (bool, error) {
		svc.Round(ctx, "kubernetes.version", func(ctx context.Context) error { return v.check(ctx, svc) })
		return false, v.refusal(svc.Settings)
	})
	if wait.Interrupted(err) {
		return nil
	}
	return err
}

// check reports an unsupported version in a metric and the log, and on each pool in an event and a condition.
func (v *kubernetesVersion) check(ctx context.Context, svc *services.Services) error {
	failures := []error{v.refresh(ctx)}
	problem := v.unsupported()
	versionSupported.Reset()
	if gauge := versionSupported.WithLabelValues(v.String()); problem == nil {
		gauge.Set(1)
	} else {
		log.FromContext(ctx).Error(problem, "unsupported kubernetes version", "kubernetes-version", v.String())
	}
	for _, pool := range svc.Cluster.Pools() {
		if problem != nil {
			svc.Events.Publish(model.Event{Object: pool, Warning: true, Reason: reasonUnsupported, Message: problem.Error()})
		}
		if !svc.Settings.Observe && pool.Spec.Template.Spec.NodeClassRef.IsEC2NodeClass() {
			failures = append(failures, retry.RetryOnConflict(retry.DefaultBackoff, func() error { return markPool(ctx, svc, pool.Name, problem) }))
		}
	}
	return errors.Join(failures...)
}

// markPool leaves no condition on a supported version, and Ready does not depend on it.
func markPool(ctx context.Context, svc *services.Services, name string, problem error) error {
	pool, changed := svc.Cluster.Pool(name).DeepCopy(), false
	switch {
	case pool == nil:
	case problem == nil:
		changed = condition.Remove(pool, conditionSupported)
	default:
		changed = condition.SetFalse(pool, conditionSupported, reasonUnsupported, problem.Error(), svc.Clock.Now())
	}
	if !changed {
		return nil
	}
	return client.IgnoreNotFound(svc.Client.Status().Update(ctx, pool))
}
