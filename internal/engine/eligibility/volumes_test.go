package eligibility

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// volume gives the cluster a bound volume, for the claim shop/cart-1-data, whose affinity asks for one label.
func (f *fixture) volume(key, value string) *corev1.PersistentVolume {
	f.node.Node.Name = "ip-1"
	f.node.Node.Labels = map[string]string{
		corev1.LabelHostname: "host-1", corev1.LabelTopologyZone: "a", corev1.LabelOSStable: "linux",
		"openebs.io/nodeid": "7", "example.com/machine": "ip-1",
	}
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}}}
	if key == metav1.ObjectNameField {
		term.MatchFields, term.MatchExpressions = term.MatchExpressions, nil
	}
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "disk"}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound}}
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: "cart-1-data", UID: "claim"}
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}}
	f.volumes = map[string]*corev1.PersistentVolume{volume.Name: volume}
	return volume
}

func TestWhichVolumesKeepANode(t *testing.T) {
	pinned := func(f *fixture) *corev1.PersistentVolume { return f.volume(corev1.LabelHostname, "host-1") }
	mount := func(f *fixture, source corev1.VolumeSource) {
		f.pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
	}
	for name, test := range map[string]struct {
		edit func(*fixture)
		held bool
	}{
		"hostname":              {func(f *fixture) { pinned(f) }, true},
		"node's name":           {func(f *fixture) { f.volume(metav1.ObjectNameField, "ip-1") }, true},
		"driver's key":          {func(f *fixture) { f.volume("openebs.io/nodeid", "7") }, true},
		"any key with its name": {func(f *fixture) { f.volume("example.com/machine", "ip-1") }, true},
		"no pod":                {func(f *fixture) { pinned(f); f.node.Pods = nil }, true},
		"being bound":           {func(f *fixture) { pinned(f).Status.Phase = corev1.VolumeAvailable }, true},
		"grace period":          {func(f *fixture) { pinned(f); f.node.Claim.Spec.TerminationGracePeriod = "1h" }, true},
		"local, loosely pinned": {func(f *fixture) {
			f.volume(corev1.LabelOSStable, "linux").Spec.Local = &corev1.LocalVolumeSource{}
			mount(f, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "cart-1-data"}})
		}, true},
		"another node": {func(f *fixture) { f.volume(corev1.LabelHostname, "host-2") }, false},
		"zonal":        {func(f *fixture) { f.volume(corev1.LabelTopologyZone, "a") }, false},
		"shared label": {func(f *fixture) { f.volume(corev1.LabelOSStable, "linux") }, false},
		"unclaimed":    {func(f *fixture) { pinned(f).Spec.ClaimRef = nil }, false},
		"released":     {func(f *fixture) { pinned(f).Status.Phase = corev1.VolumeReleased }, false},
		"ephemeral":    {func(f *fixture) { pinned(f); mount(f, corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}) }, false},
	} {
		f := newFixture()
		test.edit(f)
		for _, cause := range []Cause{Empty, Underutilized, Drifted, Expiring, PoolRemoved} {
			blocker := f.rules().Protection(&f.node, cause)
			if held := blocker != nil && blocker.Code == ReasonLocalVolume && strings.Contains(blocker.Message, "shop/cart-1-data"); held != test.held {
				t.Errorf("%s, %s: got %+v", name, cause, blocker)
			}
		}
	}
}

func TestALocalVolumeKeepsTheNodeOfAPoolThatIsRemoved(t *testing.T) {
	for name, remove := range map[string]func(*v1.NodePool){
		"deleted":  func(pool *v1.NodePool) { pool.DeletionTimestamp = &metav1.Time{Time: noon} },
		"retiring": func(pool *v1.NodePool) { pool.Annotations = map[string]string{v1.AnnotationRetiring: timestamp(noon)} },
	} {
		f := newFixture()
		f.node.Claim.OwnerReferences = []metav1.OwnerReference{{UID: f.pool.UID}}
		remove(f.pool)
		if blocker := f.rules().Node(&f.node, PoolRemoved); blocker != nil {
			t.Errorf("%s, with no volume: got %+v", name, blocker)
		}
		f.volume(corev1.LabelHostname, "host-1")
		if blocker := f.rules().Node(&f.node, PoolRemoved); blocker == nil || blocker.Code != ReasonLocalVolume {
			t.Errorf("%s: got %+v", name, blocker)
		}
	}
}

func TestOnlyConsolidationSparesAPodWithNoController(t *testing.T) {
	f := newFixture()
	f.pod.OwnerReferences[0].Controller = nil
	for cause, want := range map[Cause]model.ReasonCode{Empty: ReasonNoController, Underutilized: ReasonNoController, Drifted: "", Expiring: ""} {
		if got := f.rules().Protection(&f.node, cause); (got == nil) != (want == "") || got != nil && got.Code != want {
			t.Errorf("%s: got %+v, want %q", cause, got, want)
		}
	}
	f.pod.Status.Phase = corev1.PodSucceeded
	if got := f.rules().Protection(&f.node, Empty); got != nil {
		t.Errorf("a pod that has ended gave %+v", got)
	}
}
