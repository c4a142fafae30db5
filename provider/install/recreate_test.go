package install

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/fake"
)

// The fake server has no garbage collector, like a cluster whose collector has not seen the claims yet.
func TestAPoolThatIsMadeAnewLeavesNoClaimWithADeletedOwner(t *testing.T) {
	pool := objectOf(t, NodePool, "metadata: {name: web, uid: old}")
	claim := objectOf(t, NodeClaim, "metadata: {name: a, labels: {karpenter.sh/nodepool: web}, ownerReferences: [{kind: NodePool, name: web, uid: old}]}")
	lists := map[schema.GroupVersionResource]string{plural(NodeClaim): "NodeClaimList"}
	cluster := &Cluster{Dynamic: fake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), lists, pool, claim)}
	ownersAfter := func(step error) (uids string) {
		t.Helper()
		live, err := cluster.Get(t.Context(), claim)
		if step != nil || err != nil {
			t.Fatal(step, err)
		}
		for _, owner := range live.GetOwnerReferences() {
			uids += string(owner.UID)
		}
		return uids
	}
	if owners := ownersAfter(cluster.OrphanPool(t.Context(), pool)); owners != "" {
		t.Errorf("without its pool, the claim is owned by %q", owners)
	}
	pool.SetUID("new")
	if owners := ownersAfter(cluster.AdoptClaims(t.Context(), pool)); owners != "new" {
		t.Errorf("under the new pool, the claim is owned by %q", owners)
	}
}
