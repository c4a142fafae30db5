package provider_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

// karpenterAtWork stands in for an installation that serves only the three main kinds and dates no condition.
const karpenterAtWork = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: karpenter, namespace: kube-system}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: karpenter-leader-election, namespace: kube-system}, spec: {holderIdentity: karpenter-0}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: karpenter, namespace: kube-system, labels: {app.kubernetes.io/name: karpenter}}
spec:
  selector: {matchLabels: {app: karpenter}}
  template:
    metadata: {labels: {app: karpenter}}
    spec:
      serviceAccountName: karpenter
      tolerations: [{operator: Exists}]
      containers: [{name: controller, image: "registry.example.com/karpenter/controller:1.1.1", env: [{name: KARPENTER_SERVICE, value: karpenter}]}]
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec: {role: nodes, amiSelectorTerms: [{alias: al2023@latest}], subnetSelectorTerms: [{id: subnet-1}], securityGroupSelectorTerms: [{id: sg-1}]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}]
---
{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: web, image: web}]}}
`

const resolvedByKarpenter = `{"status": {
  "subnets": [{"id": "subnet-1", "zone": "us-east-1a"}],
  "amis": [{"id": "ami-1", "requirements": [{"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]}]}],
  "conditions": [{"type": "Ready", "status": "True", "reason": "Ready", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}`

const monitorCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: servicemonitors.monitoring.coreos.com},
  spec: {group: monitoring.coreos.com, scope: Namespaced, names: {kind: ServiceMonitor, plural: servicemonitors},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

func TestAnObserverRunsBesideKarpenter(t *testing.T) {
	parallel(t)
	env := ownSandbox(t, sandbox.Options{Audit: true})
	box, root := env.sandbox(t), sandboxtest.Root(t)
	awaitCRDs := func() {
		// kubectl gives up at once on a CRD that has no conditions yet.
		sandboxtest.Eventually(t, 5*time.Minute, "the CRDs to be established", func() error {
			return box.Command(t, "", "kubectl", "wait", "--for=condition=Established", "crd", "--all").Run()
		})
	}
	for _, file := range []string{"karpenter.sh_nodepools.yaml", "karpenter.sh_nodeclaims.yaml", "karpenter.k8s.aws_ec2nodeclasses.yaml"} {
		box.Kubectl(t, "", "create", "-f", filepath.Join(root, "internal", "api", "crds", file))
	}
	awaitCRDs()
	box.Kubectl(t, karpenterAtWork, "create", "-f", "-")
	box.Kubectl(t, "", "patch", "ec2nodeclass", "default", "--subresource=status", "--type=merge", "-p", resolvedByKarpenter)
	theirs := func() string {
		return box.Kubectl(t, "", "get", "-n", "kube-system", "-o", "yaml", "sa/karpenter", "lease/karpenter-leader-election", "ec2nodeclass/default", "nodepool/default")
	}
	before := theirs()

	sandboxtest.Eventually(t, 5*time.Minute, "an explanation before anything is installed", func() error {
		if out := box.Run(t, "", "joiner", "explain", "pod", "web"); !strings.Contains(out, "m5.large in us-east-1a") || !strings.Contains(out, "Karpenter runs this cluster") {
			return errors.New(out)
		}
		return nil
	})

	example, err := os.ReadFile(filepath.Join(root, "examples", "observe", "main.tf"))
	check(t, err)
	env.variables["TF_VAR_cluster_name"] = env.Cluster
	env.variables["TF_VAR_image_repository"] = env.ImageRepository
	env.variables["TF_VAR_node_role_arn"] = fmt.Sprintf("arn:aws:iam::%s:role/nodes", env.Account.ID)
	w := env.workspace(t, strings.Replace(string(example), `service_account = "joiner"`, `service_account = "karpenter"`, 1))
	w.fail("plan").says("runs as the service account kube-system/karpenter")
	monitored := strings.Replace(string(example), `# service_monitor`, `service_monitor`, 1)
	w.write(monitored)
	w.fail("apply").says("install the Prometheus Operator first")
	box.Kubectl(t, monitorCRD, "create", "-f", "-")
	awaitCRDs()
	w.run("apply")
	monitor := env.object(t, "servicemonitors.v1.monitoring.coreos.com", "kube-system", "joiner")
	monitor.has(map[string]string{
		"metadata.labels.release":   "kube-prometheus-stack",
		"spec.endpoints":            "[map[path:/metrics port:http-metrics]]",
		"spec.selector.matchLabels": "map[app.kubernetes.io/instance:joiner app.kubernetes.io/name:joiner]",
	})
	sandboxtest.Eventually(t, 5*time.Minute, "the observer to plan a node", func() error {
		if logs := box.Controllers.Logs(); !strings.Contains(logs, "would create nodeclaim") {
			return errors.New(logs)
		}
		return nil
	})
	w.run("plan", "-detailed-exitcode")
	active := strings.ReplaceAll(monitored, `"observe"`, `"active"`)
	w.write(active)
	w.fail("plan").says("Karpenter is already installed")
	w.write(monitored)
	w.destroy()

	if left := box.Kubectl(t, "", "get", "servicemonitors,deployments", "-A", "-l", "app.kubernetes.io/name=joiner", "-o", "name"); left != "" {
		t.Errorf("the destroy left %s", left)
	}
	if after := theirs(); after != before {
		t.Errorf("Karpenter's objects were\n%s\nand are now\n%s", before, after)
	}
	requireOnlyReads(t, box, "system:serviceaccount:kube-system:joiner", "assumed-role/JoinerObserver")

	// A trial goes on to a takeover in the same state.
	w.run("apply")
	box.Kubectl(t, "", "set", "env", "deployment/karpenter", "-n", "kube-system", "RESERVED_ENIS=1", "NO_PROXY=internal.example.com")
	w.write(strings.Replace(active, "service_monitor", "takeover = true\ncrds_version = joiner_crds.this.version\nservice_monitor", 1) + `
resource "joiner_crds" "this" {
  cluster_name = var.cluster_name
  takeover     = true
}`)
	w.run("apply").says("reserved_enis is 1", "NO_PROXY has Karpenter's value", "Took over Karpenter").lacks("internal.example.com")
	w.run("plan", "-detailed-exitcode")
	env.object(t, deploymentResource, "kube-system", "karpenter").has(map[string]string{"spec.replicas": "0"})
	variables := box.Kubectl(t, "", "set", "env", "deployment/joiner", "-n", "kube-system", "--list")
	if !strings.Contains(variables, "RESERVED_ENIS=1") || !strings.Contains(variables, "NO_PROXY=internal.example.com") || strings.Contains(variables, "MODE=") {
		t.Errorf("the controller's variables are:\n%s", variables)
	}
	if record := fmt.Sprint(env.object(t, deploymentResource, "kube-system", "joiner").get().GetAnnotations()); strings.Contains(record, "internal.example.com") {
		t.Errorf("an annotation has an inherited value: %s", record)
	}
}

func requireOnlyReads(t *testing.T, box *sandboxtest.Sandbox, user, role string) {
	t.Helper()
	requests, err := box.Requests()
	check(t, err)
	var reads, calls int
	for _, request := range requests {
		if request.User != user {
			continue
		}
		if reads++; request.Verb != "get" && request.Verb != "list" && request.Verb != "watch" {
			t.Errorf("a write: %+v", request)
		}
	}
	for _, call := range box.AWS.Calls() {
		if !strings.Contains(call.Principal, role) {
			continue
		}
		if calls++; !call.Reads() || call.Error != "" {
			t.Errorf("a write or a failure: %+v", call)
		}
	}
	if reads == 0 || calls == 0 {
		t.Errorf("the logs show %d requests and %d calls by the observer", reads, calls)
	}
}
