package provider_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"

	"joiner.dev/joiner/provider"
)

// Terraform would drop the unknown keys of such an attribute.
func TestNoArgumentHasAnObjectType(t *testing.T) {
	described, err := provider.NewServer().GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	check(t, err)
	for _, problem := range described.Diagnostics {
		t.Error(problem.Detail)
	}
	var found []string
	var visit func(string, *tfprotov6.SchemaBlock)
	visit = func(name string, block *tfprotov6.SchemaBlock) {
		for _, attribute := range block.Attributes {
			if (attribute.Optional || attribute.Required) && strings.Contains(attribute.ValueType().String(), "Object") {
				found = append(found, name+"."+attribute.Name)
			}
		}
		for _, nested := range block.BlockTypes {
			visit(name+"."+nested.TypeName, nested.Block)
		}
	}
	visit("provider", described.Provider.Block)
	for _, schemas := range []map[string]*tfprotov6.Schema{described.ResourceSchemas, described.DataSourceSchemas} {
		for name, schema := range schemas {
			visit(name, schema.Block)
		}
	}
	slices.Sort(found)
	if wholeResources := []string{"joiner_capacity_plan.node_classes", "joiner_capacity_plan.node_pools"}; !slices.Equal(found, wholeResources) {
		t.Errorf("these arguments have object types: %v, want only %v", found, wholeResources)
	}
}

func TestAMisspeltFieldFailsThePlan(t *testing.T) {
	parallel(t)
	w := awsOnly(t).workspace(t, moduleWith(`
  cluster_config     = { auto_upgrades = false }
  controller         = { Mode = "observe" }
  controller_role    = { inlinePolicy = true }
  node_role          = { tag = {} }
  interruption_queue = { enable = false }
  node_classes       = { web = { userdata = sensitive("hunter2") } }
  node_pools         = { web = { limit = { cpu = 1 } } }`))
	w.fail("plan").says(`controller has no field "Mode". Did you mean "mode"?`, `node_classes.web has no field "userdata". Did you mean "user_data"?`,
		`"auto_upgrade"?`, `"inline_policy"?`, `"tags"?`, `"enabled"?`, `"limits"?`)

	w.write(moduleWith(`node_pools = { web = { template = { taint = [] }, disruption = { budget = [] } } }`))
	w.fail("plan").says(`template has no field "taint". Did you mean "taints"?`, `disruption has no field "budget". Did you mean "budgets"?`)

	w.write(`
resource "joiner_node_role" "this" {
  cluster_name = local.cluster
  timeouts     = { creat = "1m" }
}
resource "joiner_controller" "this" {
  cluster_name     = local.cluster
  image_repository = local.image_repository
  tolerations      = [{ operator = "Exists" }, { Key = "a" }]
  resources        = "small"
}
resource "joiner_upgrade_guard" "this" {
  cluster_name = local.cluster
  node_classes = { web = { ami_selector_terms = [{ aliases = "al2023@latest" }] } }
}
resource "joiner_node_class" "web" {
  cluster_name                  = local.cluster
  name                          = "web"
  ami_selector_terms            = [{ alias = "al2023@latest" }]
  subnet_selector_terms         = [{ id = "subnet-1" }]
  security_group_selector_terms = [{ id = "sg-1" }]
  block_device_mappings         = [{ ebs = { size = "20Gi", encrypt = true } }]
  kubelet                       = { max_pods = "many" }
}
resource "joiner_node_pool" "web" {
  cluster_name = local.cluster
  name         = "web"
  template     = { taints = [{ key = "a" }] }
}
data "joiner_capacity_plan" "this" {
  manifests  = []
  node_pools = [{ name = "web", template = { node_class = "web", taint = [] } }]
}`)
	w.fail("validate").says(`timeouts has no field "creat". Did you mean "create"?`, `tolerations[1] has no field "Key". Did you mean "key"?`,
		"resources must be an object, with fields from limits, requests", `node_classes["web"].ami_selector_terms[0] has no field "aliases". Did you mean "alias"?`,
		`block_device_mappings[0].ebs has no field "encrypt". Did you mean "encrypted"?`, `"volume_size"?`, "kubelet.max_pods must be a number",
		"value for the template.node_class attribute", "value for the template.taints[0].effect attribute", `Inappropriate value for attribute "node_pools"`)
}

func TestTheModuleTakesSensitiveAndUnknownValues(t *testing.T) {
	parallel(t)
	w := awsOnly(t).workspace(t, `resource "terraform_data" "later" { input = "subnet-1" }`+moduleWith(`
  tags       = { team = "web" }
  controller = { env = { TOKEN = sensitive("hunter2") }, replicas = "1" }
  node_classes = {
    default = { user_data = sensitive("hunter2"), subnet_selector_terms = [{ id = terraform_data.later.output }, { tags = { tier = 1 } }] }
    plain   = { user_data = "hunter2", ami_selector_terms = null, tags = { cost = 7 } }
  }
  node_pools = {
    for name, weight in { web = 1, batch = 2 } : name => {
      weight   = weight
      template = { node_class = null, labels = { secret = sensitive("hunter2"), later = terraform_data.later.output } }
    }
  }`))
	w.run("plan").says(`joiner_node_class.this["plain"]`, `joiner_node_pool.this["batch"]`, "al2023@latest", `node_class = "default"`, "instance-generation").lacks("hunter2")

	w.write(moduleWith(`takeover = true`))
	w.run("plan").says("joiner_controller.this[0]").lacks("joiner_node_pool.this").lacks("joiner_node_class.this")
}

func TestAProxysPasswordIsNotPrinted(t *testing.T) {
	parallel(t)
	w := awsOnly(t).workspace(t, crdsAlone+`
variable "proxy" { default = "user:hunter2@127.0.0.1" }
provider "joiner" {
  kubernetes {
    proxy_url = var.proxy
  }
}`)
	w.fail("plan").says("must start with http://").lacks("hunter2")
}

// storeTyped rewrites the state as release 0.1.0 stored it, without a type beside each nested attribute.
func (w *workspace) storeTyped() {
	w.t.Helper()
	file := filepath.Join(w.dir, "terraform.tfstate")
	text, err := os.ReadFile(file)
	check(w.t, err)
	var state map[string]any
	check(w.t, json.Unmarshal(text, &state))
	for _, resource := range state["resources"].([]any) {
		if !strings.HasPrefix(resource.(map[string]any)["type"].(string), "joiner_") {
			continue
		}
		for _, instance := range resource.(map[string]any)["instances"].([]any) {
			instance.(map[string]any)["schema_version"] = 0
			attributes := instance.(map[string]any)["attributes"].(map[string]any)
			for name, value := range attributes {
				if dynamic, ok := value.(map[string]any); ok && dynamic["type"] != nil {
					attributes[name] = dynamic["value"]
				}
			}
		}
	}
	text, err = json.Marshal(state)
	check(w.t, err)
	check(w.t, os.WriteFile(file, text, 0o600))
}

func TestNestedAttributesKeepTerraformsConversions(t *testing.T) {
	parallel(t)
	env := cluster(t)
	pool := env.object(t, poolResource, "", "web")
	config := crdsAlone + `
resource "terraform_data" "class" { input = "later" }
resource "joiner_node_pool" "web" {
  cluster_name = joiner_crds.this.cluster_name
  name         = "web"
  disruption   = { budgets = [for n in [1, 2] : { nodes = n }], consolidate_after = null }
  template = {
    node_class   = terraform_data.class.output
    expire_after = "48h"
    labels       = tomap({ team = "web" })
    taints       = null
    requirements = [{ key = "karpenter.k8s.aws/instance-cpu", operator = "In", values = toset([2, 4]), min_values = "2" }]
  }
  lifecycle { ignore_changes = [template.taints] }
}
output "class" { value = joiner_node_pool.web.template.node_class }`
	w := env.workspace(t, config)
	w.run("apply").says(`class = "later"`)
	pool.has(map[string]string{
		"spec.disruption.budgets":         "[map[nodes:1] map[nodes:2]]",
		"spec.template.spec.requirements": "[map[key:karpenter.k8s.aws/instance-cpu minValues:2 operator:In values:[2 4]]]",
	})

	w.write(strings.Replace(config, "48h", "2880m", 1))
	w.run("plan", "-detailed-exitcode")
	w.write(config)
	pool.patch(`spec: {template: {spec: {taints: [{key: a, effect: NoSchedule}]}}}`)
	w.run("plan", "-detailed-exitcode")
	pool.patch(`spec: {template: {spec: {taints: null}}}`)
	w.storeTyped()
	w.run("plan", "-detailed-exitcode")

	// Someone else's pool, with a limit that Kubernetes accepts and that limits nothing.
	env.object(t, poolResource, "", "theirs").create(`{apiVersion: karpenter.sh/v1, kind: NodePool, spec: {limits: {cpus: 8}, template: {spec: {
		requirements: [{key: kubernetes.io/arch, operator: In, values: [arm64]}], nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: own}}}}}`)
	w.write(config + `
import {
  to = joiner_node_pool.theirs
  id = "` + env.Cluster + `/theirs"
}`)
	w.run("plan", "-generate-config-out=generated.tf").says("1 to import, 0 to add, 0 to change")
	w.run("apply").says("1 imported", `Did you mean "cpu"?`)
	w.destroy()
	env.checkUninstalled(t)
}

func TestAMistakenValueFailsThePlan(t *testing.T) {
	parallel(t)
	w := awsOnly(t).workspace(t, moduleWith(`
  node_pools = {
    web = {
      limits      = { cpus = 100, memory = "800" }
      annotations = { "joiner.dev/disruption-window" = "0 9 * * * for 8h" }
      template    = { requirements = [{ key = "karpenter.sh/capacity-type", operator = "In", values = ["spot", "ondemand"] }] }
    }
  }`))
	w.fail("plan").says(`Did you mean "cpu"?`, `Did you mean "800Gi"?`, `Did you mean "joiner.dev/disruption-windows"?`, `Did you mean "on-demand"?`)
}
