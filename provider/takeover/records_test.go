package takeover_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"joiner.dev/joiner/provider/install"
)

func TestAnInstallationThatHasStrayedFromTheChart(t *testing.T) {
	w, r := bareWorld(t), release037
	w.create(`{apiVersion: v1, kind: Namespace, metadata: {name: karpenter}}`)
	w.helmInstall("karpenter-crd", r.namespace, r.crds(t)...)
	for _, crd := range r.crds(t) {
		// As kubectl replace leaves it.
		w.patch(crd, `{metadata: {labels: null, annotations: null}}`)
	}
	w.helmInstall("platform", r.namespace, append(r.chart(), parse(`{apiVersion: v1, kind: Namespace, metadata: {name: shop}}`))...)
	w.create(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: second, namespace: karpenter,
			annotations: {meta.helm.sh/release-name: in-a-database, meta.helm.sh/release-namespace: karpenter}},
		spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
			spec: {containers: [{name: controller, image: "registry.example.com/karpenter/controller:0.37.7", env: [{name: LEADER_ELECT, value: "false"}]}]}}}}`)
	w.class(r, "default")
	w.patch(w.pool(r, "idle", `{}`, ""), `{spec: {template: {metadata: {annotations: {karpenter.sh/do-not-consolidate: "true"}}}}}`)
	moved := w.machine(r, w.pool(r, "dense", `{}`, `{"maxPods":20}`), "dense-abcde")

	// There is room for one of the two tags that the instance lacks.
	var filler []ec2types.Tag
	for i := range 45 {
		filler = append(filler, ec2types.Tag{Key: new(fmt.Sprint("filler-", i)), Value: new("x")})
	}
	instances := []string{moved.instance.ID}
	must(w.aws.EC2.DeleteTags(t.Context(), &ec2.DeleteTagsInput{Resources: instances, Tags: []ec2types.Tag{{Key: new("karpenter.k8s.aws/ec2nodeclass")}}}))
	must(w.aws.EC2.CreateTags(t.Context(), &ec2.CreateTagsInput{Resources: instances, Tags: filler}))
	report := w.review()
	w.says(lines(report.Blockers), "Instance "+moved.instance.ID+" has no room")
	w.says(lines(report.Changes), "The Helm release karpenter/karpenter-crd gives up any CRD")
	w.says(lines(report.Differences), "karpenter/second", "runs without leader election", "New nodes of NodePool idle")
	must(w.aws.EC2.DeleteTags(t.Context(), &ec2.DeleteTagsInput{Resources: instances, Tags: filler[:1]}))

	want := []string{
		"# The release karpenter/platform also has Namespace shop. Take Karpenter out of its chart instead of uninstalling it.",
		"# The release karpenter/in-a-database has no record in a Secret or ConfigMap. If Helm keeps one elsewhere, an uninstall deletes any CRD that it lists.",
		"helm uninstall karpenter-crd --namespace karpenter",
	}
	if retire := w.run().Retire; !slices.Equal(retire, want) {
		t.Errorf("to retire:\n%s\nwant:\n%s", lines(retire), lines(want))
	}
	if kinds := w.helmWouldDelete("karpenter-crd", r.namespace); len(kinds) > 0 {
		t.Errorf("helm uninstall would delete %v", kinds)
	}
	w.has(w.get(install.NodeClaim, "", "dense-abcde"), map[string]string{
		"spec nodeClassRef name": "default-dense", "metadata annotations karpenter.k8s.aws/instance-profile-name": "sandbox_1",
	})
}
