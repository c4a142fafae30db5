package provider_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
	"github.com/hashicorp/terraform-plugin-testing/terraform"

	"joiner.dev/joiner/internal/version"
)

func typedObjects(pool, overlay, buffer string) string {
	return fmt.Sprintf(`
resource "joiner_node_pool" "web" {
  cluster_name = local.cluster
  name         = "web"
  %s
}
resource "joiner_node_overlay" "discount" {
  cluster_name = local.cluster
  name         = "discount"
  requirements = [{ key = "kubernetes.io/arch", operator = "In", values = ["arm64"] }]
  depends_on   = [joiner_controller.this]
  %s
}
resource "joiner_capacity_buffer" "spare" {
  cluster_name     = local.cluster
  name             = "spare"
  pod_template_ref = { name = "spare" }
  depends_on       = [joiner_controller.this]
  %s
}
`, pool, overlay, buffer)
}

func expectActions(action plancheck.ResourceActionType, addresses ...string) (checks resource.ConfigPlanChecks) {
	for _, address := range addresses {
		checks.PreApply = append(checks.PreApply, plancheck.ExpectResourceAction(address, action))
	}
	return checks
}

// TestInClusterLifecycle takes all six resources through each step together, as they share one controller's start.
func TestInClusterLifecycle(t *testing.T) {
	env := cluster(t)
	var (
		crd        = env.object(t, crdResource, "", "nodepools.karpenter.sh")
		deployment = env.object(t, deploymentResource, "kube-system", "joiner")
		service    = env.object(t, "services.v1.", "kube-system", "joiner")
		class      = env.object(t, classResource, "", "web")
		pool       = env.object(t, poolResource, "", "web")
		overlay    = env.object(t, overlayResource, "", "discount")
		buffer     = env.object(t, bufferResource, "default", "spare")
	)
	env.object(t, "podtemplates.v1.", "default", "spare").create(`{apiVersion: v1, kind: PodTemplate,
		template: {spec: {nodeSelector: {no-pool: has-this}, containers: [{name: c, image: c, resources: {requests: {cpu: 1}}}]}}}`)
	addresses := []string{"joiner_controller.this", "joiner_node_class.web", "joiner_node_pool.web", "joiner_node_overlay.discount", "joiner_capacity_buffer.spare"}

	first := installation("") + nodeClass("local.cluster", withProfile+`detailed_monitoring = true`) + typedObjects(`
  limits     = { cpu = "1000" }
  weight     = 10
  disruption = { consolidate_after = "Never" }
  template = {
    node_class   = joiner_node_class.web.name
    requirements = [{ key = "kubernetes.io/arch", operator = "In", values = ["amd64"] }]
  }`, `price_adjustment = "-10%"`, `replicas = 1`)

	second := installation(`
  resources     = { requests = { cpu = "0.5" }, limits = { memory = "1.5Gi" } }
  labels        = { team = "platform" }
  settings      = { log_level = "debug" }
  feature_gates = { SpotToSpotConsolidation = true }
  env           = { NOTE = "$(CLUSTER_NAME)" }
  tolerations   = [{ operator = "Exists" }]
  topology_spread_constraints = "[]"`) + nodeClass("local.cluster", `
  role                  = joiner_node_role.this.name
  tags                  = { team = "web" }
  kubelet               = { max_pods = 50, kube_reserved = { memory = "1.5Gi" } }
  metadata_options      = { http_put_response_hop_limit = 2 }
  block_device_mappings = [{ device_name = "/dev/xvda", ebs = { volume_size = "100Gi", encrypted = true } }]`) + typedObjects(`
  labels     = { team = "web" }
  limits     = { cpu = "1000", memory = "1.5Ti" }
  disruption = { consolidate_after = "90s", budgets = [{ nodes = "0", schedule = "@daily", duration = "1h" }, { nodes = "10%" }] }
  template = {
    node_class   = joiner_node_class.web.name
    expire_after = "48h"
    labels       = { team = "web" }
    taints       = [{ key = "web", effect = "NoSchedule" }]
  }`, `price = "0.5"`, `limits = { cpu = "2" }`)

	isSecond := func(*terraform.State) error {
		deployment.has(map[string]string{"spec.replicas": "2", "status.readyReplicas": "2", "metadata.labels.team": "platform", "spec.template.spec.dnsPolicy": "Default"})
		service.has(map[string]string{"metadata.labels.team": "platform"})
		crd.has(map[string]string{"spec.names.categories": "[karpenter]"})
		class.has(map[string]string{"spec.instanceProfile": "<nil>", "spec.detailedMonitoring": "<nil>", "spec.kubelet.maxPods": "50", "spec.metadataOptions.httpTokens": "required"})
		pool.has(map[string]string{"spec.limits.cpu": "1000", "spec.template.spec.requirements": "[]", "spec.template.metadata.labels": "map[team:web]"})
		overlay.has(map[string]string{"spec.price": "0.5", "spec.priceAdjustment": "<nil>"})
		buffer.has(map[string]string{"spec.replicas": "<nil>", "spec.limits.cpu": "2"})
		return nil
	}

	steps := []resource.TestStep{
		{
			Config: first,
			Check: resource.ComposeAggregateTestCheckFunc(
				resource.TestCheckResourceAttr("joiner_crds.this", "version", version.Release),
				resource.TestCheckResourceAttr("joiner_controller.this", "image", env.ImageRepository+":"+version.Release),
				resource.TestCheckResourceAttr("joiner_capacity_buffer.spare", "id", env.Cluster+"/default/spare"),
			),
		},
		{
			// A field leaves the object even when someone else wrote it last.
			PreConfig:        func() { pool.patch(`spec: {weight: 50}`) },
			Config:           second,
			ConfigPlanChecks: expectActions(plancheck.ResourceActionUpdate, addresses...),
			Check: resource.ComposeTestCheckFunc(isSecond, func(*terraform.State) error {
				pool.has(map[string]string{"spec.weight": "<nil>"})
				return nil
			}),
		},
		{
			// Neither another spelling, on either side, nor the metadata that others add is a change.
			PreConfig: func() {
				pool.patch(`{metadata: {labels: {owner: other}}, spec: {limits: {cpu: 1k}, disruption: {consolidateAfter: 1m30s}}}`)
				deployment.patch(`metadata: {annotations: {owner: other}}`)
			},
			Config:   strings.NewReplacer(`"48h"`, `"2880m"`, `"1.5Ti"`, `"1536Gi"`, `price = "0.5"`, `price = "0.50"`).Replace(second),
			PlanOnly: true,
		},
		{
			PreConfig: func() {
				crd.patch(`spec: {names: {categories: [other]}}`)
				deployment.patch(`spec: {replicas: 1}`)
				service.delete()
				class.patch(`spec: {kubelet: {maxPods: 20}, tags: {owner: other}}`)
				pool.patch(`spec: {weight: 7, limits: {cpu: "1"}, template: {metadata: {labels: {extra: label}}}}`)
				overlay.patch(`spec: {price: "9"}`)
				buffer.delete()
			},
			Config: second,
			ConfigPlanChecks: resource.ConfigPlanChecks{PreApply: append(
				expectActions(plancheck.ResourceActionUpdate, append([]string{"joiner_crds.this"}, addresses[:4]...)...).PreApply,
				plancheck.ExpectResourceAction(addresses[4], plancheck.ResourceActionCreate))},
			Check: resource.ComposeTestCheckFunc(isSecond, func(*terraform.State) error {
				pool.has(map[string]string{"spec.weight": "<nil>", "metadata.labels.owner": "other"})
				return nil
			}),
		},
	}
	for _, address := range append(addresses, "joiner_crds.this") {
		// Only the configuration knows drain_timeout.
		steps = append(steps, resource.TestStep{ResourceName: address, ImportState: true, ImportStateVerify: true, ImportStateVerifyIgnore: []string{"drain_timeout"}})
	}
	env.test(t, steps...)
	env.checkUninstalled(t)
}
