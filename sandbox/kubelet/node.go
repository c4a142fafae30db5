package kubelet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/sandbox/awssim"
)

// leaseInterval leaves room for two lost renewals within the controller manager's grace period.
const leaseInterval = 13 * time.Second

var healthy = []corev1.NodeCondition{
	{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory"},
	{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure"},
	{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientPID"},
	{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "kubelet is posting ready status"},
}

// kubelet is one node's state.
type kubelet struct {
	name string
	uid  types.UID
	ip   string
	// instanceID is empty for a node that has no instance.
	instanceID string
	// trusted is the bundle of certificate authorities in the instance's user data, if that has one.
	trusted []byte
	// fault is that of the instance's image.
	fault awssim.ImageFault

	// The rest is guarded by Fleet.mu.
	conditions map[corev1.NodeConditionType]corev1.NodeCondition
	// ceded are the conditions that someone else has set, which the kubelet then leaves alone. overdue are those that it must write whatever it finds.
	ceded, overdue   sets.Set[corev1.NodeConditionType]
	silenced, denied bool
}

// AddNode registers a Ready node that has no instance, and runs its pods until the Fleet stops.
func (f *Fleet) AddNode(ctx context.Context, node *corev1.Node) error {
	added, err := f.register(ctx, f.client, node.DeepCopy(), awssim.Instance{}, 0)
	if err == nil {
		go f.run(f.ctx, added)
	}
	return err
}

// register creates the Node, or finds the one that an earlier attempt or an earlier boot made.
func (f *Fleet) register(ctx context.Context, as kubernetes.Interface, node *corev1.Node, machine awssim.Instance, volumeSlots int) (*kubelet, error) {
	k := &kubelet{
		name: node.Name, instanceID: machine.ID, fault: machine.Image.Fault, conditions: map[corev1.NodeConditionType]corev1.NodeCondition{},
		ceded: sets.New[corev1.NodeConditionType](), overdue: sets.New[corev1.NodeConditionType](),
	}
	for _, condition := range healthy {
		k.conditions[condition.Type] = condition
		setCondition(node, condition)
	}
	if len(node.Status.Addresses) > 0 && node.Status.Addresses[0].Type == corev1.NodeInternalIP {
		k.ip = node.Status.Addresses[0].Address
	}
	live, err := as.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) && machine.ID != "" {
		live, err = f.client.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
		if err == nil && slices.ContainsFunc(live.Spec.Taints, isShutdownTaint) {
			live.Spec.Taints = slices.DeleteFunc(live.Spec.Taints, isShutdownTaint)
			live, err = f.client.CoreV1().Nodes().Update(ctx, live, metav1.UpdateOptions{})
		}
	}
	if err != nil {
		return nil, fmt.Errorf("registering node %s: %w", node.Name, err)
	}
	k.uid = live.UID
	if volumeSlots > 0 {
		if err := f.registerVolumeDriver(ctx, k, volumeSlots); err != nil {
			return nil, err
		}
	}
	f.mu.Lock()
	f.kubelets[k.name] = k
	f.mu.Unlock()
	f.wake(k.name)
	return k, nil
}

// run keeps a registered node alive until ctx ends.
func (f *Fleet) run(ctx context.Context, k *kubelet) {
	for pause := time.Duration(0); sleep(ctx, pause); pause = wait.Jitter(leaseInterval, 0.1) {
		f.checkAccess(k)
		if f.active(k.name) != nil {
			f.report(k.name, f.renewLease(ctx, k))
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.kubelets[k.name] == k {
		delete(f.kubelets, k.name)
	}
}

// checkAccess cuts a kubelet off for as long as its role has no access entry, or an authority that it does not trust signs.
func (f *Fleet) checkAccess(k *kubelet) {
	if k.instanceID == "" {
		return
	}
	_, err := f.options.Cloud.AuthenticateInstance(f.options.Cluster.Name, k.instanceID)
	if signer, _ := f.options.Cloud.SigningAuthority(f.options.Cluster.Name); err == nil && len(k.trusted) > 0 && !bytes.Contains(k.trusted, bytes.TrimSpace(signer)) {
		err = errors.New("the API server's certificate is signed by an authority that the node does not trust")
	}
	f.mu.Lock()
	changed := k.denied != (err != nil)
	k.denied = err != nil
	f.mu.Unlock()
	if changed {
		f.report(k.name, err)
		f.wake(k.name)
	}
}

// active returns the node's kubelet if it is alive and can reach the cluster.
func (f *Fleet) active(node string) *kubelet {
	f.mu.Lock()
	defer f.mu.Unlock()
	if k := f.kubelets[node]; k != nil && !k.silenced && !k.denied {
		return k
	}
	return nil
}

// wake has a kubelet look at its Node and its pods again.
func (f *Fleet) wake(node string) {
	f.nodes.queue.Add(node)
	keys, _ := f.pods.informer.GetIndexer().IndexKeys(byNode, node)
	for _, key := range keys {
		f.pods.queue.Add(key)
	}
}

func (k *kubelet) owner() []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: k.name, UID: k.uid}}
}

func (f *Fleet) renewLease(ctx context.Context, k *kubelet) error {
	leases := f.client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	now := metav1.NowMicro()
	patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, now.UTC().Format(metav1.RFC3339Micro))
	_, err := leases.Patch(ctx, k.name, types.MergePatchType, patch, metav1.PatchOptions{})
	if !apierrors.IsNotFound(err) {
		return err
	}
	// A kubelet does not register again after its Node is deleted.
	if _, err := f.client.CoreV1().Nodes().Get(ctx, k.name, metav1.GetOptions{}); err != nil {
		return err
	}
	_, err = leases.Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: k.name, OwnerReferences: k.owner()},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &k.name, LeaseDurationSeconds: ptr.To[int32](40), RenewTime: &now},
	}, metav1.CreateOptions{})
	return err
}

// faultReason marks the conditions that the sandbox's own faults have set or mended.
const faultReason = "SandboxFault"

// cede takes over the conditions that a person or a test has written. Only the controller manager's are overruled.
func (k *kubelet) cede(node *corev1.Node) {
	for _, live := range node.Status.Conditions {
		own, owned := k.conditions[live.Type]
		written := live.Reason == faultReason || slices.ContainsFunc(healthy, func(c corev1.NodeCondition) bool { return c.Reason == live.Reason && c.Status == live.Status })
		switch {
		case !owned, strings.HasPrefix(live.Reason, "NodeStatus"):
		case live.Status == own.Status:
			k.overdue.Delete(live.Type)
		case !k.overdue.Has(live.Type) && (!written || k.ceded.Has(live.Type)):
			k.conditions[live.Type] = live
			k.ceded.Insert(live.Type)
		}
	}
}

// report has the kubelet write a condition, whoever set it last.
func (k *kubelet) report(condition corev1.NodeCondition) {
	k.conditions[condition.Type] = condition
	k.ceded.Delete(condition.Type)
	k.overdue.Insert(condition.Type)
}

// syncNode puts back the conditions that the kubelet owns.
func (f *Fleet) syncNode(node *corev1.Node) error {
	k := f.active(node.Name)
	if k == nil || k.uid != node.UID {
		return nil
	}
	f.mu.Lock()
	k.cede(node)
	conditions := maps.Clone(k.conditions)
	f.mu.Unlock()
	node = node.DeepCopy()
	changed := false
	for _, name := range slices.Sorted(maps.Keys(conditions)) {
		changed = setCondition(node, conditions[name]) || changed
	}
	if !changed {
		return nil
	}
	_, err := f.client.CoreV1().Nodes().UpdateStatus(f.ctx, node, metav1.UpdateOptions{})
	return err
}

// setCondition reports whether the condition's status, or a transition time that was given, is new.
func setCondition(node *corev1.Node, wanted corev1.NodeCondition) bool {
	at := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == wanted.Type })
	if at < 0 {
		at, node.Status.Conditions = len(node.Status.Conditions), append(node.Status.Conditions, corev1.NodeCondition{})
	}
	current := node.Status.Conditions[at]
	dated := !wanted.LastTransitionTime.IsZero()
	if current.Status == wanted.Status && (!dated || current.LastTransitionTime.Unix() == wanted.LastTransitionTime.Unix()) {
		return false
	}
	wanted.LastHeartbeatTime = metav1.Now()
	if !dated {
		wanted.LastTransitionTime = wanted.LastHeartbeatTime
	}
	node.Status.Conditions[at] = wanted
	return true
}
