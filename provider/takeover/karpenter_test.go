package takeover_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/sandboxtest"
	"joiner.dev/joiner/test/karpenter"
)

func TestRealKarpenterHandsOverAQuietCluster(t *testing.T) {
	c := underRealKarpenter(t, "web", "batch")
	for _, handOver := range []func(){c.takeOver, c.handBack} {
		c.keep("web", "batch")
		launched := c.launches()
		handOver()
		c.scale("web", c.replicas["web"]+1)
		c.checkUndisturbed()
		c.checkLaunches(launched + 1)

		// It also removes a node that the other controller launched, and leaves it one of its own.
		c.scale("batch", 0)
		c.scale("batch", 1)
	}
}

func TestRealKarpenterHandsOverInMidDrift(t *testing.T) {
	c := underRealKarpenter(t, "draining", "waiting", "untouched")
	c.keep("untouched")
	for round, handOver := range []func(){c.takeOver, c.handBack} {
		launched, revision := c.launches(), strconv.Itoa(round+1)

		// One move has deleted its claim, and waits for a pod that does not stop.
		pod := &c.list(podKind, v1.LabelNodePool+"=draining")[0]
		c.patch(pod, `{metadata: {annotations: {sandbox.joiner.dev/never-terminates: "true"}}}`)
		c.drift("draining", revision)
		c.await("the pod's eviction", func() bool { return c.get(podKind, "default", pod.GetName()).GetDeletionTimestamp() != nil })

		// The other has launched a replacement, which does not join.
		c.box.Nodes.WithholdJoins(true)
		c.drift("waiting", revision)
		c.await("the replacement's launch", func() bool { return c.launches() == launched+2 })

		handOver()
		if claims := c.list(install.NodeClaim, ""); len(claims) != 5 {
			t.Errorf("%d claims at the handover, want three and two replacements", len(claims))
		}
		c.box.Nodes.WithholdJoins(false)
		c.patch(pod, `{metadata: {annotations: {sandbox.joiner.dev/never-terminates: null}}}`)
		c.await("the drifted nodes to go", func() bool { return len(c.list(nodeKind, inPools("draining", "waiting")+",revision!="+revision)) == 0 })
		c.settle()
		c.checkUndisturbed()
		c.checkLaunches(launched + 2)
	}
}

// shared is a sandbox that Karpenter's real controller and Joiner run in turn. Each pool has a Deployment of its name,
// whose pods bear the pool's label and need a node each.
type shared struct {
	*running
	replicas map[string]int
}

func underRealKarpenter(t *testing.T, pools ...string) *shared {
	programs := karpenter.ProgramsForTest(t)
	if programs == nil {
		t.Skipf("set %s to a binary of Karpenter %s to run this test", karpenter.Variable, release114.version)
	}
	t.Parallel()
	box := sandboxtest.Start(t, sandbox.Options{BootTime: time.Second, Programs: programs})
	c := sharing(newWorld(t, box.ControlPlane, box.AWS, box.AWSConfig()), box)
	c.applyKarpentersCRDs()
	c.check(karpenter.Install(t.Context(), box.Sandbox))
	c.createWorkloads(nodeRole, pools...)
	c.settle()
	return c
}

func sharing(w *world, box *sandboxtest.Sandbox) *shared {
	return &shared{&running{world: w, box: box, release: release114, kept: map[*install.Object]types.UID{}}, map[string]int{}}
}

func (c *shared) createWorkloads(role string, pools ...string) {
	c.create(`{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {role: %s, amiSelectorTerms: [{alias: al2023@latest}],
		subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}`, role)
	for _, pool := range pools {
		c.create(`{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: %s}, spec: {disruption: {consolidateAfter: 0s, budgets: [{nodes: "100%%"}]},
			template: {spec: {nodeClassRef: %s, requirements: [
				{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}, {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]}}}}`,
			pool, c.release.classReference())
		c.create(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: default}, spec: {selector: {matchLabels: {karpenter.sh/nodepool: %[1]s}},
			template: {metadata: {labels: {karpenter.sh/nodepool: %[1]s}}, spec: {nodeSelector: {karpenter.sh/nodepool: %[1]s}, terminationGracePeriodSeconds: 3600,
				containers: [{name: app, image: app, resources: {requests: {cpu: 1200m}}}]}}}}`, pool)
		c.replicas[pool] = 1
	}
}

// takeOver and handBack follow the guide to migrating, with its examples.
func (c *shared) takeOver() {
	c.dir = c.t.TempDir()
	c.writeExample()
	c.terraform("init")
	c.says(c.terraform("apply", "-auto-approve"), "Took over Karpenter")
	c.checkOnlyController("joiner")
}

func (c *shared) handBack() {
	c.writeFile(c.dir, string(must(os.ReadFile(filepath.Join(sandboxtest.Root(c.t), "examples", "takeover", "back", "main.tf")))))
	c.terraform("apply", "-auto-approve")
	c.applyKarpentersCRDs()
	c.check(karpenter.Deploy(c.t.Context(), c.box.Sandbox))
	c.checkOnlyController("karpenter")
}

func (c *shared) checkOnlyController(name string) {
	c.t.Helper()
	for _, process := range c.box.Controllers.Processes() {
		if !strings.HasPrefix(process.Pod, name+"-") {
			c.t.Fatalf("%s runs beside %s", process.Pod, name)
		}
	}
}

func (c *shared) await(what string, done func() bool) {
	c.t.Helper()
	sandboxtest.Eventually(c.t, patience, what, func() error {
		if !done() {
			return errors.New(c.describeClaims())
		}
		return nil
	})
}

func (c *shared) describeClaims() (text string) {
	for _, claim := range c.list(install.NodeClaim, "") {
		text += fmt.Sprintf("\n%s, revision %s: %s", claim.GetName(), claim.GetLabels()["revision"], field(&claim, "status conditions"))
	}
	return text
}

func inPools(pools ...string) string {
	return v1.LabelNodePool + " in (" + strings.Join(pools, ",") + ")"
}

// keep has checkUndisturbed watch the claims, nodes and pods that the pools have now.
func (c *shared) keep(pools ...string) {
	selector := inPools(pools...)
	clear(c.kept)
	for _, o := range slices.Concat(c.list(install.NodeClaim, selector), c.list(nodeKind, selector), c.list(podKind, selector)) {
		c.kept[&o] = o.GetUID()
	}
}

func (c *shared) drift(pool, revision string) {
	c.patch(install.Named(install.NodePool, "", pool), fmt.Sprintf(`{spec: {template: {metadata: {labels: {revision: %q}}}}}`, revision))
}

func (c *shared) scale(pool string, replicas int) {
	c.t.Helper()
	c.patch(install.Named(deploymentKind, "default", pool), fmt.Sprintf(`{spec: {replicas: %d}}`, replicas))
	c.replicas[pool] = replicas
	c.settle()
}

// settle waits until every replica is ready, and has exactly one claim, node and instance, none of which is leaving.
func (c *shared) settle() {
	c.t.Helper()
	sandboxtest.Eventually(c.t, patience, "the cluster to settle", func() error {
		counts, want := map[string]int{}, map[string]int{}
		for pool, replicas := range c.replicas {
			for _, kind := range []string{"NodeClaim", "Node", "Pod", "instance"} {
				counts[kind+" of "+pool], want[kind+" of "+pool] = 0, replicas
			}
		}
		for _, o := range slices.Concat(c.list(install.NodeClaim, ""), c.list(nodeKind, v1.LabelNodePool), c.list(podKind, v1.LabelNodePool)) {
			counts[o.GetKind()+" of "+o.GetLabels()[v1.LabelNodePool]]++
			conditions := trueConditions(&o)
			if o.GetDeletionTimestamp() != nil || !conditions["Ready"] || conditions["Drifted"] || strings.Contains(field(&o, "spec taints"), "effect:NoSchedule") {
				return fmt.Errorf("%s has the conditions %v, the taints %s and the deletion time %v", install.Title(&o), conditions, field(&o, "spec taints"), o.GetDeletionTimestamp())
			}
		}
		for _, instance := range c.sim.Instances() {
			counts["instance of "+instance.Tags[v1.LabelNodePool]]++
		}
		if !maps.Equal(counts, want) {
			return fmt.Errorf("got %v, want %v", counts, want)
		}
		return nil
	})
}

func trueConditions(o *install.Object) map[string]bool {
	status, _ := o.Object["status"].(map[string]any)
	conditions, _ := status["conditions"].([]any)
	found := map[string]bool{}
	for _, item := range conditions {
		if condition := item.(map[string]any); condition["status"] == "True" {
			found[condition["type"].(string)] = true
		}
	}
	return found
}

// launches counts instances, those that have been terminated too.
func (c *shared) launches() (count int) {
	for _, reservation := range must(c.aws.EC2.DescribeInstances(c.t.Context(), nil)).Reservations {
		count += len(reservation.Instances)
	}
	return count
}

func (c *shared) checkLaunches(want int) {
	c.t.Helper()
	if got := c.launches(); got != want {
		c.t.Errorf("%d instances have been launched, want %d", got, want)
	}
}
