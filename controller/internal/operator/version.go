package operator

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/internal/events"
	"joiner.dev/joiner/controller/internal/metrics"
	"joiner.dev/joiner/controller/internal/services"
	"joiner.dev/joiner/internal/compat"
)

const versionInterval = 5 * time.Minute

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

// check says so when the version is unsupported, and stops nothing: a cluster that was upgraded under
// the controller needs nodes more than ever.
func (v *kubernetesVersion) check(ctx context.Context, svc *services.Services) error {
	err := v.refresh(ctx)
	current := *v.current.Load()
	release, _ := compat.JoinerReleases().Find(compat.Current())
	versionSupported.Reset()
	gauge := versionSupported.WithLabelValues(current.String())
	if release.Supports(current) {
		gauge.Set(1)
		return err
	}
	message := fmt.Sprintf("Joiner %s is tested on Kubernetes %s to %s and the cluster runs %s; it keeps provisioning, but move to a release that supports the cluster",
		release.Version, release.Oldest, release.Newest, current)
	log.FromContext(ctx).Error(errors.New(message), "unsupported kubernetes version", "kubernetes-version", current.String())
	for _, pool := range svc.Cluster.Pools() {
		svc.Events.Publish(events.Event{Object: pool, Warning: true, Reason: "UnsupportedKubernetesVersion", Message: message})
	}
	return err
}
