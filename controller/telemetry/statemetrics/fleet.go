package statemetrics

import (
	"path"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"joiner.dev/joiner/internal/allocation"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

var (
	nodeCount   = gauge("karpenter_cluster_state_node_count", "Nodes in the cluster, with those that are on their way.")
	hourlyCost  = gauge("joiner_nodepools_hourly_cost", "Dollars an hour that a pool's nodes are billed, less those whose price is not known. By nodepool.")
	poolCost    = gauge("karpenter_nodepools_cost_total", "The same as joiner_nodepools_hourly_cost, under Karpenter's name. By nodepool.")
	utilization = gauge("karpenter_cluster_utilization_percent", "Requests of all pods, in percent of what all nodes have allocatable. By resource_type.")
	nodeAge     = gauge("karpenter_nodes_current_lifetime_seconds", "A node's age. By node_name and the node's well-known labels.")
	poolUsage   = gauge("karpenter_nodepools_usage", "Capacity of a pool's nodes. By nodepool and resource_type.")
	poolLimit   = gauge("karpenter_nodepools_limit", "A pool's limits. By nodepool and resource_type.")

	allocatable    = gauge("karpenter_nodes_allocatable", "A node's allocatable resources. By node_name, resource_type and the node's well-known labels.")
	overhead       = gauge("karpenter_nodes_system_overhead", "A node's capacity less its allocatable resources. By node_name, resource_type and the node's well-known labels.")
	podRequests    = gauge("karpenter_nodes_total_pod_requests", "Requests of the pods on a node, DaemonSet pods included. By node_name, resource_type and the node's well-known labels.")
	podLimits      = gauge("karpenter_nodes_total_pod_limits", "Limits of the pods on a node, DaemonSet pods included. By node_name, resource_type and the node's well-known labels.")
	daemonRequests = gauge("karpenter_nodes_total_daemon_requests", "Requests of the DaemonSet pods on a node. By node_name, resource_type and the node's well-known labels.")
	daemonLimits   = gauge("karpenter_nodes_total_daemon_limits", "Limits of the DaemonSet pods on a node. By node_name, resource_type and the node's well-known labels.")
)

func collectFleet(s *scrape, fleet *model.Snapshot) {
	s.add(nodeCount, float64(len(fleet.Nodes)), nil)
	costs := map[string]float64{}
	for i := range fleet.Nodes {
		if node := &fleet.Nodes[i]; node.Claim != nil {
			price, _ := allocation.Price(fleet, node)
			costs[node.Claim.Labels[v1.LabelNodePool]] += price
		}
	}
	for _, pool := range fleet.Pools {
		s.add(hourlyCost, costs[pool.NodePool.Name], s.labels("nodepool", pool.NodePool.Name))
		s.add(poolCost, costs[pool.NodePool.Name], s.labels("nodepool", pool.NodePool.Name))
	}
}

func collectPools(s *scrape, fleet *model.Snapshot) {
	for _, pool := range fleet.Pools {
		base := s.labels("nodepool", pool.NodePool.Name)
		s.addResources(poolUsage, model.Usage(fleet, pool.NodePool.Name), base)
		s.addResources(poolLimit, pool.NodePool.Spec.Limits, base)
	}
}

func (c *collector) collectNodes(s *scrape, fleet *model.Snapshot) {
	wellKnown := v1.WellKnownLabels()
	requested, offered := corev1.ResourceList{}, corev1.ResourceList{}
	for _, entry := range fleet.Nodes {
		node := entry.Node
		if node == nil {
			continue
		}
		pairs := []string{"node_name", node.Name, "phase", string(node.Status.Phase), "managed", strconv.FormatBool(entry.Claim != nil)}
		for _, key := range wellKnown {
			pairs = append(pairs, snakeCase(path.Base(key)), node.Labels[key])
		}
		base := s.labels(pairs...)
		s.add(nodeAge, seconds(node.CreationTimestamp, c.svc.Clock.Now()), base)

		totals := map[*family]corev1.ResourceList{
			allocatable: node.Status.Allocatable, overhead: {}, podRequests: {}, podLimits: {}, daemonRequests: {}, daemonLimits: {},
		}
		for name, quantity := range node.Status.Capacity {
			reserved := quantity.DeepCopy()
			reserved.Sub(node.Status.Allocatable[name])
			totals[overhead][name] = reserved
		}
		for _, pod := range c.svc.Cluster.PodsOn(node.Name) {
			if model.Finished(pod) {
				continue
			}
			requests, limits := model.PodRequests(pod), resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})
			model.Add(totals[podRequests], requests)
			model.Add(totals[podLimits], limits)
			if eligibility.IsDaemon(pod) {
				model.Add(totals[daemonRequests], requests)
				model.Add(totals[daemonLimits], limits)
			}
		}
		for f, resources := range totals {
			s.addResources(f, resources, base)
		}
		model.Add(requested, totals[podRequests])
		model.Add(offered, node.Status.Allocatable)
	}
	used := byResourceType(requested)
	for name, total := range byResourceType(offered) {
		if total > 0 {
			s.add(utilization, 100*used[name]/total, s.labels("resource_type", name))
		}
	}
}

func (s *scrape) addResources(f *family, resources corev1.ResourceList, base labels) {
	for name, value := range byResourceType(resources) {
		s.add(f, value, s.extend(base, "resource_type", name))
	}
}

// byResourceType adds up the names that share a label value, since no series may be repeated.
func byResourceType(resources corev1.ResourceList) map[string]float64 {
	values := make(map[string]float64, len(resources))
	for name, quantity := range resources {
		values[snakeCase(string(name))] += quantity.AsApproximateFloat64()
	}
	return values
}

func snakeCase(name string) string { return strings.ReplaceAll(strings.ToLower(name), "-", "_") }
