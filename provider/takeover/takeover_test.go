package takeover_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/iam"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/takeover"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

func (w *world) review() *takeover.Report {
	w.t.Helper()
	report, err := takeover.New(w.connect()).Review(w.context())
	w.check(err)
	return report
}

func (w *world) run() takeover.Result {
	w.t.Helper()
	result, err := takeover.New(w.connect()).Run(w.context())
	w.check(err)
	return result
}

func lines(list []string) string { return strings.Join(list, "\n") }

func TestWhatOnlyV1beta1KnewIsCarriedOver(t *testing.T) {
	w, r := bareWorld(t), release037
	w.install(r)
	w.class(r, "default")
	// Any node of this pool is overdue.
	brief := w.pool(r, "brief", `{expireAfter: 1s}`, `{"maxPods":20}`)
	web := w.pool(r, "web", `{consolidateAfter: Never}`, "")
	overdue, stale, marked := w.machine(r, brief, "overdue"), w.machine(r, web, "stale"), w.machine(r, web, "marked")
	w.patch(overdue.node, `{metadata: {annotations: {karpenter.sh/do-not-consolidate: "true"}}, spec: {taints: [{key: karpenter.sh/disruption, value: disrupting, effect: NoSchedule}, {key: mine, effect: NoSchedule}]}}`)
	w.patch(stale.claim, `{status: {imageID: ami-0ld}}`, "status")
	w.patch(marked.claim, `{status: {conditions: [{type: Launched, status: "True", lastTransitionTime: "2024-01-01T00:00:00Z"},
		{type: Empty, status: "True", lastTransitionTime: "2024-01-01T00:00:00Z"}, {type: Drifted, status: "True", reason: NodePoolDrifted, lastTransitionTime: "2024-01-01T00:00:00Z"}]}}`, "status")
	w.create(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: karpenter}}`)
	w.create(`{apiVersion: v1, kind: Pod, metadata: {name: database, namespace: karpenter, annotations: {karpenter.sh/do-not-evict: "true"}}, spec: {containers: [{name: a, image: a}]}}`)
	webhook := w.create(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: validation.webhook.karpenter.sh},
		webhooks: [{name: validation.webhook.karpenter.sh, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: karpenter, name: gone}},
			rules: [{apiGroups: [karpenter.sh], apiVersions: ["*"], operations: [UPDATE], resources: ["*"]}]}]}`)
	w.patch(install.Named(deploymentKind, "karpenter", "karpenter"), `{metadata: {annotations: {argocd.argoproj.io/tracking-id: karpenter}}}`)

	report := w.review()
	w.says(lines(report.Differences), "Argo CD manages Karpenter", "not all drained at once: NodeClaim overdue", "It is set on Node "+overdue.node.GetName(),
		"edit the workloads: karpenter/database", "must be allowed to pass the role "+nodeRole, "v1beta1 is no longer served")
	want := []takeover.Drifting{
		{Node: marked.node.GetName(), Cause: "Karpenter has marked it as drifted already (NodePoolDrifted)"},
		{Node: stale.node.GetName(), Cause: "the node runs ami-0ld, and class default now selects " + w.image},
	}
	if !slices.Equal(report.Drifting, want) || len(report.Blockers) > 0 {
		t.Errorf("drifting: %v, want %v; blockers: %v", report.Drifting, want, report.Blockers)
	}
	if err := takeover.New(w.connect()).RequireCurrent(t.Context()); err == nil {
		t.Error("objects could be imported before their conversion")
	}

	resumed := false
	w.runInterrupted(func() {
		// Karpenter is stopped before any CRD's spec changes.
		if field(w.get(crdKind, "", "nodepools.karpenter.sh"), "metadata generation") != "1" && !resumed {
			w.has(w.get(deploymentKind, "karpenter", "karpenter"), map[string]string{"spec replicas": "0"})
			w.says(lines(w.review().Changes), "was interrupted, and is resumed")
			resumed = true
		}
	})
	w.checkCRDs()
	w.has(w.get(install.NodeClaim, "", "overdue"), map[string]string{"spec expireAfter": "1h", "spec nodeClassRef name": "default-brief"})
	w.has(w.get(install.NodeClaim, "", "stale"), map[string]string{"spec expireAfter": "720h", "spec nodeClassRef name": "default"})
	w.has(w.get(install.NodeClass, "", "default-brief"), map[string]string{"spec kubelet maxPods": "20"})
	w.has(w.get(nodeKind, "", overdue.node.GetName()), map[string]string{"metadata annotations karpenter.sh/do-not-disrupt": "true", "spec taints": "[map[effect:NoSchedule key:mine]]"})
	w.has(w.get(podKind, "karpenter", "database"), map[string]string{"metadata annotations karpenter.sh/do-not-disrupt": "true"})
	if conditions := field(w.get(install.NodeClaim, "", "marked"), "status conditions"); strings.Contains(conditions, "Empty") || !strings.Contains(conditions, "reason:Launched") {
		t.Errorf("the conditions are %s", conditions)
	}
	if left, classes := w.list(webhook.GroupVersionKind(), ""), w.list(install.NodeClass, ""); len(left) > 0 || len(classes) != 2 || !resumed {
		t.Errorf("%d webhooks and %d classes; resumed: %t", len(left), len(classes), resumed)
	}
	w.has(named(w.saved("objects"), "NodePool brief"), map[string]string{"apiVersion": "karpenter.sh/v1beta1", "spec template spec kubelet maxPods": "20"})
	if report := w.review(); report != nil {
		t.Errorf("a finished takeover has more to do: %v", report.Changes)
	}
}

// Karpenter's own upgrade can leave objects at two versions with no webhook, or at a version that their CRD has lost.
func TestObjectsThatTheAPIServerCannotListAreRecovered(t *testing.T) {
	t.Parallel()
	for _, to := range []release{release10, release11} {
		t.Run(to.version, func(t *testing.T) {
			w := bareWorld(t)
			w.installUpgraded(to)
			w.class(release037, "default")
			old := w.machine(release037, w.pool(release037, "old", `{consolidateAfter: Never}`, `{"maxPods":20}`), "old-abcde")
			w.upgradeCRDs(release10)
			sandboxtest.Eventually(t, patience, "v1 to be stored", w.storesV1)
			if to == release11 {
				for _, crd := range to.crds(t) {
					w.patch(crd, `{status: {storedVersions: [v1]}}`, "status")
					w.patch(crd, `{spec: {conversion: {strategy: None, webhook: null}}}`)
				}
				w.upgradeCRDs(to)
			}
			w.pool(to, "new", `{consolidateAfter: 1h}`, "")
			sandboxtest.Eventually(t, patience, "the pools to be unreadable", func() error {
				if changes := lines(w.review().Changes); !strings.Contains(changes, "this plan cannot review them") {
					return errors.New(changes)
				}
				return nil
			})

			if late := w.run().Late; late == nil || !strings.Contains(lines(late.Changes), "default-old is made from default") {
				t.Errorf("the late review is %+v", late)
			}
			w.checkCRDs()
			w.has(w.get(install.NodePool, "", "old"), map[string]string{"spec disruption consolidateAfter": "Never", "spec template spec nodeClassRef name": "default-old"})
			w.has(w.get(install.NodePool, "", "new"), map[string]string{"spec disruption consolidateAfter": "1h", "spec template spec nodeClassRef name": "default"})
			w.has(w.get(install.NodeClaim, "", "old-abcde"), map[string]string{"metadata uid": string(old.claim.GetUID()), "status nodeName": old.node.GetName()})
		})
	}
}

func TestBlockersAreAllListedAndNothingIsWritten(t *testing.T) {
	w, r := bareWorld(t), release114
	w.install(r)
	w.class(r, "default")
	pool := w.pool(r, "web", `{consolidateAfter: 0s}`, "")
	w.machine(r, pool, "web-abcde")
	untouched := func() {
		t.Helper()
		w.has(w.get(deploymentKind, "kube-system", "karpenter"), map[string]string{"spec replicas": "2"})
		w.has(w.get(crdKind, "", "nodepools.karpenter.sh"), map[string]string{"metadata generation": "1", "metadata annotations joiner.dev/takeover": absent})
	}
	refused := func(run *takeover.Takeover, phrases ...string) {
		t.Helper()
		_, err := run.Run(w.context())
		w.says(fmt.Sprint(err), phrases...)
		untouched()
	}

	w.patch(w.class(r, "pinned"), `{spec: {amiFamily: AL2023, amiSelectorTerms: [{name: no-such-image}]}}`)
	w.patch(w.pool(r, "nightly", `{consolidateAfter: 0s}`, ""), `{spec: {disruption: {budgets: [{nodes: "0", schedule: "61 * * * *", duration: 1h}]}}}`)
	w.create(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: provisioners.karpenter.sh}, spec: {group: karpenter.sh, scope: Cluster,
		names: {kind: Provisioner, plural: provisioners}, versions: [{name: v1alpha5, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
	provisioner := w.create(`{apiVersion: karpenter.sh/v1alpha5, kind: Provisioner, metadata: {name: ancient}}`)
	phrases := []string{"Provisioner ancient", "Upgrade Karpenter to 0.31.4", "EC2NodeClass pinned has images under Karpenter", "NodePool nightly would not be valid"}
	w.says(lines(w.review().Blockers), phrases...)
	refused(takeover.New(w.connect()), phrases...)
	w.check(w.client(provisioner.GroupVersionKind(), "").Delete(t.Context(), "ancient", metav1.DeleteOptions{}))
	w.check(w.client(install.NodePool, "").Delete(t.Context(), "nightly", metav1.DeleteOptions{}))
	w.patch(install.Named(install.NodeClass, "", "pinned"), `{spec: {amiSelectorTerms: [{alias: al2023@latest}]}}`)

	w.create(`{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: system},
		spec: {template: {spec: {requirements: [], nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass, name: default}}}}}`)
	refused(takeover.New(w.connect()), "NodePool system", "EKS Auto Mode")
	w.check(w.client(install.NodePool, "").Delete(t.Context(), "system", metav1.DeleteOptions{}))

	run := takeover.New(w.connect())
	run.ControllerRole = w.role("controller")
	refused(run, "may not pass arn:aws:iam::"+w.sim.Account()+":role/"+nodeRole)
	must(w.aws.IAM.PutRolePolicy(t.Context(), &iam.PutRolePolicyInput{RoleName: new("controller"), PolicyName: new("pass"),
		PolicyDocument: new(`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"iam:PassRole","Resource":"*"}]}`)}))

	w.launch(release037, "web", "untagged")
	w.check(w.sim.Inject(awssim.Fault{Action: "ec2:CreateTags", Kind: awssim.Deny}))
	refused(run, "needs ec2:CreateTags")
	w.sim.ClearFaults()

	// This release ignores the annotation, so its settings must not come back to life.
	w.patch(pool, fmt.Sprintf(`{metadata: {annotations: {%s: '{"maxPods":20}'}}}`, kubeletAnnotation))
	w.says(lines(w.review().Differences), "Karpenter 1.14.1 ignores it", `{"maxPods":20}`)
	must(run.Run(w.context()))
	w.checkCRDs()
	w.has(w.get(install.NodeClass, "", "default"), map[string]string{"spec kubelet": absent})
}

func TestHelmRetiresItsReleasesAndDeletesNoCRD(t *testing.T) {
	if _, err := exec.LookPath("helm"); err != nil {
		t.Skip("put helm on PATH to run this test")
	}
	w, r, dir := bareWorld(t), release037, t.TempDir()
	helm := func(args ...string) {
		t.Helper()
		command := exec.Command("helm", append(args, "--kubeconfig", w.plane.Kubeconfig)...)
		command.Env = []string{"HOME=" + dir}
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("helm %v: %v\n%s", args, err, out)
		}
	}
	installChart := func(name string, objects ...*install.Object) {
		t.Helper()
		chart := filepath.Join(t.TempDir(), name)
		w.check(os.MkdirAll(filepath.Join(chart, "templates"), 0o700))
		w.check(os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("{apiVersion: v2, version: 1.0.0, name: "+name+"}"), 0o600))
		for i, o := range objects {
			w.check(os.WriteFile(filepath.Join(chart, "templates", fmt.Sprint(i, ".yaml")), must(yaml.Marshal(o.Object)), 0o600))
		}
		helm("upgrade", "--install", name, chart, "--namespace", r.namespace, "--create-namespace")
	}
	const pool = `{apiVersion: karpenter.sh/%s, kind: NodePool, metadata: {name: web}, spec: {weight: %d, template: {spec: {requirements: [], nodeClassRef: %s}}}}`
	installChart("karpenter-crd", r.crds(t)...)
	installChart("karpenter", r.chart()...)
	w.class(r, "default")
	installChart("pools", parse(pool, r.api, 1, r.classReference()))

	retire := w.run().Retire
	if len(retire) != 2 {
		t.Fatalf("to retire: %v", retire)
	}
	for _, command := range retire {
		helm(strings.Fields(command)[1:]...)
	}
	w.checkCRDs()
	if left := w.list(deploymentKind, ""); len(left) > 0 {
		t.Errorf("%s is left", install.Title(&left[0]))
	}
	for _, kind := range []schema.GroupVersionKind{install.NodePool, install.NodeClass, install.NodeClaim} {
		w.has(w.get(crdKind, "", install.CRDName(kind)), map[string]string{"metadata deletionTimestamp": absent})
	}
	// The user's own chart moves on to v1, although its last revision had a version that is gone.
	installChart("pools", parse(pool, "v1", 1, release114.classReference()))
	w.has(w.get(install.NodePool, "", "web"), map[string]string{"metadata annotations meta.helm.sh/release-name": "pools"})
}
