package install

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"joiner.dev/joiner/sandbox/sandboxtest"
)

func TestDriftIsWhatAnApplyWouldChange(t *testing.T) {
	plane, ctx := sandboxtest.StartAPIServer(t), t.Context()
	cluster := &Cluster{Config: plane.Config, Dynamic: dynamic.NewForConfigOrDie(plane.Config)}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	controller := Controller{
		Namespace: "joiner", ServiceAccount: "joiner", Image: "joiner:1", Replicas: 2,
		Env: map[string]string{"PASSWORD": "old"}, Labels: map[string]string{"team": "a"},
	}
	controller.Resources.Limits = corev1.ResourceList{"memory": resource.MustParse("1.5Gi")}
	check(cluster.applyController(ctx, controller, nil))
	drifts := func(cluster *Cluster, want ...string) (unchecked error) {
		t.Helper()
		drift, err := cluster.ControllerDrift(ctx, controller)
		check(err)
		if diff := cmp.Diff(want, drift.Differences); diff != "" {
			t.Error(diff)
		}
		return drift.Unchecked
	}
	deployment := Named(deploymentKind, "joiner", appName)
	check(cluster.mergePatch(ctx, deployment, parsed[map[string]any](t, `{metadata: {labels: {theirs: a}}, spec: {minReadySeconds: 1}}`)))
	check(drifts(cluster))

	check(cluster.mergePatch(ctx, deployment, parsed[map[string]any](t, `spec: {replicas: 0}`)))
	check(cluster.Delete(ctx, Named(accountKind, "joiner", "joiner")))
	controller.Env["PASSWORD"] = "new"
	const missing = "ServiceAccount joiner/joiner is missing"
	check(drifts(cluster, missing,
		"Deployment joiner/joiner: spec.replicas is 0, not 2",
		"Deployment joiner/joiner: spec.template.spec.containers[controller].env[PASSWORD].value was changed"))

	for _, text := range []string{
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reader},
			roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}, subjects: [{kind: User, name: reader}]}`,
	} {
		_, err := cluster.Apply(ctx, parsed[*Object](t, text))
		check(err)
	}
	config := rest.CopyConfig(plane.Config)
	config.Impersonate.UserName = "reader"
	reader := &Cluster{Config: config, Dynamic: dynamic.NewForConfigOrDie(config)}
	sandboxtest.Eventually(t, 5*time.Minute, "the reader to be authorized", func() error {
		_, err := reader.Get(ctx, deployment)
		return err
	})
	if unchecked := drifts(reader, missing); !errors.Is(unchecked, ErrForbidden) {
		t.Errorf("an identity that only reads is told %v", unchecked)
	}
}

func TestAWebhooksStampIsNoDriftButADroppedLabelIs(t *testing.T) {
	with := func(metadata string) *Object { return objectOf(t, accountKind, "metadata: {name: a, "+metadata+"}") }
	got := changes(with(`labels: {kept: a}`), with(`labels: {kept: a}, annotations: {written: now}`), with(`labels: {kept: a, old: b}, annotations: {written: before}`))
	if diff := cmp.Diff([]string{"ServiceAccount a: the label old is to be removed"}, got); diff != "" {
		t.Error(diff)
	}
}
