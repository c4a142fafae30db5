package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
)

const consolidateAtOnce = `{"spec":{"disruption":{"consolidateAfter":"0s"}}}`

// localVolume creates a volume on the claim's node, and the PersistentVolumeClaim "data" for it.
func (s *scenario) localVolume(claim v1.NodeClaim) *corev1.PersistentVolumeClaim {
	s.t.Helper()
	size, modes := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	pin := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{claim.Status.NodeName}}
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: s.name}, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes,
		PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/mnt/data"}},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{pin}}},
		}},
	}}
	data := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: modes, StorageClassName: new(""), VolumeName: volume.Name, Resources: corev1.VolumeResourceRequirements{Requests: size},
	}}
	s.create(volume, data)
	return data
}

func (s *scenario) requireExplained(claim v1.NodeClaim, text string) {
	s.t.Helper()
	if out, err := s.Command(s.t, "", "joiner", "explain", "node", claim.Status.NodeName).CombinedOutput(); err != nil || !strings.Contains(strings.Join(strings.Fields(string(out)), " "), text) {
		s.t.Errorf("joiner explain gave %v, and should say %q:\n%s", err, text, out)
	}
}

func TestALocalVolumeKeepsItsNode(t *testing.T) {
	s := quiet(t).scenario(t)
	pool := s.pool("main", requiring(corev1.LabelInstanceTypeStable, "m5.large", "m5.2xlarge"))
	large := s.deploy("large", 1, "6", "1Gi")
	s.awaitRunning(1)
	holder := *s.awaitClaim(v1.ConditionReady, v1.ConditionReady)
	data := s.localVolume(holder)
	db := s.deploy("db", 1, "500m", "1Gi", func(spec *corev1.PodSpec) {
		spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: data.Name}}}}
	})
	s.awaitRunning(2)
	stays := func(what string, pods int) {
		t.Helper()
		s.awaitRunning(pods)
		consistently(t, 15*time.Second, "the node to stay "+what, func() error {
			if launched := s.launched(pool); launched != 1 {
				return fmt.Errorf("%d nodes were launched", launched)
			}
			return errors.Join(s.kept(holder), s.running(pods))
		})
	}

	s.scale(large, 0)
	s.patch(pool, consolidateAtOnce)
	s.awaitEvent("DisruptionBlocked", "holds the local volume "+s.name)
	s.requireExplained(holder, "holds the local volume")
	stays("although a smaller one would do", 1)

	s.scale(db, 0)
	s.patch(pool, relabel)
	eventually(t, "the node to drift", func() error {
		if claims := s.claims(); len(claims) != 1 || !condition.IsTrue(&claims[0], v1.ConditionDrifted) {
			return fmt.Errorf("the claims are %v", claims)
		}
		return nil
	})
	stays("although it is empty and drifted", 0)

	// Deleting the node by hand gives the volume up. No other node can serve its pod.
	must(t, s.kube.Delete(t.Context(), &holder))
	s.awaitGone(holder)
	s.scale(db, 1)
	s.awaitEvent("FailedScheduling", "which is gone or being removed")
	if launched := s.launched(pool); launched != 1 {
		t.Errorf("%d nodes were launched", launched)
	}
}

func TestConsolidationSparesAPodWithNoController(t *testing.T) {
	s := quiet(t).scenario(t)
	pool := s.pool("main", requiring(corev1.LabelInstanceTypeStable, "m5.large", "m5.2xlarge"))
	large := s.deploy("large", 1, "6", "1Gi")
	s.awaitRunning(1)
	bare := s.barePod("notebook", "500m", "1Gi")
	s.awaitRunning(2)
	claim := *s.awaitClaim(v1.ConditionReady, v1.ConditionReady)

	s.scale(large, 0)
	s.patch(pool, consolidateAtOnce)
	s.awaitEvent("Unconsolidatable", "notebook has no controller")
	s.requireExplained(claim, "notebook has no controller")
	s.awaitRunning(1)
	consistently(t, 15*time.Second, "the pod and its node to stay", func() error { return errors.Join(s.kept(claim), s.running(1)) })

	must(t, s.kube.Delete(t.Context(), bare))
	s.awaitGone(claim)
}
