package kubelet

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WithholdJoins keeps instances from joining. Those that are waiting join once it is turned off.
func (f *Fleet) WithholdJoins(withhold bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.withholdJoins = withhold
}

// JoinErrors says, by instance id, why running instances have not joined.
func (f *Fleet) JoinErrors() map[string]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	reasons := map[string]string{}
	for id, running := range f.instances {
		if running.joinError != nil {
			reasons[id] = running.joinError.Error()
		}
	}
	return reasons
}

// ShrinkMemory gives nodes that join from now on less memory than their type usually has. If instance types
// are named, which may be patterns such as "c6g.*", it holds only for those. Zero undoes it.
func (f *Fleet) ShrinkMemory(percent float64, instanceTypes ...string) {
	if len(instanceTypes) == 0 {
		instanceTypes = []string{"*"}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, pattern := range instanceTypes {
		f.memoryShortfall[pattern] = percent
	}
}

// SetCondition has a node report a condition, as one that it has had for the given time.
func (f *Fleet) SetCondition(node string, name corev1.NodeConditionType, status corev1.ConditionStatus, since time.Duration) error {
	if status != corev1.ConditionTrue && status != corev1.ConditionFalse && status != corev1.ConditionUnknown {
		return fmt.Errorf("a condition is True, False or Unknown, not %q", status)
	}
	return f.change(node, func(k *kubelet) {
		k.report(corev1.NodeCondition{Type: name, Status: status, Reason: faultReason, LastTransitionTime: metav1.NewTime(time.Now().Add(-since))})
	})
}

// Silence hangs a node's kubelet: it renews no lease, starts no pod and finishes no deletion.
func (f *Fleet) Silence(node string, silenced bool) error {
	return f.change(node, func(k *kubelet) { k.silenced = silenced })
}

// ClearFaults undoes every fault of the fleet and its nodes. Nodes that joined small stay small.
func (f *Fleet) ClearFaults() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.withholdJoins = false
	clear(f.memoryShortfall)
	for _, k := range f.kubelets {
		k.silenced = false
		for name, condition := range k.conditions {
			// Conditions that are not the kubelet's own are those of a monitoring agent, and are healthy when True.
			if condition.Status != corev1.ConditionTrue {
				k.report(corev1.NodeCondition{Type: name, Status: corev1.ConditionTrue, Reason: faultReason})
			}
		}
		for _, condition := range healthy {
			k.report(condition)
		}
		f.wake(k.name)
	}
}

func (f *Fleet) change(node string, edit func(*kubelet)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	k := f.kubelets[node]
	if k == nil {
		return fmt.Errorf("no running node is called %q; `kubectl get nodes` lists them", node)
	}
	edit(k)
	f.wake(node)
	return nil
}
