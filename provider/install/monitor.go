package install

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var monitorKind = schema.GroupVersionKind{Group: "monitoring.coreos.com", Version: "v1", Kind: "ServiceMonitor"}

// Monitor has the Prometheus Operator scrape the controller.
type Monitor struct {
	// Labels are those by which a Prometheus selects its ServiceMonitors.
	Labels map[string]string `json:"labels"`
	// Interval is Prometheus's own when empty.
	Interval string `json:"interval"`
}

type serviceMonitor struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     map[string]any    `json:"spec"`
}

func (c Controller) serviceMonitor() *serviceMonitor {
	meta := c.meta(c.Namespace, appName)
	meta.Labels = merged(meta.Labels, c.Monitor.Labels)
	endpoint := map[string]any{"port": "http-metrics", "path": "/metrics"}
	if c.Monitor.Interval != "" {
		endpoint["interval"] = c.Monitor.Interval
	}
	return &serviceMonitor{Metadata: meta, Spec: map[string]any{"selector": podSelector(), "endpoints": []any{endpoint}}}
}

// RequireMonitors fails if the cluster has no ServiceMonitors.
func (c *Cluster) RequireMonitors(ctx context.Context) error {
	crd, err := c.Get(ctx, Named(crdKind, "", CRDName(monitorKind)))
	if err == nil && crd == nil {
		return fmt.Errorf("the cluster has no CRD %s; install the Prometheus Operator first, or leave out service_monitor", CRDName(monitorKind))
	}
	return err
}
