package provider_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"joiner.dev/joiner/internal/version"
	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

func guardWith(arguments ...string) string {
	return fmt.Sprintf(`
resource "joiner_upgrade_guard" "test" {
  cluster_name = local.cluster
  %s
}`, strings.Join(arguments, "\n"))
}

func TestUpgradeGuard(t *testing.T) {
	env := awsOnly(t)
	const address = "joiner_upgrade_guard.test"
	lifecycle, err := env.AWS.Lifecycle(t.Context(), env.Cluster)
	check(t, err)
	support, pin := lifecycle.Calendar[lifecycle.Version], fmt.Sprintf("kubernetes_version = %q", lifecycle.Version)
	shows := func(policy string, forced time.Time) resource.TestCheckFunc {
		return resource.ComposeAggregateTestCheckFunc(
			resource.TestCheckResourceAttr(address, "upgrade_policy", policy),
			resource.TestCheckResourceAttr(address, "next_forced_upgrade_date", forced.UTC().Format(time.RFC3339)),
			resource.TestCheckResourceAttrSet(address, "next_forced_upgrade_version"),
		)
	}
	env.test(t,
		resource.TestStep{Config: guardWith(pin, "auto_upgrade = true"), Check: shows("STANDARD", support.StandardEnds)},
		resource.TestStep{Config: guardWith(pin, "auto_upgrade = false"), ConfigPlanChecks: updatedInPlace(address), Check: shows("EXTENDED", support.ExtendedEnds)},
		resource.TestStep{
			PreConfig: func() { check(t, env.AWS.SetAutoUpgrade(t.Context(), env.Cluster, true)) },
			Config:    guardWith(pin, "auto_upgrade = false"), ConfigPlanChecks: updatedInPlace(address), Check: shows("EXTENDED", support.ExtendedEnds),
		},
		importedWhole(address),
	)
}

func TestAGuardThatOnlyWarnsNeedsNothingAndWritesNothing(t *testing.T) {
	parallel(t)
	env := awsOnly(t)
	sim := env.sim(t)
	before, err := env.AWS.Lifecycle(t.Context(), env.Cluster)
	check(t, err)
	w := env.workspace(t, guardWith("enforce = false"))
	for _, action := range []string{"eks:DescribeClusterVersions", "eks:DescribeCluster"} {
		check(t, sim.Inject(awssim.Fault{Action: action, Kind: awssim.Deny}))
		w.run("apply").says("Warning", action)
		w.run("plan", "-detailed-exitcode").says(action)
		w.destroy()
		sim.ClearFaults()
	}
	check(t, sim.Inject(awssim.Fault{Action: "eks:UpdateClusterConfig", Kind: awssim.Deny}))
	w.run("apply").lacks("eks:UpdateClusterConfig")
	if after, err := env.AWS.Lifecycle(t.Context(), env.Cluster); err != nil || after.AutoUpgrade != before.AutoUpgrade {
		t.Errorf("the policy changed: %+v, %v", after, err)
	}
}

func TestThePlanShowsTheForcedUpgrade(t *testing.T) {
	parallel(t)
	env := awsOnly(t)
	lifecycle, err := env.AWS.Lifecycle(t.Context(), env.Cluster)
	check(t, err)
	date := func(at time.Time) string { return fmt.Sprintf("%q", at.UTC().Format(time.RFC3339)) }
	w := env.workspace(t, guardWith("auto_upgrade = false"))
	w.run("apply").says("next_forced_upgrade_date = "+date(lifecycle.Calendar["1.34"].ExtendedEnds), `next_forced_upgrade_version = "1.35"`)
	w.write(guardWith("auto_upgrade = true"))
	w.run("plan").says("-> " + date(lifecycle.Calendar["1.34"].StandardEnds))
	w.destroy()

	// The apply that creates the guard upgrades the cluster first, here while a provisioner waits.
	w.write(guardWith("enforce = false", "depends_on = [terraform_data.cluster]") + `
resource "terraform_data" "cluster" {
  provisioner "local-exec" { command = "sleep 3; touch upgrading; until [ -e upgraded ]; do sleep 0.1; done" }
}`)
	apply := w.command("apply")
	var out strings.Builder
	apply.Stdout, apply.Stderr = &out, &out
	check(t, apply.Start())
	sandboxtest.Eventually(t, 5*time.Minute, "the apply to reach the cluster", func() error { return called(os.Stat(filepath.Join(w.dir, "upgrading"))) })
	_, err = env.AWS.EKS.UpdateClusterVersion(t.Context(), &eks.UpdateClusterVersionInput{Name: &env.Cluster, Version: aws.String("1.35")})
	if err := errors.Join(err, os.WriteFile(filepath.Join(w.dir, "upgraded"), nil, 0o600), apply.Wait()); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	w.run("apply", "-refresh-only")
	w.run("show").says(date(lifecycle.Calendar["1.35"].ExtendedEnds))
}

func TestAnUpgradeCountsTheNodesThatItReplaces(t *testing.T) {
	parallel(t)
	env := ownSandbox(t, sandbox.Options{Cluster: awssim.Cluster{Version: "1.36"}})
	sim := env.sim(t)
	const output = `
output "forced" { value = "to ${module.karpenter.next_forced_upgrade.version}" }`
	// The controller would choose an image for the sandbox's API server, which may be on 1.37 already.
	minor := min("1.36", env.sandbox(t).Version[:len("1.36")])
	image, err := env.AWS.SSM.GetParameter(t.Context(), &ssm.GetParameterInput{
		Name: new("/aws/service/eks/optimized-ami/" + minor + "/amazon-linux-2023/x86_64/standard/recommended/image_id"),
	})
	check(t, err)
	pinned := fmt.Sprintf(`node_classes = { default = { ami_family = "AL2023", ami_selector_terms = [{ id = %q }] } }`, *image.Parameter.Value)
	configure := func(arguments ...string) string {
		const frozen = `node_pools = { default = { disruption = { budgets = [{ nodes = "0" }] } } }`
		return moduleWith(strings.Join(append(arguments, frozen), "\n")) + output
	}
	const upgrade = `cluster_config = { version = "1.37" }`
	w := env.workspace(t, configure(pinned))
	w.run("apply").says("joiner_upgrade_guard.this[0] will be created", `+ forced = "to 1.37"`)
	runOnNewNode(t, env, false)

	// A class that keeps its image replaces nothing.
	w.write(configure(upgrade, pinned, "max_replaced_nodes = 0"))
	w.run("plan").says("stays behind Kubernetes 1.37").lacks("to 1.37 replaces")

	w.write(configure())
	w.run("apply")
	w.write(configure(upgrade, "max_replaced_nodes = 0"))
	w.fail("plan").says("from Kubernetes 1.36 to 1.37 replaces 1 node", "more than max_replaced_nodes, which is 0")

	check(t, sim.Inject(awssim.Fault{Action: "ec2:DescribeImages", Kind: awssim.Deny}))
	w.write(configure(`cluster_config = { version = "1.37", allow_findings = ["upgrade-unchecked"] }`, "max_replaced_nodes = 1"))
	w.fail("plan").says("to 1.37 may replace nodes", "max_replaced_nodes cannot be checked")
	sim.ClearFaults()

	w.write(configure(upgrade, "max_replaced_nodes = 1"))
	w.run("apply").says("to 1.37 replaces 1 node")

	// At the end of Joiner's range, a forced upgrade is no news until it is near, and then it only warns.
	check(t, sim.SetClusterVersion(env.Cluster, "1.37"))
	w.write(moduleWith(""))
	w.run("apply").lacks("forced upgrade to")
	check(t, sim.SetCalendar([]awssim.Support{{Version: "1.37", StandardEndsInDays: 10, ExtendedEndsInDays: 10}}))
	w.run("plan", "-detailed-exitcode").says("forced upgrade to Kubernetes 1.38")

	w.write(moduleWith(`cluster_config = { version = "1.38" }`))
	w.fail("plan").says("is not known to run on Kubernetes 1.38")
	w.destroy("-refresh=false")
}

func TestUpgradeGuardFollowsEKSsRules(t *testing.T) {
	parallel(t)
	env := awsOnly(t)
	sim := env.sim(t)
	w := env.workspace(t, guardWith(`kubernetes_version = "1.36"`))
	w.fail("plan").says("skips a minor version", "Set the version to 1.35", "could not all be checked")

	w.write(guardWith(`kubernetes_version = "v1.33.2-eks-b3126f4"`))
	w.fail("plan").says("ahead of its pin at 1.33", "only an upgrade that was made in place", `add "downgrade-refused"`)
	w.write(guardWith(`kubernetes_version = "1.33"`, `allow_findings = ["downgrade-refused"]`))
	w.run("plan").says("This is a warning because allow_findings has")

	check(t, called(env.AWS.EKS.UpdateClusterVersion(t.Context(), &eks.UpdateClusterVersionInput{Name: &env.Cluster, Version: aws.String("1.35")})))
	w.write(guardWith(`kubernetes_version = "1.34"`, `allow_findings = ["upgrade-unchecked"]`))
	w.run("apply").says("A rollback is still open until")

	check(t, sim.SetCalendar([]awssim.Support{{Version: "1.35", StandardEndsInDays: -10, ExtendedEndsInDays: 355}}))
	w.write(guardWith("auto_upgrade = true"))
	w.fail("plan").says("EKS does not let a cluster leave extended support")

	// With the pin raised too, the policy has to wait for the upgrade, which may depend on the guard.
	w.write(guardWith("auto_upgrade = true", `kubernetes_version = "1.36"`, `allow_findings = ["upgrade-unchecked"]`))
	w.run("apply").says("Auto-upgrade stays off until the cluster has been upgraded")
	w.destroy()
}

func TestUpgradeGuardChecksPinnedImages(t *testing.T) {
	parallel(t)
	env := cluster(t)
	moveCluster(t, env, "1.34") // The first image ends there.
	classes := func(terms string) string { return `node_classes = { web = { ami_selector_terms = [` + terms + `] } }` }
	w := env.workspace(t, guardWith(`kubernetes_version = "1.35"`, classes(`{ alias = "al2023@v20251103" }`)))
	w.fail("plan").says("The node class web has no usable image for Kubernetes 1.35", "al2023@v20251103")
	w.write(guardWith(`kubernetes_version = "1.35"`, classes(`{ alias = "al2023@v20260520" }`)))
	w.run("plan").says("The cluster may move from Kubernetes 1.34 to 1.35")
	w.write(guardWith(classes(`{ name = "amazon-eks-node-al2023-x86_64-standard-1.35-*" }`)))
	w.fail("plan").says("whose kubelet is newer than a 1.34 API server")
}

func TestUpgradeGuardJudgesWhatRunsAndWhatIsPlanned(t *testing.T) {
	parallel(t)
	env := cluster(t)
	moveCluster(t, env, "1.33")
	// No pod is ever scheduled, so the rollout keeps one of the first release.
	deployment := env.object(t, deploymentResource, "default", "karpenter")
	deployment.create(`{apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
		spec: {schedulingGates: [{name: example.com/never}], containers: [{name: controller, image: "registry.example.com/karpenter/controller:1.5.6"}]}}}}`)
	awaitPods := func(want int64) {
		sandboxtest.Eventually(t, 5*time.Minute, "the Deployment's pods", func() error {
			if got, _, _ := unstructured.NestedInt64(deployment.get().Object, "status", "replicas"); got != want {
				return fmt.Errorf("it has %d", got)
			}
			return nil
		})
	}
	awaitPods(1)
	deployment.patch(`spec: {template: {spec: {containers: [{name: controller, image: "registry.example.com/karpenter/controller:1.6.5"}]}}}`)
	awaitPods(2)

	w := env.workspace(t, guardWith(`kubernetes_version = "1.34"`, `karpenter_version = "1.8.4"`)+`
module "new" {
  source           = "MODULE"
  cluster_name     = "not-made-yet"
  image_repository = local.image_repository
  cluster_config   = { version = "1.38" }
}`)
	w.fail("plan").says("Karpenter 1.5.6 is not known to run on Kubernetes 1.34", "unfinished rollout of Deployment default/karpenter",
		"Installing Karpenter 1.8.4 is known to go wrong", "Use 1.8.5 or later",
		"Joiner "+version.Release+" is not known to run on Kubernetes 1.38")

	// The way out of an unsupported pair needs no history.
	moveCluster(t, env, "1.35")
	check(t, env.sim(t).Inject(awssim.Fault{Action: "eks:ListUpdates", Kind: awssim.Deny}))
	w.write(guardWith(`karpenter_version = "1.13"`))
	w.run("plan").lacks("Warning")
}

// TestTheAutoUpgradeIncident follows examples/incident/README.md.
func TestTheAutoUpgradeIncident(t *testing.T) {
	parallel(t)
	env := ownSandbox(t, sandbox.Options{})
	sim, example := env.sim(t), filepath.Join(sandboxtest.Root(t), "examples", "incident")
	check(t, sim.SetClusterVersion(env.Cluster, "1.33"))
	check(t, sim.SetCalendar([]awssim.Support{{Version: "1.33", StandardEndsInDays: 14, ExtendedEndsInDays: 379}}))
	env.sandbox(t).Kubectl(t, "", "apply", "-f", filepath.Join(example, "karpenter.yaml"))
	text, err := os.ReadFile(filepath.Join(example, "main.tf"))
	check(t, err)
	w := env.workspace(t, strings.Replace(string(text), "../../modules/karpenter", "MODULE", 1))
	settings := func(version string, autoUpgrade, enabled, joiner bool) {
		check(t, os.WriteFile(filepath.Join(w.dir, "terraform.tfvars"), fmt.Appendf(nil,
			"cluster_config = { version = %q, auto_upgrade = %t }\nenable_karpenter = %t\nuse_joiner = %t\n", version, autoUpgrade, enabled, joiner), 0o600))
	}

	const lowest = "The lowest release that runs on 1.34 is Karpenter 1.6.0"
	w.fail("plan").says("EKS's forced upgrade to Kubernetes 1.34 would break autoscaling", "Karpenter 1.1.1", lowest)
	settings("1.34", true, true, false)
	w.fail("plan").says("Karpenter 1.1.1 is not known to run on Kubernetes 1.34", lowest, "In this order")
	settings("1.33", false, true, false)
	w.run("apply").says("postpones the forced upgrade", "$0.60 an hour")

	// With the guard unenforced, auto-upgrade goes back on. Then standard support ends.
	settings("1.33", true, false, false)
	w.run("apply").says("would break autoscaling")
	check(t, sim.SetCalendar([]awssim.Support{{Version: "1.33", StandardEndsInDays: -1, ExtendedEndsInDays: 364}}))
	check(t, sim.ForceUpgrade(env.Cluster))
	settings("1.33", true, true, false)
	w.fail("plan").says("The cluster runs Kubernetes 1.34, ahead of its pin at 1.33", "after standard support for 1.33 ended", "the rollback is still open until", lowest)
	settings("1.33", true, false, false)
	w.run("apply").says("ahead of its pin")

	env.sandbox(t).Kubectl(t, "", "delete", "-f", filepath.Join(example, "karpenter.yaml"))
	settings("1.34", true, true, true)
	w.run("apply").lacks("ahead of its pin")
	runOnNewNode(t, env, false)

	// The same again, past the end of Joiner's own range.
	check(t, sim.SetClusterVersion(env.Cluster, "1.38"))
	w.run("plan", "-detailed-exitcode").says("ahead of its pin at 1.34", "does not support Kubernetes 1.38")
	settings("1.34", true, false, true)
	w.run("apply").says("1 node", "1 pod")
	check(t, env.checkClean(nil))

	check(t, sim.SetClusterVersion(env.Cluster, "1.34"))
	sim.Advance(time.Minute) // SQS holds a deleted queue's name for that long.
	settings("1.34", true, true, true)
	w.run("apply")
	awaitWorkload(t, env)
	check(t, sim.SetClusterVersion(env.Cluster, "1.38"))
	w.destroy()
}
