package takeover

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/phrase"
)

// exposedPods returns the pods whose only protection is an annotation that went with v1beta1.
func (t *Takeover) exposedPods(ctx context.Context, s *survey) ([]types.NamespacedName, error) {
	if !s.before(1, 0) {
		return nil, nil
	}
	var exposed []types.NamespacedName
	pods := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return t.cluster.Typed.CoreV1().Pods("").List(ctx, options)
	})
	err := pods.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		if pod := item.(*corev1.Pod); pod.Annotations[doNotEvict] == "true" && pod.Annotations[v1.AnnotationDoNotDisrupt] != "true" {
			exposed = append(exposed, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
		}
		return nil
	})
	return exposed, err
}

func (t *Takeover) protectPods(ctx context.Context, s *survey) error {
	exposed, err := t.exposedPods(ctx, s)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"true"}}}`, v1.AnnotationDoNotDisrupt)
	for _, pod := range exposed {
		if _, err := t.cluster.Typed.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, patching); err != nil {
			return fmt.Errorf("annotating pod %s: %w", pod, err)
		}
	}
	return nil
}

func (t *Takeover) podNotes(ctx context.Context, s *survey) []string {
	exposed, err := t.exposedPods(ctx, s)
	if err != nil {
		return []string{fmt.Sprintf("Pods could not be searched for %s: %v.", doNotEvict, err)}
	}
	var names []string
	for _, pod := range exposed {
		names = append(names, pod.String())
	}
	if len(names) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s no longer protects a pod. Those that have it get %s, but their successors will not until you edit the workloads: %s.",
		doNotEvict, v1.AnnotationDoNotDisrupt, phrase.Some(names))}
}
