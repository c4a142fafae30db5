package takeover_test

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/sandbox/awssim"
)

var accountKind = schema.GroupVersionKind{Version: "v1", Kind: "ServiceAccount"}

func (c *running) terraformFails(verb string, args ...string) string {
	c.t.Helper()
	out, err := c.box.Command(c.t, c.dir, "terraform", append([]string{verb, "-no-color", "-input=false"}, args...)...).CombinedOutput()
	if err == nil {
		c.t.Fatalf("terraform %s should have failed:\n%s", verb, out)
	}
	return string(out)
}

// failToTakeOver has a takeover fail at plan, while Joiner observes, and after Karpenter was stopped. Joiner is given
// Karpenter's own service account, and IRSA, under which that account has to change.
func (c *running) failToTakeOver() {
	namespace := c.release.namespace
	account := c.patch(install.Named(accountKind, namespace, "karpenter"), `{metadata: {annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/theirs"}}}`)
	karpenterRuns := func(want map[string]string) {
		c.t.Helper()
		want["spec replicas"], want["metadata annotations "+install.StoppedAnnotation] = "2", absent
		c.has(c.get(deploymentKind, namespace, "karpenter"), want)
		c.has(c.get(accountKind, namespace, "karpenter"), map[string]string{
			"metadata uid": string(account.GetUID()), "metadata labels": field(account, "metadata labels"), "metadata annotations": field(account, "metadata annotations"),
		})
		if left := append(c.list(podKind, "app.kubernetes.io/name=joiner"), c.list(leaseKind, "joiner.dev/fence")...); len(left) > 0 {
			c.t.Errorf("%s is left", install.Title(&left[0]))
		}
		c.checkUndisturbed()
	}
	refuse := func(action string) error {
		return c.sim.Inject(awssim.Fault{Action: action, Principal: "*/JoinerController-*", Kind: awssim.Deny})
	}

	rocket := c.patch(c.class(c.release, "rocket"), `{metadata: {finalizers: null}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], userData: "settings.kubernetes.max-pod = 10"}}`)
	c.says(c.terraformFails("plan"), "EC2NodeClass rocket sets settings.kubernetes.max-pod, which Karpenter drops")
	c.check(c.client(install.NodeClass, "").Delete(c.t.Context(), rocket.GetName(), metav1.DeleteOptions{}))

	c.writeWith(true, `identity = "irsa"`)
	c.check(refuse("ec2:DescribeSubnets"))
	c.says(c.terraformFails("apply", "-auto-approve"), "EC2NodeClass default does not resolve under Joiner's role", "This attempt did not stop Karpenter")
	c.sim.ClearFaults()
	karpenterRuns(map[string]string{"metadata generation": "1"})
	c.has(c.get(crdKind, "", "nodepools.karpenter.sh"), map[string]string{"metadata generation": "1", "metadata annotations meta.helm.sh/release-name": "karpenter-crd"})

	refused := make(chan error, 1)
	go func() {
		refused <- wait.PollUntilContextCancel(c.t.Context(), 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			deployment, err := c.plane.Client.AppsV1().Deployments(namespace).Get(ctx, "karpenter", metav1.GetOptions{})
			if err != nil || *deployment.Spec.Replicas > 0 {
				return false, nil
			}
			return true, refuse("eks:DescribeCluster")
		})
	}()
	c.says(c.terraformFails("apply", "-auto-approve"), "Karpenter was scaled up again")
	if c.t.Failed() {
		c.t.FailNow()
	}
	c.check(<-refused)
	c.sim.ClearFaults()
	karpenterRuns(map[string]string{})

	c.says(c.terraform("destroy", "-auto-approve"), "stay in place")
	c.sim.Advance(time.Minute) // SQS holds a deleted queue's name for that long.
	karpenterRuns(map[string]string{})
	c.write(true)
}

// keepInheritance removes Karpenter and takeover, and then changes and replaces the controller.
func (c *running) keepInheritance() {
	c.check(c.client(deploymentKind, c.release.namespace).Delete(c.t.Context(), "karpenter", metav1.DeleteOptions{}))
	c.writeWith(false, `feature_gates = { NodeRepair = true }`)
	c.terraform("apply", "-auto-approve")
	c.terraform("apply", "-auto-approve", "-replace=module.karpenter.joiner_controller.this[0]")
	c.terraform("plan", "-detailed-exitcode")
	if env := must(c.connect().Installed(c.t.Context())).Env; env["RESERVED_ENIS"] != "1" || env["FEATURE_GATES"] != "NodeRepair=true" {
		c.t.Errorf("the controller lacks Karpenter's setting or the user's gate: %v", env)
	}
}
