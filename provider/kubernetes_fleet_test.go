package provider_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

// runOnPool starts one pod on a pool's nodes, and returns a function that waits until it runs.
func runOnPool(t *testing.T, env *environment, pool string) (wait func()) {
	workload := env.object(t, deploymentResource, "default", "on-"+pool)
	workload.create(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {pool: %[1]s}}, template: {metadata: {labels: {pool: %[1]s}},
		spec: {nodeSelector: {karpenter.sh/nodepool: %[1]s}, containers: [{name: c, image: registry.k8s.io/pause}]}}}}`, pool))
	return func() {
		sandboxtest.Eventually(t, 5*time.Minute, "a pod to run in pool "+pool, func() error {
			if ready, _, _ := unstructured.NestedInt64(workload.get().Object, "status", "readyReplicas"); ready != 1 {
				return fmt.Errorf("%d are ready", ready)
			}
			return nil
		})
	}
}

func TestAFleetSurvivesEverythingButDestroy(t *testing.T) {
	parallel(t)
	env := cluster(t)
	sandbox := env.sandbox(t)
	instances := func(pool string) []string { return env.instances(t, infra.Scope{NodePool: pool}) }
	base := installation("") + nodeClass("local.cluster", "role = joiner_node_role.this.name")
	pool := func(attributes string) string {
		return `
resource "joiner_node_pool" "web" {
  cluster_name = local.cluster
  name         = "web"
  template     = { node_class = joiner_node_class.web.name }
  ` + attributes + "\n}"
	}
	w := env.workspace(t, base+pool(""))
	w.run("apply")

	env.object(t, classResource, "", "manual").create(fmt.Sprintf(`{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, spec: {role: %s,
		amiSelectorTerms: [{alias: al2023@latest}], userData: "#!/bin/sh\necho ${HOME} %%{x}\n",
		subnetSelectorTerms: [{tags: {karpenter.sh/discovery: %[2]s}}], securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: %[2]s}}]}}`,
		infra.NodeRoleName(env.Cluster), env.Cluster))
	env.object(t, poolResource, "", "manual").create(`{apiVersion: karpenter.sh/v1, kind: NodePool, spec: {limits: {cpu: 100},
		template: {spec: {requirements: [], nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: manual}}}}}`)
	env.object(t, "poddisruptionbudgets.v1.policy", "default", "never").create(
		`{apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {maxUnavailable: 0, selector: {matchLabels: {pool: manual}}}}`)
	for _, wait := range []func(){runOnPool(t, env, "web"), runOnPool(t, env, "manual")} {
		wait()
	}
	fleet := instances("")

	// These are the controller's, although a restore from a backup makes another client their writer.
	for _, name := range []string{"web", "manual"} {
		env.object(t, poolResource, "", name).patch(fmt.Sprintf(`metadata: {annotations: {%s: "{}", %s: ""}}`, engine.AnnotationMemory, eligibility.AnnotationRecent))
	}
	w.run("plan", "-detailed-exitcode")

	t.Run("generated configuration", func(t *testing.T) {
		var imports string
		for address, id := range map[string]string{
			"joiner_crds.a": "", "joiner_controller.a": "", "joiner_node_pool.a": "/web", "joiner_node_pool.b": "/manual", "joiner_node_class.b": "/manual",
		} {
			imports += fmt.Sprintf("import {\n  provider = joiner\n  to = %s\n  id = %q\n}\n", address, env.Cluster+id)
		}
		other := env.workspace(t, imports)
		other.run("plan", "-generate-config-out=generated.tf").says("5 to import, 0 to add, 1 to change, 0 to destroy", "EC2NodeClass manual has user data", "Cause: user_data (1 node)")
		generated, err := os.ReadFile(filepath.Join(other.dir, "generated.tf"))
		check(t, err)
		output{t, string(generated)}.says(`cpu = "100"`).lacks("echo").lacks("hash").lacks("joiner.dev/").lacks("720h")
		copied := regexp.MustCompile(`user_data += null`).ReplaceAllLiteralString(string(generated), `user_data = "#!/bin/sh\necho $${HOME} %%{x}\n"`)
		check(t, os.WriteFile(filepath.Join(other.dir, "generated.tf"), []byte(copied), 0o600))
		other.write(strings.ReplaceAll(imports, "provider = joiner", ""))
		other.run("plan").says("5 to import, 0 to add, 0 to change, 0 to destroy")
	})

	// A state that has forgotten a pool cannot be told from a second one that describes the same pool.
	w.run("state rm", "joiner_node_pool.web")
	w.run("apply").says("NodePool web exists already, and this plan takes it over", "terraform state rm", "1 added")

	// No way of replacing a resource under its own name touches a node.
	w.run("apply", "-replace=joiner_controller.this", "-replace=joiner_crds.this", "-replace=joiner_node_class.web").says("3 added", "3 destroyed")
	w.run("taint", "joiner_node_pool.web")
	w.run("apply").says("1 added", "1 destroyed").lacks("drains")
	w.write(base + pool("lifecycle { create_before_destroy = true }"))
	w.run("apply", "-replace=joiner_node_pool.web", "-replace=joiner_node_class.web", "-replace=joiner_controller.this").says("3 added", "3 destroyed").lacks("Warning")
	w.write(base + pool("replicas = 0\nmax_replaced_nodes = 0"))
	w.fail("plan").says("Giving NodePool web replicas removes 1 node", "more than max_replaced_nodes, which is 0")
	w.write(base + pool("replicas = 1"))
	w.run("apply").says("0 destroyed")
	env.object(t, poolResource, "", "web").has(map[string]string{"spec.replicas": "1"})
	w.write(base + pool(""))
	w.run("apply").says("0 destroyed")
	env.object(t, poolResource, "", "web").has(map[string]string{"spec.replicas": "<nil>", "metadata.deletionTimestamp": "<nil>"})
	w.run("plan", "-detailed-exitcode").lacks("Warning")

	w.write(installation("") + strings.Replace(nodeClass("local.cluster", "role = joiner_node_role.this.name\nmax_replaced_nodes = 0"), `= "web"`, `= "renamed"`, 1) + pool(""))
	w.fail("plan", "-refresh=false").says("Replacing EC2NodeClass web replaces 1 node")
	w.write(installation("") + strings.Replace(pool("depends_on = [joiner_controller.this]"), "joiner_node_class.web.name", `"web"`, 1))
	w.fail("plan").says("NodePool web names EC2NodeClass web, which this plan removes")
	w.write(base + strings.Replace(pool(""), "joiner_node_class.web.name", `"wbe"`, 1))
	w.fail("plan").says(`unknown node_class "wbe"`, "The classes are: manual, web.")
	w.write("")
	w.fail("plan").says("NodePool manual runs 1 pod on 1 node", "force_destroy")
	if now := instances(""); len(fleet) != 2 || !slices.Equal(now, fleet) {
		t.Fatalf("the instances were %v and are %v", fleet, now)
	}

	// A pod with nowhere to go holds its pool.
	forced := strings.Replace(installation(""), `drain_timeout = "3s"`, `drain_timeout = "3s"`+"\nforce_destroy = true", 1)
	w.write(forced + nodeClass("local.cluster", "role = joiner_node_role.this.name"))
	w.run("apply").says("Removing NodePool web drains 1 node and 1 pod", "NodePool web is still retiring", "No other pool or node can take default/on-web-")
	env.object(t, deploymentResource, "default", "on-web").delete()
	env.object(t, poolResource, "", "web").awaitGone()

	// The controller may not delete the class's instance profile, so the provider does.
	check(t, sandbox.AWS.Inject(awssim.Fault{Action: "iam:DeleteInstanceProfile", Principal: "*" + infra.ControllerRoleName(env.Cluster) + "*", Kind: awssim.Deny}))
	w.write(forced)
	w.run("apply").says("could not clean up", "iam:DeleteInstanceProfile").lacks("Terminated nodes")
	if len(instances("web")) != 0 || len(instances("manual")) != 1 {
		t.Fatalf("left are %v of pool web and %v of pool manual", instances("web"), instances("manual"))
	}

	// All at once: an unsupported cluster, a dead controller, a pool that Terraform never knew, and a pod that cannot move.
	moveCluster(t, env, "1.29")
	w.run("plan").says("does not support Kubernetes 1.29")
	sandbox.Controllers.HoldDown(true)
	defer sandbox.Controllers.HoldDown(false)
	w.destroy().says("cannot bring back: NodePool manual, EC2NodeClass manual", "Terminated nodes that still ran 1 pod", "default/on-manual-")
	env.checkUninstalled(t)
}
