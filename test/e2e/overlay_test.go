package e2e

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/api/v1alpha1"
)

// awaitReason waits until one of the object's conditions has the reason.
func (s *scenario) awaitReason(object interface {
	client.Object
	condition.Object
}, conditionType, reason string) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("%s of %s to have the reason %s", conditionType, object.GetName(), reason), func() error {
		if err := s.kube.Get(s.t.Context(), client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		if got := condition.Get(object, conditionType); got == nil || got.Reason != reason {
			return fmt.Errorf("it is %v", got)
		}
		return nil
	})
}

func TestOverlaysSteerALaunch(t *testing.T) {
	s := shared(t).scenario(t)
	const fuse corev1.ResourceName = "example.com/fuse"
	oneFuse := corev1.ResourceList{fuse: resource.MustParse("1")}
	pool := s.pool("a", requiring(corev1.LabelInstanceTypeStable, "c5.large", "m5.large", "r5.large"))
	overlay := func(name string, spec v1alpha1.NodeOverlaySpec, families ...string) *v1alpha1.NodeOverlay {
		spec.Requirements = []v1alpha1.Requirement{
			{Key: v1.LabelNodePool, Operator: corev1.NodeSelectorOpIn, Values: []string{pool.Name}},
			{Key: v1.LabelInstanceFamily, Operator: corev1.NodeSelectorOpIn, Values: families},
		}
		created := &v1alpha1.NodeOverlay{ObjectMeta: metav1.ObjectMeta{Name: s.name + "-" + name}, Spec: spec}
		s.create(created)
		t.Cleanup(func() { _ = s.kube.Delete(context.Background(), created) })
		return created
	}
	// At list prices c5 is the cheapest and r5 the dearest. Only the overlays make r5 the choice.
	loser := overlay("a", v1alpha1.NodeOverlaySpec{Price: "9"}, "r5")
	discount := overlay("b", v1alpha1.NodeOverlaySpec{PriceAdjustment: "-28%"}, "r5")
	device := overlay("c", v1alpha1.NodeOverlaySpec{Capacity: oneFuse}, "m5", "r5")
	s.awaitReason(loser, v1.ConditionValidationSucceeded, v1alpha1.ReasonConflict)
	s.awaitReason(discount, v1.ConditionReady, v1.ConditionReady)
	s.awaitReason(device, v1.ConditionReady, v1.ConditionReady)

	s.deploy("web", 1, "1", "1Gi", func(spec *corev1.PodSpec) { spec.Containers[0].Resources.Limits = oneFuse })
	eventually(t, "a node to join", func() error {
		if nodes := s.nodes(); len(nodes) != 1 {
			return fmt.Errorf("there are %d", len(nodes))
		}
		return nil
	})
	// This is what a device plugin would report.
	must(t, s.kube.Status().Patch(t.Context(), &s.nodes()[0],
		client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"capacity":{%[1]q:"1"},"allocatable":{%[1]q:"1"}}}`, fuse))))
	s.awaitRunning(1)

	claims := s.claims()
	if len(claims) != 1 || claims[0].Labels[corev1.LabelInstanceTypeStable] != "r5.large" {
		t.Fatalf("want one r5.large, got %v", claims)
	}
	for _, annotation := range []string{v1.AnnotationPriceOverlayApplied, v1.AnnotationCapacityOverlayApplied} {
		if claims[0].Annotations[annotation] != "true" {
			t.Errorf("the claim lacks %s: %v", annotation, claims[0].Annotations)
		}
	}
}
