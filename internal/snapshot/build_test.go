package snapshot

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

func noTypes(*awsv1.EC2NodeClass) model.Pool { return model.Pool{} }

func newPod(name, node string, edits ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}}, Spec: corev1.PodSpec{NodeName: node}}
	if node == "" {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
	}
	for _, edit := range edits {
		edit(pod)
	}
	return pod
}

func newClaim(name, providerID string) *v1.NodeClaim {
	return &v1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1.NodeClaimSpec{NodeClassRef: v1.EC2NodeClassRef("default")},
		Status:     v1.NodeClaimStatus{ProviderID: providerID},
	}
}

func newNode(name, providerID string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{ProviderID: providerID}}
}

func TestBuild(t *testing.T) {
	daemon := func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "agent", Controller: new(true)}}
	}
	leaving, foreign := newClaim("leaving", "id-2"), newClaim("foreign", "id-3")
	leaving.DeletionTimestamp, foreign.Spec.NodeClassRef.Kind = new(metav1.Now()), "Other"
	objects := Objects{
		Claims: []*v1.NodeClaim{newClaim("joined", "id-1"), leaving, foreign, newClaim("unlaunched", "")},
		Nodes:  []*corev1.Node{newNode("node-1", "id-1"), newNode("node-2", "id-2"), newNode("node-3", "id-3"), newNode("bare", ""), newNode("twin", "id-1")},
		Pods: []*corev1.Pod{
			newPod("waiting", ""),
			newPod("unseen", "", func(pod *corev1.Pod) { pod.Status.Conditions = nil }),
			newPod("gated", "", func(pod *corev1.Pod) { pod.Status.Conditions[0].Reason = corev1.PodReasonSchedulingGated }),
			newPod("preempting", "", func(pod *corev1.Pod) { pod.Status.NominatedNodeName = "node-1" }),
			newPod("deleted", "", func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.Now()) }),
			newPod("waiting-daemon", "", daemon),
			newPod("staying", "node-1"),
			newPod("moving", "node-2"),
			newPod("leaving-daemon", "node-2", daemon),
			newPod("pinned", "node-2", func(pod *corev1.Pod) { pod.Annotations = map[string]string{v1.AnnotationDoNotDisrupt: "true"} }),
			newPod("budgeted", "node-2"),
		},
		Budgets: []*policyv1.PodDisruptionBudget{{Spec: policyv1.PodDisruptionBudgetSpec{
			MaxUnavailable: new(intstr.FromInt32(0)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"name": "budgeted"}},
		}}},
		CSINodes: []*storagev1.CSINode{{ObjectMeta: metav1.ObjectMeta{Name: "node-1"}, Spec: storagev1.CSINodeSpec{
			Drivers: []storagev1.CSINodeDriver{{Name: "ebs", Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(5))}}, {Name: "unlimited"}},
		}}},
	}
	now := time.Now()
	snapshot := Build(objects, noTypes, now)

	var pending, nodes []string
	for _, pod := range snapshot.Pending {
		pending = append(pending, pod.Name)
	}
	for _, node := range snapshot.Nodes {
		nodes = append(nodes, fmt.Sprintf("%s node=%t claim=%t removing=%t pods=%d %v claimedBy=%s", node.Name, node.Node != nil, node.Claim != nil, node.Removing, len(node.Pods), node.VolumeLimits, node.ClaimedBy))
	}
	if diff := cmp.Diff([]string{"moving", "waiting"}, pending); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{
		"bare node=true claim=false removing=false pods=0 map[] claimedBy=",
		"joined node=true claim=true removing=false pods=1 map[ebs:5] claimedBy=",
		"leaving node=true claim=true removing=true pods=4 map[] claimedBy=",
		"node-3 node=true claim=false removing=false pods=0 map[] claimedBy=foreign",
		"twin node=true claim=false removing=false pods=0 map[] claimedBy=joined",
		"unlaunched node=false claim=true removing=false pods=0 map[] claimedBy=",
	}, nodes); diff != "" {
		t.Error(diff)
	}

	slices.Reverse(objects.Claims)
	slices.Reverse(objects.Nodes)
	slices.Reverse(objects.Pods)
	if diff := cmp.Diff(snapshot, Build(objects, noTypes, now), cmpopts.IgnoreFields(model.Snapshot{}, "Unbound")); diff != "" {
		t.Errorf("the order of the lists matters: %s", diff)
	}

	leaving.Annotations = map[string]string{model.AnnotationReclaimTime: "2030-01-01T00:02:00Z"}
	pending = nil
	for _, pod := range Build(objects, noTypes, now).Pending {
		pending = append(pending, pod.Name)
	}
	if diff := cmp.Diff([]string{"budgeted", "moving", "pinned", "waiting"}, pending); diff != "" {
		t.Errorf("after a spot notice: %s", diff)
	}
}

func TestTrimKeepsWhatDecisionsRead(t *testing.T) {
	cpu := func(amount string) corev1.ResourceRequirements {
		return corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}}
	}
	pod := newPod("p", "n", func(pod *corev1.Pod) {
		pod.Annotations = map[string]string{v1.AnnotationDoNotDisrupt: "true", corev1.PodDeletionCost: "5", corev1.MirrorPodAnnotationKey: "x", "example.com/large": "..."}
		pod.Spec.InitContainers = []corev1.Container{{Name: "sidecar", RestartPolicy: new(corev1.ContainerRestartPolicyAlways), Resources: cpu("1")}}
		pod.Spec.Containers = []corev1.Container{
			{Name: "shrinking", Resources: cpu("1"), Env: []corev1.EnvVar{{Name: "SECRET"}}, Ports: []corev1.ContainerPort{{ContainerPort: 1}, {ContainerPort: 2, HostPort: 2}}},
			{Name: "steady", Resources: cpu("1")},
		}
		pod.Spec.Volumes = []corev1.Volume{{Name: "token"}, {Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "shrinking", Resources: new(cpu("3"))}, {Name: "steady", Resources: new(cpu("1"))}}
	})
	trimmed := pod.DeepCopy()
	if _, err := Trim(trimmed); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(model.PodRequests(pod), model.PodRequests(trimmed)); diff != "" {
		t.Errorf("the requests changed: %s", diff)
	}
	main := trimmed.Spec.Containers[0]
	if len(trimmed.Annotations) != 3 || main.Env != nil || len(main.Ports) != 1 || len(trimmed.Spec.Volumes) != 1 || len(trimmed.Status.ContainerStatuses) != 1 {
		t.Errorf("the trimmed pod is %v", trimmed)
	}
	again, _ := Trim(trimmed.DeepCopy())
	if diff := cmp.Diff(trimmed, again); diff != "" {
		t.Errorf("trimming twice: %s", diff)
	}
}
