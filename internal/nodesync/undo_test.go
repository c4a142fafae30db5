package nodesync

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

func TestOnlyWhatSteeringWroteIsTakenBack(t *testing.T) {
	own := corev1.Taint{Key: "costly", Effect: corev1.TaintEffectPreferNoSchedule}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", Labels: map[string]string{v1.LabelNodeClass: "default"}}, Spec: corev1.NodeSpec{Taints: []corev1.Taint{own}}}
	model.SetAvoidance(node, model.MaxAvoidance)
	steered, edited := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "steered"}}, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "edited"}}
	model.Nominate(steered, "node")
	model.SetDeletionCost(steered, -4)
	model.SetDeletionCost(edited, -3)
	edited.Annotations[corev1.PodDeletionCost] = "100"

	api := fake.NewClientBuilder().WithObjects(node, steered, edited).Build()
	c := Client{Reader: api, Writer: api}
	errs := []error{c.Undo(t.Context(), false), c.UnannotatePods(t.Context())}
	for _, object := range []client.Object{node, steered, edited} {
		errs = append(errs, api.Get(t.Context(), client.ObjectKeyFromObject(object), object))
	}
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	got, want := []any{node.Spec.Taints, len(steered.Annotations), edited.Annotations}, []any{[]corev1.Taint{own}, 0, map[string]string{corev1.PodDeletionCost: "100"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
