package takeover_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

var everyCase = flag.Bool("every-case", false, "take over each release both in one run and with an interruption after each write")

func TestTakeoverKeepsEveryNodeAndPod(t *testing.T) {
	t.Parallel()
	for _, r := range []release{release037, release10, release11, release114} {
		for _, interrupted := range []bool{false, true} {
			if !*everyCase && interrupted != (r == release10) {
				continue
			}
			t.Run(fmt.Sprintf("%s,interrupted=%t", r.version, interrupted), func(t *testing.T) {
				t.Parallel()
				c := runningCluster(t, r)
				if c.write(true); r == release11 {
					c.writeExample()
				}
				c.terraform("init")
				if r == release114 && !interrupted {
					c.failToTakeOver()
				}
				stopWatching := c.watchControllers(!interrupted)
				if r == release037 && !interrupted {
					c.reviewPlans()
				}
				if interrupted {
					if count := c.runInterrupted(c.checkUndisturbed); count < 10 {
						t.Errorf("only %d interruptions", count)
					}
					c.terraform("apply", "-auto-approve")
				} else {
					out := c.terraform("apply", "-auto-approve")
					c.says(out, "Took over Karpenter", "helm uninstall karpenter --namespace "+r.namespace)
					// The attempts that failed have emptied that release.
					if r != release114 {
						c.says(out, "helm uninstall karpenter-crd")
					}
				}
				c.checkTakenOver()
				if stopWatching(); r == release11 && !interrupted {
					c.revive()
				}
				if r == release037 && !interrupted {
					c.importEverything()
				}
				if r == release114 && !interrupted {
					c.keepInheritance()
				}
				if r == release114 && !interrupted || *everyCase {
					c.goBack()
				}
			})
		}
	}
}

// running is a sandbox in which a release of Karpenter has a busy node in each of the pools web and batch.
type running struct {
	*world
	box      *sandboxtest.Sandbox
	release  release
	dir      string
	machines []machine
	// kept has the UID of each object that must never be deleted.
	kept map[*install.Object]types.UID
}

func runningCluster(t *testing.T, r release) *running {
	box := sandboxtest.Start(t, sandbox.Options{BootTime: time.Second})
	c := &running{world: newWorld(t, box.ControlPlane, box.AWS, box.AWSConfig()), box: box, release: r, dir: t.TempDir(), kept: map[*install.Object]types.UID{}}
	if r.leftovers() {
		// It came from 0.37, so its stored versions still list v1beta1.
		c.installUpgraded(r)
		c.upgradeCRDs(r)
		sandboxtest.Eventually(t, patience, "v1 to be stored", c.storesV1)
	} else {
		c.install(r)
	}
	c.class(r, "default")
	defaults := `{consolidateAfter: 0s}`
	if r.api == "v1beta1" {
		defaults = `{}`
	}
	for _, pool := range []*install.Object{c.pool(r, "web", `{consolidateAfter: Never}`, ""), c.pool(r, "batch", defaults, `{"maxPods":15}`)} {
		c.machines = append(c.machines, c.machine(r, pool, pool.GetName()+"-abcde"))
		c.runPod(pool.GetName(), "old")
	}
	for _, o := range slices.Concat(c.list(crdKind, ""), c.list(podKind, "pool"), c.list(nodeKind, "karpenter.sh/nodepool")) {
		c.kept[&o] = o.GetUID()
	}
	return c
}

// storesV1 probes whether the API server has caught up with CRDs whose webhook it cannot reach.
func (w *world) storesV1() error {
	_, err := w.client(install.NodeClass, "").Create(w.t.Context(), parse(`{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: probe},
		spec: {role: a, amiSelectorTerms: [{id: ami-1}], amiFamily: Custom, subnetSelectorTerms: [{id: subnet-1}], securityGroupSelectorTerms: [{id: sg-1}]}}`),
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	for _, kind := range []schema.GroupVersionKind{install.NodePool, install.NodeClaim} {
		if stored := field(w.get(crdKind, "", install.CRDName(kind)), "status storedVersions"); stored != "[v1beta1 v1]" {
			return errors.New(stored)
		}
	}
	return err
}

// runPod returns the node of a pod that takes most of one.
func (c *running) runPod(pool, name string) (node string) {
	c.t.Helper()
	pod := parse(`{apiVersion: v1, kind: Pod, metadata: {name: %s-%s, namespace: default, labels: {pool: %[1]s}},
		spec: {nodeSelector: {karpenter.sh/nodepool: %[1]s}, containers: [{name: app, image: app, resources: {requests: {cpu: 1200m}}}]}}`, pool, name)
	sandboxtest.Eventually(c.t, patience, install.Title(pod)+" to run", func() error {
		live, err := c.client(podKind, "default").Get(c.t.Context(), pod.GetName(), metav1.GetOptions{})
		// Kubernetes may delete a pod on a new node, for a taint that it has not yet seen lifted.
		if apierrors.IsNotFound(err) {
			live = c.createObject(pod.DeepCopy())
		} else if err != nil {
			return err
		}
		if node = field(live, "spec nodeName"); field(live, "status phase") != "Running" {
			return errors.New(field(live, "status conditions"))
		}
		return nil
	})
	return node
}

// watchControllers fails the test if an active pod of Joiner ever exists beside one of Karpenter and, with
// observerFirst, if Karpenter is stopped before an observer has been ready.
func (c *running) watchControllers(observerFirst bool) (stop func()) {
	selector := metav1.ListOptions{LabelSelector: "app.kubernetes.io/name in (karpenter,joiner)"}
	var pods *corev1.PodList
	sandboxtest.Eventually(c.t, patience, "Karpenter's pods", func() error {
		if pods = must(c.plane.Client.CoreV1().Pods("").List(c.t.Context(), selector)); len(pods.Items) != 2 {
			return fmt.Errorf("%d pods", len(pods.Items))
		}
		return nil
	})
	theirs := map[string]bool{pods.Items[0].Name: true, pods.Items[1].Name: true}
	// A busy API server ends watches.
	events := must(watchtools.NewRetryWatcherWithContext(c.t.Context(), pods.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector.LabelSelector
			return c.plane.Client.CoreV1().Pods("").Watch(ctx, options)
		},
	}))
	done := make(chan bool)
	go func() {
		var sawOurs, observerWorked bool
		for event := range events.ResultChan() {
			switch pod, ok := event.Object.(*corev1.Pod); {
			case !ok:
			case slices.Contains(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: "MODE", Value: "observe"}):
				observerWorked = observerWorked || slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return status.Ready })
			case pod.Labels["app.kubernetes.io/name"] == "joiner":
				if sawOurs = true; len(theirs) > 0 {
					c.t.Errorf("%s exists beside %v", pod.Name, theirs)
				}
			case event.Type == watch.Deleted:
				delete(theirs, pod.Name)
				if observerFirst && !observerWorked {
					c.t.Errorf("%s was stopped before an observer was ready", pod.Name)
				}
			default:
				theirs[pod.Name] = true
			}
		}
		done <- sawOurs
	}()
	stop = sync.OnceFunc(func() {
		if events.Stop(); !<-done && !c.t.Failed() {
			c.t.Error("the watch saw no pod of Joiner")
		}
	})
	c.t.Cleanup(stop)
	return stop
}

const providerBlock = `terraform {
  required_providers {
    joiner = { source = "terraform.local/joiner/joiner" }
  }
}
`

// write configures the module. In kube-system it gets Karpenter's own lease and service account.
func (c *running) write(takeover bool) { c.writeWith(takeover, "") }

func (c *running) writeWith(takeover bool, controller string) {
	c.writeFile(c.dir, providerBlock+fmt.Sprintf(`
module "karpenter" {
  source           = %q
  cluster_name     = "sandbox"
  image_repository = "registry.example.com/joiner"
  takeover         = %t
  node_role        = { existing_role_arn = "arn:aws:iam::%s:role/%s", create_instance_profile = false }
  controller       = { replicas = 1, %s }
  node_classes     = {}
  node_pools       = {}
}
`, filepath.Join(sandboxtest.Root(c.t), "modules", "karpenter"), takeover, c.sim.Account(), nodeRole, controller))
}

func (c *running) writeExample() {
	root := sandboxtest.Root(c.t)
	c.writeFile(c.dir, strings.Replace(string(must(os.ReadFile(filepath.Join(root, "examples", "takeover", "main.tf")))), "../..", root, 1))
	c.check(os.WriteFile(filepath.Join(c.dir, "terraform.tfvars"), fmt.Appendf(nil, `
cluster_name     = "sandbox"
image_repository = "registry.example.com/joiner"
node_role_arn    = "arn:aws:iam::%s:role/%s"
`, c.sim.Account(), nodeRole), 0o600))
}

// revive does what a forgotten pipeline would.
func (c *running) revive() {
	deployment := c.patch(install.Named(deploymentKind, c.release.namespace, "karpenter"), `{spec: {replicas: 1}}`)
	c.says(c.terraform("apply", "-auto-approve"), "is not stopped", "Took over Karpenter")
	c.has(c.get(deploymentKind, deployment.GetNamespace(), "karpenter"), map[string]string{"spec replicas": "0"})
	c.has(c.get(leaseKind, deployment.GetNamespace(), "karpenter-leader-election"), map[string]string{"spec holderIdentity": "joiner-takeover"})
	c.checkUndisturbed()
}

func (c *running) writeFile(dir, text string) {
	c.check(os.WriteFile(filepath.Join(dir, "main.tf"), []byte(text), 0o600))
}

func (c *running) terraform(verb string, args ...string) string {
	c.t.Helper()
	return c.box.Run(c.t, c.dir, "terraform", append([]string{verb, "-no-color", "-input=false"}, args...)...)
}

func (c *running) reviewPlans() {
	c.write(false)
	out, err := c.box.Command(c.t, c.dir, "terraform", "plan", "-no-color").CombinedOutput()
	if err == nil {
		c.t.Error("the plan went through without the setting")
	}
	c.says(string(out), "Karpenter is already installed", "Deployment karpenter/karpenter", "controller:0.37.7", "set takeover = true")

	c.write(true)
	plan := c.terraform("plan")
	c.t.Log(plan[max(0, strings.Index(plan, "Plan: ")):])
	c.says(plan, "This plan takes over Karpenter", "Instances get the tag eks:eks-cluster-name: 2 of 2", "is scaled to zero",
		"The Helm release karpenter/karpenter-crd gives up any CRD", "Pools (2), classes (1) and claims (2) are stored again as v1",
		"EC2NodeClass default-batch is made from default", "Its conversion webhook is removed", "The default metadata hop limit falls from 2 to 1",
		"The controller inherits Karpenter's settings", "reserved_enis is 1", "NodeRepair is false")
	for _, unwanted := range []string{"drift replaces", "batch_max_duration"} {
		if strings.Contains(plan, unwanted) {
			c.t.Errorf("the plan mentions %q", unwanted)
		}
	}
	c.has(c.get(deploymentKind, "karpenter", "karpenter"), map[string]string{"metadata generation": "1"})
}

func (c *running) checkUndisturbed() {
	c.t.Helper()
	for o, uid := range c.kept {
		c.has(c.get(o.GroupVersionKind(), o.GetNamespace(), o.GetName()), map[string]string{"metadata uid": string(uid), "metadata deletionTimestamp": absent})
	}
	for _, m := range c.machines {
		if instance, _ := c.sim.Instance(m.instance.ID); instance.State != "running" {
			c.t.Errorf("instance %s is %s", instance.ID, instance.State)
		}
	}
}

func (c *running) checkTakenOver() {
	r := c.release
	for _, pool := range []string{"web", "batch"} {
		node := c.get(nodeKind, "", c.runPod(pool, "new"))
		if _, old := named(slices.Collect(maps.Keys(c.kept)), install.Title(node)).Object["metadata"]; old {
			c.t.Errorf("the new pod is on the old node %s", node.GetName())
		}
		// With the interface that Karpenter reserved, m5.large has room for 20 pods unless the kubelet is told otherwise.
		pods := "20"
		if pool == "batch" && (r.api == "v1beta1" || r.leftovers()) {
			pods = "15"
		}
		c.has(node, map[string]string{"status capacity pods": pods})
	}
	for _, m := range c.machines {
		var claim *install.Object
		sandboxtest.Eventually(c.t, patience, "the claim to be adopted", func() error {
			claim = c.get(install.NodeClaim, "", m.claim.GetName())
			if version := claim.GetAnnotations()["karpenter.k8s.aws/ec2nodeclass-hash-version"]; version != drift.HashVersion {
				return errors.New(version)
			}
			return nil
		})
		c.has(claim, map[string]string{"metadata uid": string(m.claim.GetUID()), "metadata deletionTimestamp": absent})
		for _, owner := range slices.Concat(claim.GetOwnerReferences(), c.get(nodeKind, "", m.node.GetName()).GetOwnerReferences()) {
			if owner.APIVersion != "karpenter.sh/v1" {
				c.t.Errorf("%s is referred to at %s", owner.Name, owner.APIVersion)
			}
		}
		instance, _ := c.sim.Instance(m.instance.ID)
		if instance.Tags["eks:eks-cluster-name"] != clusterName || instance.Tags["karpenter.k8s.aws/ec2nodeclass"] != field(claim, "spec nodeClassRef name") {
			c.t.Errorf("the instance of %s has the tags %v", claim.GetName(), instance.Tags)
		}
	}
	c.checkCRDs()
	c.has(c.get(install.NodePool, "", "web"), map[string]string{"spec disruption consolidateAfter": "Never"})
	if r.api == "v1beta1" {
		c.has(c.get(install.NodeClass, "", "default-batch"), map[string]string{"spec metadataOptions httpPutResponseHopLimit": "2"})
	}
	c.has(c.get(deploymentKind, r.namespace, "karpenter"), map[string]string{"spec replicas": "0"})
	if holder := field(c.get(leaseKind, r.namespace, "karpenter-leader-election"), "spec holderIdentity"); (holder == "joiner-takeover") == (r.namespace == "kube-system") {
		c.t.Errorf("Karpenter's lease is held by %s", holder)
	}
	want := []string{"ServiceAccount", "Deployment"}
	if r.namespace == "kube-system" {
		want = want[1:] // The account is Joiner's now.
	}
	if got := slices.Concat(c.helmWouldDelete("karpenter-crd", r.namespace), c.helmWouldDelete("karpenter", r.namespace)); !slices.Equal(got, want) {
		c.t.Errorf("helm uninstall would delete %v, want %v", got, want)
	}
	c.has(named(c.saved("objects"), "NodePool batch"), map[string]string{"apiVersion": "karpenter.sh/" + r.api, "spec template spec nodeClassRef name": "default"})
	c.has(named(c.saved("installation"), "Deployment "+r.namespace+"/karpenter"), map[string]string{"spec replicas": "2"})

	c.says(c.box.Run(c.t, "", "sh", "-c", `kubectl get secrets -n kube-system -l joiner.dev/takeover,joiner.dev/saved=objects -o jsonpath='{.items[*].data.part}' | tr -d ' ' | base64 -d | gunzip`), "kind: NodeClaim")

	c.says(c.terraform("plan", "-detailed-exitcode"), "No changes")
	for _, claim := range c.list(install.NodeClaim, "") {
		if conditions := field(&claim, "status conditions"); strings.Contains(conditions, "Drifted") {
			c.t.Errorf("%s has drifted: %s", claim.GetName(), conditions)
		}
	}
	if instances := c.sim.Instances(); len(instances) != 4 {
		c.t.Errorf("%d instances were launched, want 4", len(instances))
	}
	c.checkUndisturbed()
}

// checkCRDs looks for anything left of v1beta1 and of Helm.
func (w *world) checkCRDs() {
	w.t.Helper()
	for _, kind := range []schema.GroupVersionKind{install.NodeClass, install.NodePool, install.NodeClaim} {
		w.has(w.get(crdKind, "", install.CRDName(kind)), map[string]string{
			"status storedVersions": "[v1]", "spec conversion": "map[strategy:None]", "metadata annotations joiner.dev/takeover": absent,
			"metadata annotations meta.helm.sh/release-name": absent, "metadata labels app.kubernetes.io/managed-by": install.FieldManager,
		})
		// An object that is still stored as v1beta1 fails the list, and a manager at that version fails the apply.
		for _, o := range w.list(kind, "") {
			if text := fmt.Sprint(o.Object); strings.Contains(text, "v1beta1") || strings.Contains(text, "takeover-") {
				w.t.Errorf("%s keeps something of the old version: %s", install.Title(&o), text)
			}
			labelled := install.Named(kind, "", o.GetName())
			labelled.SetLabels(map[string]string{"team": "a"})
			sandboxtest.Eventually(w.t, patience, "a server-side apply", func() error {
				_, err := w.client(kind, "").Apply(w.t.Context(), o.GetName(), labelled, metav1.ApplyOptions{FieldManager: "gitops", DryRun: []string{metav1.DryRunAll}})
				return err
			})
		}
	}
}

func (c *running) importEverything() {
	other := *c
	other.dir = c.t.TempDir()
	var imports string
	for i, id := range []string{"node_pool web", "node_pool batch", "node_class default", "node_class default-batch", "node_role " + nodeRole} {
		kind, name, _ := strings.Cut(id, " ")
		imports += fmt.Sprintf("import {\n  provider = joiner\n  to = joiner_%s.r%d\n  id = \"sandbox/%s\"\n}\n", kind, i, name)
	}
	c.writeFile(other.dir, providerBlock+imports)
	other.terraform("init")
	c.says(other.terraform("plan", "-generate-config-out=generated.tf"), "5 to import, 0 to add, 0 to change, 0 to destroy")
	c.says(string(must(os.ReadFile(filepath.Join(other.dir, "generated.tf")))), "max_pods = 15", "http_put_response_hop_limit = 2", `consolidate_after = "Never"`)
	c.writeFile(other.dir, providerBlock+strings.ReplaceAll(imports, "provider = joiner", ""))
	other.terraform("apply", "-auto-approve")
	other.terraform("plan", "-detailed-exitcode")
}

func (c *running) applyKarpentersCRDs() {
	for _, crd := range release114.strictestCRDs(c.t) {
		c.box.Kubectl(c.t, string(must(crd.MarshalJSON())), "apply", "--server-side", "--force-conflicts", "-f", "-")
	}
}

// goBack follows the guide to migrating, and checks what Karpenter 1.14 goes by when it meets nodes.
func (c *running) goBack() {
	c.patch(c.machines[0].node, `{spec: {taints: [{key: joiner.dev/retiring, effect: PreferNoSchedule}]}}`)
	c.writeFile(c.dir, string(must(os.ReadFile(filepath.Join(sandboxtest.Root(c.t), "examples", "takeover", "back", "main.tf")))))
	c.terraform("apply", "-auto-approve")
	c.applyKarpentersCRDs()

	if left := slices.Concat(c.list(podKind, "app.kubernetes.io/name=joiner"), c.list(leaseKind, "joiner.dev/fence")); len(left) > 0 {
		c.t.Errorf("%s is left", install.Title(&left[0]))
	}
	for _, node := range c.list(nodeKind, "karpenter.sh/nodepool") {
		c.has(&node, map[string]string{"spec taints": absent, "metadata finalizers": "[karpenter.sh/termination]", "metadata labels karpenter.sh/initialized": "true"})
	}
	theirVersion := regexp.MustCompile(`^v\d+$`)
	for _, kind := range []schema.GroupVersionKind{install.NodeClass, install.NodePool, install.NodeClaim} {
		for _, o := range c.list(kind, "") {
			if finalizers := field(&o, "metadata finalizers"); strings.Contains(finalizers, "joiner.dev") {
				c.t.Errorf("%s has the finalizers %s, which Karpenter would never remove", install.Title(&o), finalizers)
			}
			for key, value := range o.GetAnnotations() {
				if strings.HasSuffix(key, "-hash-version") && theirVersion.MatchString(value) {
					c.t.Errorf("%s has %s=%s, so Karpenter would compare hashes instead of adopting them", install.Title(&o), key, value)
				}
			}
			// A new object is validated in full, and one that exists only where it changes.
			fresh := install.Named(kind, "", o.GetName()+"-copy")
			fresh.Object["spec"] = o.Object["spec"]
			_, err := c.client(kind, "").Create(c.t.Context(), fresh, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: "Strict"})
			c.check(err)
		}
	}
	claims := c.list(install.NodeClaim, "")
	for _, claim := range claims {
		id := field(&claim, "status providerID")
		instance, _ := c.sim.Instance(id[strings.LastIndex(id, "/")+1:])
		c.has(&claim, map[string]string{
			"status imageID": c.image, "metadata labels node.kubernetes.io/instance-type": instance.Type, "metadata labels topology.kubernetes.io/zone": instance.Zone,
			"metadata labels karpenter.sh/capacity-type": instance.CapacityType, "metadata labels karpenter.sh/nodepool": instance.Tags["karpenter.sh/nodepool"],
			"spec nodeClassRef name": instance.Tags["karpenter.k8s.aws/ec2nodeclass"],
		})
		if instance.State != "running" || instance.Tags["eks:eks-cluster-name"] != clusterName || !slices.Equal(instance.SecurityGroupIDs, []string{c.group}) {
			c.t.Errorf("%s: %s, with the tags %v and the groups %v", claim.GetName(), instance.State, instance.Tags, instance.SecurityGroupIDs)
		}
	}
	if len(claims) != 4 {
		c.t.Errorf("%d claims are left, want 4", len(claims))
	}
	c.checkUndisturbed()
}
