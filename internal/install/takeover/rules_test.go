package takeover

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/internal/install"
)

func TestEachLastingHazardExists(t *testing.T) {
	for _, id := range lastingHazards {
		if !slices.ContainsFunc(compat.KarpenterCatalog(), func(entry compat.Entry) bool { return entry.ID == id }) {
			t.Errorf("there is no finding %s", id)
		}
	}
}

func TestSettingsAreComparedByMeaning(t *testing.T) {
	theirs := map[string]string{
		"BATCH_MAX_DURATION": "10000ms", "VM_MEMORY_OVERHEAD_PERCENT": "0.0750", "METRICS_PORT": "8000", "WEBHOOK_PORT": "8443",
		"RESERVED_ENIS": "1", "ISOLATED_VPC": "true", "INTERRUPTION_QUEUE": "events", "HTTPS_PROXY": "http://user:secret@proxy.example.com",
		"FEATURE_GATES": "Drift=true, SpotToSpotConsolidation=true",
	}
	want := []string{
		"interruption_queue is events and will be unset.", "reserved_enis is 1 and will be 0.",
		"The feature gate NodeRepair is false and will be true.", "The feature gate SpotToSpotConsolidation is true and will be false.",
		"Karpenter has HTTPS_PROXY, and Joiner's env does not.",
	}
	if diff := cmp.Diff(want, compareSettings(theirs, map[string]string{"ISOLATED_VPC": "1"}, nil)); diff != "" {
		t.Error(diff)
	}
	ours := map[string]string{"ISOLATED_VPC": "true", "RESERVED_ENIS": "1", "HTTPS_PROXY": "http://proxy.example.com", "FEATURE_GATES": "NodeRepair=false,SpotToSpotConsolidation=true"}
	if lost := compareSettings(theirs, ours, []string{"INTERRUPTION_QUEUE"}); len(lost) > 0 {
		t.Error(lost)
	}
}

func TestOnlyOverdueClaimsAreReprieved(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		age            time.Duration
		lifetime, want string
	}{
		{29 * day, "720h", "720h"},
		{30*day - 10*time.Minute, "720h", "888h"},
		{100 * day, "720h", "2569h"},
		{100 * day, "Never", "Never"},
		{3 * day, "24h", "97h"},
	} {
		claim := &object{Object: map[string]any{"spec": map[string]any{"expireAfter": c.lifetime}}}
		claim.SetCreationTimestamp(metav1.NewTime(now.Add(-c.age)))
		if changed := reprieve(claim, now); at[string](claim, "spec.expireAfter") != c.want || changed != (c.want != c.lifetime) {
			t.Errorf("aged %s of %s: got %s, want %s", c.age, c.lifetime, at[string](claim, "spec.expireAfter"), c.want)
		}
	}
}

func TestAStaleClassReferenceIsMendedWhereKarpenterIgnoredIt(t *testing.T) {
	for _, c := range []struct {
		release, group, kind string
		mended               bool
	}{
		{"1.0.8", "karpenter.k8s.aws", "AWSNodeTemplate", true},
		{"1.0.8", "karpenter.sh", "EC2NodeClass", true},
		{"1.1.0", "karpenter.k8s.aws", "AWSNodeTemplate", false},
	} {
		spec := func() map[string]any {
			return map[string]any{"requirements": []any{}, "nodeClassRef": map[string]any{"group": c.group, "kind": c.kind, "name": "default"}}
		}
		pool, claim := install.Named(install.NodePool, "", "web"), install.Named(install.NodeClaim, "", "web-a")
		pool.Object["spec"], claim.Object["spec"] = map[string]any{"template": map[string]any{"spec": spec()}}, spec()
		s := &survey{
			controllers: []karpenter{{FoundController: install.FoundController{Version: c.release}}},
			stored:      fleet{install.NodePool: {pool}, install.NodeClaim: {claim}},
		}
		if s.next = s.convert(s.stored); len(s.next.faults) > 0 {
			t.Fatalf("%+v: %v", c, s.next.faults)
		}
		want := spec()["nodeClassRef"]
		if c.mended {
			want = map[string]any{"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
		}
		got := []any{at[any](s.next.objects[install.NodePool][0], "spec.template.spec.nodeClassRef"), at[any](s.next.objects[install.NodeClaim][0], "spec.nodeClassRef")}
		if diff := cmp.Diff([]any{want, want}, got); diff != "" || s.crossing() != c.mended {
			t.Errorf("%+v: rewritten is %t: %s", c, s.crossing(), diff)
		}
	}
}
