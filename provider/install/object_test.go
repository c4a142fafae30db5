package install

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"joiner.dev/joiner/sandbox/sandboxtest"
)

func TestADroppedBlockFallsBackToItsDefaults(t *testing.T) {
	plane, ctx := sandboxtest.StartAPIServer(t), t.Context()
	cluster := &Cluster{Config: plane.Config, Dynamic: dynamic.NewForConfigOrDie(plane.Config)}
	if err := cluster.InstallCRDs(ctx); err != nil {
		t.Fatal(err)
	}
	pool := func(more string) *Object {
		return objectOf(t, NodePool, "metadata: {name: web}\n"+
			"spec: {template: {spec: {requirements: [], nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: c}}}, "+more+"}")
	}
	// consolidateAfter is required, and has the value that it falls back to.
	frozen, plain := pool(`disruption: {consolidateAfter: 0s, budgets: [{nodes: "0"}]}`), pool("")
	for range 2 {
		if _, err := cluster.Change(ctx, plain, frozen); err != nil {
			t.Fatal(err)
		}
		live, err := cluster.Change(ctx, frozen, plain)
		if err != nil {
			t.Fatal(err)
		}
		if budgets, _, _ := unstructured.NestedSlice(live.Object, "spec", "disruption", "budgets"); show(budgets) != `[{"nodes":"10%"}]` {
			t.Errorf("the budgets are %v", budgets)
		}
	}
}
