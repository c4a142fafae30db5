package infra_test

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"

	"joiner.dev/joiner/sandbox/awssim"
)

func TestTheUpgradePolicyWaitsForOtherUpdates(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{PageSize: 2, Delays: awssim.Delays{ClusterSeconds: 0.3}})
	ctx := t.Context()
	if at := must(f.History(ctx, f.cluster)).UpgradedAt; !at.IsZero() {
		t.Errorf("a new cluster was upgraded at %s", at)
	}
	must(f.EKS.UpdateClusterVersion(ctx, &eks.UpdateClusterVersionInput{Name: &f.cluster, Version: aws.String("1.35")}))
	for _, on := range []bool{true, true, false} {
		f.check(f.SetAutoUpgrade(ctx, f.cluster, on))
		if got := must(f.Lifecycle(ctx, f.cluster)); got.AutoUpgrade != on || got.Version != "1.35" || got.Calendar["1.35"].StandardEnds.IsZero() {
			t.Errorf("after setting %t: %+v", on, got)
		}
	}
	if updates := f.sim.CallCounts()["eks:UpdateClusterConfig"]; updates != 2 {
		t.Errorf("%d updates, want none for the policy that was already set", updates)
	}
	if must(f.History(ctx, f.cluster)).UpgradedAt.IsZero() {
		t.Error("the upgrade is not in the history")
	}
	f.sim.SetDelays(awssim.Delays{})
	must(f.EKS.UpdateClusterVersion(ctx, &eks.UpdateClusterVersionInput{Name: &f.cluster, Version: aws.String("1.34")}))
	if at := must(f.History(ctx, f.cluster)).UpgradedAt; !at.IsZero() {
		t.Errorf("after a rollback the cluster counts as upgraded at %s", at)
	}
}
