package solver

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// podQuery is a rule's choice of pods, as written.
type podQuery struct {
	namespaces        []string
	namespaceSelector *metav1.LabelSelector
	selector          *metav1.LabelSelector
}

func withLabelKeys(selector *metav1.LabelSelector, pod *corev1.Pod, keys []string, operator metav1.LabelSelectorOperator) *metav1.LabelSelector {
	if selector == nil || len(keys) == 0 {
		return selector
	}
	selector = selector.DeepCopy()
	for _, key := range keys {
		if value, set := pod.Labels[key]; set {
			selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
		}
	}
	return selector
}

func (q podQuery) appendKey(key []byte) []byte {
	for _, namespace := range q.namespaces {
		key = appendText(key, namespace)
	}
	for _, selector := range []*metav1.LabelSelector{q.namespaceSelector, q.selector} {
		key = append(key, '|')
		if selector != nil {
			key = appendMessage(key, selector)
		}
	}
	return append(key, '|')
}

// podSelector is a compiled podQuery.
type podSelector struct {
	namespaces []string
	// namespaceSelector is nil when only the listed namespaces count.
	namespaceSelector labels.Selector
	selector          labels.Selector
}

func (q podQuery) compile() podSelector {
	convert := func(written *metav1.LabelSelector) labels.Selector {
		selector, err := metav1.LabelSelectorAsSelector(written)
		if err != nil {
			return labels.Nothing()
		}
		return selector
	}
	compiled := podSelector{namespaces: q.namespaces, selector: convert(q.selector)}
	if q.namespaceSelector != nil {
		compiled.namespaceSelector = convert(q.namespaceSelector)
	}
	return compiled
}
