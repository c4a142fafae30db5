package provisioning

import (
	"fmt"
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
	"joiner.dev/joiner/test/servicestest"
)

// world plays the scheduler, EC2 and the kubelets for a provisioner.
type world struct {
	*servicestest.World
	t           testing.TB
	provisioner *provisioner
	pods        int
}

func newWorld(t testing.TB) *world {
	w := &world{World: servicestest.New(t), t: t}
	w.Types = []*model.InstanceType{servicestest.InstanceType("m.large", 4, 16, 1)}
	w.provisioner = newProvisioner(w.Services)
	return w
}

func (w *world) restart() {
	w.Restart()
	w.provisioner = newProvisioner(w.Services)
}

// pending adds pods of a ReplicaSet that the scheduler has found no node for.
func (w *world) pending(owner string, count int, cpu, memory string) []*corev1.Pod {
	pods := make([]*corev1.Pod, count)
	for i := range pods {
		w.pods++
		pods[i] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "default", Name: fmt.Sprintf("%s-%03d", owner, w.pods), UID: uuid.NewUUID(), CreationTimestamp: metav1.NewTime(w.Time.Now()),
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: owner, UID: types.UID(owner), Controller: new(true)}},
			},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)},
			}}}},
			Status: corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "0/1 nodes are available."},
			}},
		}
		w.Cluster.Observe(pods[i])
	}
	return pods
}

func (w *world) bind(node string, pods ...*corev1.Pod) {
	for _, pod := range pods {
		bound := pod.DeepCopy()
		bound.Spec.NodeName, bound.Status = node, corev1.PodStatus{Phase: corev1.PodRunning}
		w.Cluster.Observe(bound)
	}
}

// round runs the provisioner after some time has passed.
func (w *world) round(after time.Duration) {
	w.t.Helper()
	w.Time.Step(after)
	w.Must(w.provisioner.round(w.t.Context()))
}

// rounds runs the provisioner at an interval, and calls between before each round.
func (w *world) rounds(total, interval time.Duration, between func()) {
	w.t.Helper()
	for range total / interval {
		if between != nil {
			between()
		}
		w.round(interval)
	}
}

func (w *world) claims() []*v1.NodeClaim {
	var list v1.NodeClaimList
	w.Must(w.Reader.List(w.t.Context(), &list))
	var claims []*v1.NodeClaim
	for i := range list.Items {
		if list.Items[i].DeletionTimestamp == nil {
			claims = append(claims, &list.Items[i])
		}
	}
	return claims
}

func (w *world) requireClaims(want int, when string) []*v1.NodeClaim {
	w.t.Helper()
	claims := w.claims()
	if len(claims) != want {
		w.t.Fatalf("%s: there are %d claims, want %d", when, len(claims), want)
	}
	return claims
}

// join launches the claim's cheapest option and has a Node of the claim's name join, not yet initialized.
func (w *world) join(claim *v1.NodeClaim, edits ...func(*corev1.Node)) *corev1.Node {
	w.t.Helper()
	kind := solver.LaunchOptions(claim, w.Types)[0].InstanceType
	claim.Labels[corev1.LabelInstanceTypeStable] = kind.Name
	w.Must(w.Client.Update(w.t.Context(), claim))
	claim.Status = v1.NodeClaimStatus{ProviderID: "aws:///zone-a/" + claim.Name, NodeName: claim.Name, Capacity: kind.Capacity, Allocatable: kind.Allocatable}
	condition.SetTrue(claim, v1.ConditionLaunched, w.Time.Now())
	condition.SetTrue(claim, v1.ConditionRegistered, w.Time.Now())
	w.Must(w.Client.Status().Update(w.t.Context(), claim))
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: claim.Name, Labels: maps.Clone(claim.Labels), UID: uuid.NewUUID(), CreationTimestamp: metav1.NewTime(w.Time.Now())},
		Spec:       corev1.NodeSpec{ProviderID: claim.Status.ProviderID},
		Status: corev1.NodeStatus{
			Capacity: kind.Capacity.DeepCopy(), Allocatable: kind.Allocatable.DeepCopy(),
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	for _, edit := range edits {
		edit(node)
	}
	w.Cluster.Observe(node)
	return node
}

// boot brings the claim's node all the way up.
func (w *world) boot(claim *v1.NodeClaim, edits ...func(*corev1.Node)) {
	w.t.Helper()
	w.join(claim, append(edits, func(node *corev1.Node) { node.Labels[v1.LabelInitialized] = "true" })...)
	condition.SetTrue(claim, v1.ConditionInitialized, w.Time.Now())
	w.Must(w.Client.Status().Update(w.t.Context(), claim))
}

// bootAll boots the claims that have not launched, and returns them.
func (w *world) bootAll(edits ...func(*corev1.Node)) (booted []*v1.NodeClaim) {
	w.t.Helper()
	for _, claim := range w.Cluster.Claims() {
		if claim.Status.ProviderID == "" && claim.DeletionTimestamp == nil {
			booted = append(booted, claim.DeepCopy())
			w.boot(booted[len(booted)-1], edits...)
		}
	}
	return booted
}
