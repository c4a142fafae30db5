package eligibility

import corev1 "k8s.io/api/core/v1"

// Covers reports whether any PodDisruptionBudget selects the pod.
func (p *PDBs) Covers(pod *corev1.Pod) bool { return len(p.matching(pod)) > 0 }
