package provider_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

// twoPools has a class and two pools that give up one node at a time, to serve the tiers web and jobs.
func twoPools(class, web, jobs, arguments string) string {
	pool := func(name, tier string) string {
		return fmt.Sprintf(`%s = {
      disruption = { consolidate_after = "Never", budgets = [{ nodes = "1" }] }
      template   = { node_class = %q, labels = { tier = %q } }
    }`, name, class, tier)
	}
	return moduleWith(fmt.Sprintf(`controller = { replicas = 1, settings = { rollout_stabilization_window = "1s" } }
  node_classes = { %s = {} }
  node_pools = {
    %s
    %s
  }
  %s`, class, pool(web, "web"), pool(jobs, "jobs"), arguments))
}

const doNotDisrupt = `karpenter.sh/do-not-disrupt: "true"`

func TestRenamesKeepToBudgetsAndProtections(t *testing.T) {
	parallel(t)
	env := cluster(t)
	w := env.workspace(t, twoPools("old", "web", "jobs", "max_replaced_nodes = 2"))
	w.run("apply")
	web, jobs := startService(t, env, "web", 3, ""), startService(t, env, "jobs", 1, doNotDisrupt)
	web.settle()
	jobs.settle()

	// Terraform destroys the old class before it updates the pools.
	w.write(twoPools("new", "web", "jobs", "max_replaced_nodes = 2"))
	w.fail("plan").says("Removing EC2NodeClass old replaces 4 nodes", "more than max_replaced_nodes, which is 2")
	w.write(twoPools("new", "web", "jobs", "max_replaced_nodes = 4"))
	w.run("apply").says("Changing NodePool web replaces 3 nodes", "It is now the class of 2 pools: jobs, web", "EC2NodeClass old stays until nothing uses it")
	env.awaitInstances(t, infra.Scope{NodePool: "web", NodeClass: "old"}, 0)
	web.kept(2, "the rename of the class")
	// A claim outlives its instance by a moment.
	sandboxtest.Eventually(t, time.Minute, "the old claims to go", func() error {
		claims, err := dynamic.NewForConfigOrDie(env.Kubernetes).Resource(v1.GroupVersion.WithResource("nodeclaims")).List(t.Context(), metav1.ListOptions{LabelSelector: v1.LabelNodeClass + "=old"})
		if err == nil && len(claims.Items) > 1 {
			err = fmt.Errorf("%d are left", len(claims.Items))
		}
		return err
	})
	w.run("plan", "-detailed-exitcode").says("EC2NodeClass old is still retiring, with 1 node and 1 pod left", "default/jobs-", "do-not-disrupt")

	w.write(twoPools("new", "web", "jobs", "max_replaced_nodes = 2"))
	w.run("apply")
	w.write(twoPools("new", "web2", "jobs2", "max_replaced_nodes = 2"))
	w.fail("plan").says("Removing NodePool web replaces 3 nodes").lacks("Removing NodePool jobs replaces")
	w.write(twoPools("new", "web2", "jobs2", "max_replaced_nodes = 3"))
	w.run("apply").says("NodePool jobs is still retiring, with 1 node and 1 pod left", "What holds them now", "default/jobs-", "Nothing is forced")
	env.object(t, poolResource, "", "web").awaitGone()
	web.kept(2, "the rename of the pools")

	w.write(strings.Replace(twoPools("bad", "web3", "jobs2", "max_replaced_nodes = 9"), "bad = {", `bad = { subnet_selector_terms = [{ tags = { Name = "typo" } }]`, 1))
	w.fail("plan").says("Removing NodePool web2 could leave its pods with no pool", "EC2NodeClass bad would not be ready")

	// The retirement can be taken back, and only a timeout that the user has set forces one.
	held := env.instances(t, infra.Scope{NodePool: "jobs"})
	w.write(twoPools("new", "web2", "jobs", `drain_timeout = "3s"`))
	w.run("apply")
	w.run("plan", "-detailed-exitcode").lacks("NodePool jobs is still retiring")
	if now := env.instances(t, infra.Scope{NodePool: "jobs"}); len(held) != 1 || !slices.Equal(now, held) {
		t.Errorf("the protected pod's instances were %v and are %v", held, now)
	}
	jobs.kept(1, "both renames")
	w.write(twoPools("new", "web3", "jobs", `drain_timeout = "3s"`+"\nmax_replaced_nodes = 1"))
	w.fail("plan").says("Removing NodePool web2 replaces 3 nodes")
	w.write(twoPools("new", "web2", "jobs3", `drain_timeout = "3s"`+"\nmax_replaced_nodes = 1"))
	w.run("apply").says("are killed, even jobs that do-not-disrupt or a PodDisruptionBudget protects", "first apply drain_timeout = null")
	env.object(t, poolResource, "", "jobs").awaitGone()
	env.object(t, classResource, "", "old").awaitGone()
	if fewest := jobs.settle(); fewest != 0 {
		t.Error("the drain timeout did not end the protected pod")
	}
	web.kept(3, "the forced removal of another pool")

	// Neither the limit nor the protection holds a destroy, whose plan names what it will end.
	w.destroy().says("That kills 1 protected pod", "default/jobs-")
	env.checkUninstalled(t)
}

// onePool is a module with a pool named web, which has further attributes, as has its class.
func onePool(class, pool, arguments string) string {
	return moduleWith(fmt.Sprintf(`controller = { replicas = 1 }
  node_classes = { default = { %s } }
  node_pools = { web = {
    template = { labels = { tier = "web" } }
    %s
  } }
  %s`, class, pool, arguments))
}

func TestOnlyOneStateManagesAnInstallation(t *testing.T) {
	parallel(t)
	env := cluster(t)
	sandbox := env.sandbox(t)
	const protected, limit = "deletion_protection = true", `limits = { cpu = "100" }`
	w := env.workspace(t, onePool("", limit, protected))
	w.run("apply")
	web := startService(t, env, "web", 2, "")
	web.settle()
	fleet, pool := env.instances(t, infra.Scope{}), env.object(t, poolResource, "", "web")

	t.Run("a second state", func(t *testing.T) {
		second := env.workspace(t, onePool("", limit, ""))
		second.fail("apply").says("Joiner is already installed in cluster sandbox, and not by this Terraform state", "set adopt = true").lacks("drains")

		// What it imports, it may still not destroy.
		for _, imported := range []struct{ kind, id, attributes string }{
			{"joiner_crds", "", ""},
			{"joiner_node_pool", "/web", `name = "web"` + "\n" + `template = { node_class = "default" }`},
			{"joiner_node_class", "/default", `name = "default"
  role = "any"
  ami_selector_terms = [{ alias = "al2023@latest" }]
  subnet_selector_terms = [{ id = "subnet-1" }]
  security_group_selector_terms = [{ id = "sg-1" }]`},
		} {
			other := env.workspace(t, fmt.Sprintf("resource %q \"this\" {\n  cluster_name = local.cluster\n  %s\n}\n", imported.kind, imported.attributes))
			other.run("import", imported.kind+".this", env.Cluster+imported.id)
			other.fail("destroy").says("NodePool web has deletion_protection", "It runs 2 pods on 2 nodes")
			check(t, os.Remove(filepath.Join(other.dir, "terraform.tfstate")))
		}
	})

	t.Run("another region", func(t *testing.T) {
		elsewhere := *env
		elsewhere.variables = maps.Clone(env.variables)
		elsewhere.variables["AWS_REGION"] = "us-west-2"
		w := &workspace{t, &elsewhere, w.dir}
		w.fail("plan").says("This state belongs to another AWS account or region", ":cluster/sandbox", "region us-west-2")
		w.fail("destroy", "-refresh=false").says("This state belongs to another AWS account or region")
	})

	former := env.workspace(t, onePool("", limit, ""))
	check(t, os.Rename(filepath.Join(w.dir, "terraform.tfstate"), filepath.Join(former.dir, "terraform.tfstate")))
	w.fail("plan").says("If the state that made it is lost, set adopt = true").lacks("drains")
	w.write(onePool("", limit, protected+"\nadopt = true"))
	w.run("apply").lacks("drains").lacks("replaces")

	// The state that had it can neither change it nor take it back, and its destroy only forgets.
	former.fail("apply").says("is no longer this state's", "Cannot update NodePool web", "has taken it over")

	// The protection holds even while its annotation is missing, and the next apply restores that.
	pool.patch(`metadata: {annotations: {joiner.dev/deletion-protection: null}}`)
	w.fail("destroy").says("NodePool web has deletion_protection")
	w.write(onePool("", limit, protected))
	w.run("apply")
	if pool.get().GetAnnotations()["joiner.dev/deletion-protection"] != "true" {
		t.Error("the apply did not put the protection back on the pool")
	}

	w.write(onePool("hand_over = true", limit+"\nhand_over = true", ""))
	w.run("apply").says("0 destroyed", "NodePool web is handed over, so this change does not reach the cluster")
	sandbox.Kubectl(t, `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: web, annotations: {joiner.dev/deletion-protection: "false"}}, spec: {limits: {cpu: 50},
		template: {spec: {requirements: `+strings.TrimSpace(sandbox.Kubectl(t, "", "get", "nodepool", "web", "-o", "jsonpath={.spec.template.spec.requirements}"))+`,
		nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}}}}}`, "apply", "--server-side", "--field-manager=gitops", "-f", "-")
	w.run("plan", "-detailed-exitcode")
	w.fail("destroy").says("would end workloads of pools that this state does not manage", "NodePool web runs 2 pods on 2 nodes", "force_destroy = true")
	pool.has(map[string]string{"spec.limits.cpu": "50"})

	w.write(onePool("", limit, ""))
	w.run("apply").says("Taking over NodePool web changes it", "limits").lacks("replaces")
	pool.has(map[string]string{"spec.limits.cpu": "100"})
	former.run("destroy").says("was left in place")
	w.run("plan", "-detailed-exitcode")

	web.kept(2, "all of that")
	if now := env.instances(t, infra.Scope{}); !slices.Equal(now, fleet) {
		t.Errorf("the instances were %v and are %v", fleet, now)
	}
	w.destroy()
	env.checkUninstalled(t)
}

func TestAPoolNeedsAClassThatExistsOrIsPlanned(t *testing.T) {
	parallel(t)
	env := cluster(t)
	w := env.workspace(t, moduleWith(`node_pools = { web = { template = { node_class = "standard" } } }`))
	w.fail("plan").says(`NodePool web names the unknown node_class "standard"`, "The classes are: default.")
	// Before the first install, a class that kubectl is to make cannot exist.
	w.write(moduleWith(`node_classes = {}` + "\n" + `node_pools = { web = { template = { node_class = "later" } } }`))
	w.run("plan").lacks("unknown node_class")
}

func TestARenameOrADestroyDoesNotAskForAPool(t *testing.T) {
	parallel(t)
	env := cluster(t)
	config := func(pool string) string {
		return moduleWith(fmt.Sprintf(`controller = { replicas = 1, settings = { rollout_stabilization_window = "1s" } }
  node_pools = { %s = { template = { labels = { tier = "web" } } } }`, pool))
	}
	w := env.workspace(t, config("web"))
	w.run("apply")
	web := startService(t, env, "web", 1, "")
	web.settle()

	w.write(config("web2"))
	w.run("apply").says("Removing NodePool web drains 1 node and 1 pod", "for the 1 new node that their pods need").
		lacks("fit nowhere").lacks("No other pool").lacks("create one")
	env.object(t, poolResource, "", "web").awaitGone()
	web.settle()
	w.destroy().says("Removing NodePool web2 drains 1 node and 1 pod").lacks("still retiring").lacks("create one")
}
