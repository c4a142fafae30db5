package provider_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/internal/snapshot/survey"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

// previewedModule has a pool of three nodes, one in each zone, and a pool of one with a class of its own. Their budgets
// keep drifted nodes where they can be counted.
const previewedModule = `
  controller = { replicas = 1, settings = { <settings> } }
  <guards>
  node_classes = {
    default = {
      ami_selector_terms = [{ alias = "al2023@<image>" }]
      kubelet            = { system_reserved = { memory = "<memory>" } }
      <class>
    }
    batch = { <batch class> }
  }
  node_pools = {
    web = {
      disruption = { consolidate_after = "Never", budgets = [{ nodes = "<budget>" }] }
      template   = { requirements = [{ key = "topology.kubernetes.io/zone", operator = "In", values = [<zones>] }, { key = "karpenter.sh/capacity-type", operator = "Exists" }] }
      <pool>
    }
    <batch pool>
  }`

var replacesNodes = regexp.MustCompile(`replaces\s+(\d+)\s+node`)

func TestThePlanCountsTheNodesThatThenDrift(t *testing.T) {
	parallel(t)
	env := cluster(t)
	sim := env.sim(t)
	zone := func(letter string) string { return env.Account.Region + letter }
	base := map[string]string{
		"image": sim.ReleaseImages(), "memory": "1Gi", "zones": fmt.Sprintf("%q, %q, %q", zone("a"), zone("b"), zone("c")),
		"budget":     "0",
		"guards":     "deletion_protection = true",
		"batch pool": `batch = { disruption = { consolidate_after = "Never", budgets = [{ nodes = "0" }] }, template = { node_class = "batch" } }`,
	}
	config := func(edits ...string) string {
		values := maps.Clone(base)
		for pair := range slices.Chunk(edits, 2) {
			values[pair[0]] = pair[1]
		}
		return moduleWith(regexp.MustCompile(`<[a-z ]+>`).ReplaceAllStringFunc(previewedModule, func(slot string) string { return values[strings.Trim(slot, "<>")] }))
	}
	w := env.workspace(t, config())
	t.Cleanup(func() {
		if t.Failed() {
			w.write(config("guards", ""))
			w.run("apply")
		}
	})
	w.run("apply").lacks("Warning")
	for _, letter := range []string{"a", "b", "c"} {
		env.object(t, deploymentResource, "default", "web-"+letter).create(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {zone: %[1]s}},
			template: {metadata: {labels: {zone: %[1]s}}, spec: {nodeSelector: {karpenter.sh/nodepool: web, topology.kubernetes.io/zone: %[1]s}, containers: [{name: c, image: pause}]}}}}`, zone(letter)))
	}
	runOnPool(t, env, "batch")

	reader, err := survey.Connect(env.Kubernetes)
	check(t, err)
	await := func(what string, look func(*survey.Survey) error) {
		t.Helper()
		sandboxtest.Eventually(t, 5*time.Minute, what, func() error {
			s, err := survey.Read(t.Context(), reader)
			if err != nil {
				return err
			}
			return look(s)
		})
	}
	var subnet string
	await("a pod to run on each of four nodes", func(s *survey.Survey) error {
		running := slices.DeleteFunc(s.Pods, func(pod *corev1.Pod) bool {
			return pod.Status.Phase != corev1.PodRunning || pod.Spec.NodeSelector[v1.LabelNodePool] == ""
		})
		ready := slices.DeleteFunc(s.Claims, func(claim *v1.NodeClaim) bool { return !condition.IsTrue(claim, v1.ConditionReady) })
		if len(running) != 4 || len(ready) != 4 {
			return fmt.Errorf("%d run on %d", len(running), len(ready))
		}
		for _, found := range s.Classes[0].Status.Subnets {
			if found.Zone == zone("a") {
				subnet = found.ID
			}
		}
		return nil
	})

	// Each edit also undoes the one before it.
	applies := func(want int, reason string, edits ...string) output {
		t.Helper()
		w.write(config(edits...))
		out, planned := w.run("apply"), 0
		if match := replacesNodes.FindStringSubmatch(out.text); match != nil {
			planned, _ = strconv.Atoi(match[1])
		}
		if planned != want {
			t.Fatalf("the plan replaces %d nodes, want %d:\n%s", planned, want, out.text)
		}
		await(fmt.Sprintf("the plan's %d nodes, and no others, to drift", planned), func(s *survey.Survey) error {
			drifted := slices.DeleteFunc(s.Claims, func(claim *v1.NodeClaim) bool { return !condition.IsTrue(claim, v1.ConditionDrifted) })
			for _, claim := range drifted {
				if marked := condition.Get(claim, v1.ConditionDrifted); marked.Reason != reason || !strings.Contains(out.text, claim.Name) {
					return fmt.Errorf("%s has drifted: %s", claim.Name, marked.Message)
				}
			}
			if len(drifted) != planned {
				return fmt.Errorf("%d have", len(drifted))
			}
			return nil
		})
		return out
	}

	// The harmless edits stay in force, so the counts that follow show that they drifted nothing even later.
	base["memory"], base["class"], base["pool"] = "1024Mi", `tags = { team = "web" }`, `weight = 5`+"\n"+`limits = { cpu = "100" }`
	applies(0, "").says("2 changed").lacks("Warning")

	oneZone := strconv.Quote(zone("a"))
	w.write(config("zones", oneZone, "guards", "max_replaced_nodes = 1"))
	w.fail("plan").says("Error: Changing NodePool web replaces 2 nodes", "more than max_replaced_nodes, which is 1")
	applies(2, drift.ReasonRequirements, "zones", oneZone, "guards", "max_replaced_nodes = 2").
		says("template.requirements (2 nodes)", "Pods to move: 2", "allow no replacement", "2 pods would fit nowhere", "default/web-b-", "Cost: $")
	applies(1, drift.ReasonNodeClass, "batch class", "kubelet = { max_pods = 20 }").says("Changing EC2NodeClass batch replaces 1 node", "kubelet.max_pods (1 node)")
	image := sim.ReleaseImages()
	applies(3, drift.ReasonImage, "image", image).says("ami_selector_terms (3 nodes)", "The budgets of NodePool web set the pace for replacing 3 nodes", "will keep running unchanged")

	// A preview goes by the budgets of its own plan, although the class is planned before its pool.
	w.write(config("image", image, "budget", "1"))
	w.run("plan", "-refresh=false").says("The new budgets of NodePool web let 3 waiting nodes be drained", "Drifted: 3")
	w.write(config("image", image, "budget", "1", "class", "detailed_monitoring = true"))
	w.run("plan", "-refresh=false").says("Changing EC2NodeClass default replaces 3 nodes", "Pool web: 3 waves of up to 1 node").lacks("will keep running unchanged")

	// A value that is not known stops a plan that could exceed its limit.
	unknown := "user_data = timestamp()"
	w.write(config("image", image, "class", unknown, "guards", "max_replaced_nodes = 2"))
	w.fail("plan", "-refresh=false").says("Changing EC2NodeClass default may replace up to 3 nodes", "max_replaced_nodes cannot be checked")
	w.write(config("image", image, "class", unknown, "guards", "max_replaced_nodes = 3"))
	w.run("plan", "-refresh=false").says("may replace up to 3 nodes")

	// Without EC2's word on the instances there is no count, which stops only a guarded plan.
	oneSubnet := fmt.Sprintf("subnet_selector_terms = [{ id = %q }]", subnet)
	check(t, sim.Inject(awssim.Fault{Action: "ec2:DescribeInstances", Kind: awssim.Deny}))
	w.write(config("class", oneSubnet))
	w.run("plan", "-refresh=false").says("Warning: Changing EC2NodeClass default may replace nodes", "ec2:DescribeInstances")
	w.write(config("class", oneSubnet, "guards", "max_replaced_nodes = 9"))
	w.fail("plan", "-refresh=false").says("max_replaced_nodes cannot be checked")
	sim.ClearFaults()

	w.write(config("batch pool", "", "settings", fmt.Sprintf("cluster_ca_bundle = %q", base64.StdEncoding.EncodeToString([]byte("another")))))
	w.fail("plan", "-refresh=false").says("NodePool batch has deletion_protection", "It runs 1 pod on 1 node")

	base["guards"] = ""
	applies(4, drift.ReasonNodeClass, "settings", fmt.Sprintf("cluster_ca_bundle = %q", base64.StdEncoding.EncodeToString([]byte("another")))).
		says("Changing the controller replaces 4 nodes", "settings.cluster_ca_bundle")
	w.destroy()
}

func TestThePlanPointsOutPoolsThatCannotBeMeant(t *testing.T) {
	parallel(t)
	pool := func(name, attributes string) string {
		return fmt.Sprintf("resource \"joiner_node_pool\" %[1]q {\n  cluster_name = \"absent\"\n  name = %[1]q\n  %s\n}\n", name, attributes)
	}
	budget := func(schedule string) string {
		return fmt.Sprintf(`template = { node_class = "default" }
  disruption = { budgets = [{ nodes = "10%%", schedule = %q, duration = "8h" }] }`, schedule)
	}
	family := func(name string) string {
		return fmt.Sprintf(`template = { node_class = "default", requirements = [{ key = "karpenter.k8s.aws/instance-family", operator = "In", values = [%q] },
    { key = "karpenter.sh/capacity-type", operator = "In", values = ["on-demand"] }] }`, name)
	}
	w := awsOnly(t).workspace(t, pool("office", budget("0 9 * * mon-fri"))+pool("typo", family("m55"))+pool("sound", family("m5")))
	w.run("plan").says("The budgets of NodePool office leave hours uncovered", "Drifted: 10 for 40 hours, 100 for 128 hours", "NodePool typo matches no instance type",
		"NodePool office will launch spot instances").lacks("NodePool sound")
	w.write(pool("weekend", budget("0 0 * * sat-sun")))
	w.fail("plan").says("Invalid NodePool", "sat-sun")
}
