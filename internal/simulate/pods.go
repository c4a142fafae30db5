package simulate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"joiner.dev/joiner/internal/engine/buffer"
	"joiner.dev/joiner/internal/engine/model"
)

// podGroup is the pods of one workload or buffer.
type podGroup struct {
	name string
	pods []*corev1.Pod
}

func (s *Scenario) addGroup(name string, pods []*corev1.Pod) {
	s.groups = append(s.groups, podGroup{name, pods})
	s.snapshot.Pending = append(s.snapshot.Pending, pods...)
}

func tooManyPods(where fmt.Stringer, total int) error {
	return fmt.Errorf("%s: this brings the input to %d pods, and the limit is %d; lower the replicas, or split the input", where, total, MaxPods)
}

func (s *Scenario) addWorkloads(in *input) error {
	var replicated []*workload
	total := 0
	daemonSets := map[types.NamespacedName]bool{}
	taken := map[types.UID]bool{}
	for _, w := range in.workloads {
		switch {
		case in.counted(w):
			s.skipped[w.document.Kind+" (counted with its owner)"]++
		case w.document.Kind == "DaemonSet":
			s.addDaemon(w.document.Name, w.prototype)
		case w.document.Kind == "Pod" && w.owner != nil && w.owner.Kind == "DaemonSet":
			if set := (types.NamespacedName{Namespace: w.prototype.Namespace, Name: w.owner.Name}); !daemonSets[set] {
				daemonSets[set] = true
				s.addDaemon(set.Name, unpinned(w.prototype))
			}
		default:
			if total += w.replicas; total > MaxPods {
				return tooManyPods(w.document, total)
			}
			if w.document.Kind == "Pod" {
				taken[podUID(w.prototype.Namespace, w.prototype.Name)] = true
			}
			replicated = append(replicated, w)
		}
	}
	volumes := volumeMaker{in.storage}
	for _, w := range replicated {
		pods := s.replicate(w, taken)
		for i, pod := range pods {
			volumes.addClaims(w, pod, i)
		}
		s.addGroup(w.String(), pods)
	}
	s.snapshot.Storage = in.storage
	if volumes.settle() {
		s.note("Some volume claims name no StorageClass and the input has no default one, so an EBS class that binds when the pod starts is assumed.")
	}
	return nil
}

func podUID(namespace, name string) types.UID { return types.UID(namespace + "/" + name) }

// replicate makes the workload's pods. They share the prototype's slices and maps, which keeps a large
// input small.
func (s *Scenario) replicate(w *workload, taken map[types.UID]bool) []*corev1.Pod {
	if w.document.Kind == "Pod" {
		w.prototype.UID = podUID(w.prototype.Namespace, w.prototype.Name)
		return []*corev1.Pod{w.prototype}
	}
	pods := make([]*corev1.Pod, w.replicas)
	for i := range pods {
		pods[i] = new(*w.prototype)
	}
	prefix := w.document.Name
	for {
		for i, pod := range pods {
			pod.Name = prefix + "-" + strconv.Itoa(i)
			pod.UID = podUID(pod.Namespace, pod.Name)
		}
		if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return taken[pod.UID] }) {
			break
		}
		prefix += "-" + strings.ToLower(w.document.Kind)
	}
	if prefix != w.document.Name {
		s.note("The pods of %s are named %s-0 and so on, because other pods have their usual names.", w, prefix)
	}
	for _, pod := range pods {
		taken[pod.UID] = true
	}
	return pods
}

func (s *Scenario) addDaemon(name string, prototype *corev1.Pod) {
	set := &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: prototype.Namespace, Name: name, UID: "DaemonSet/" + podUID(prototype.Namespace, name)},
		Spec:       appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: prototype.Labels}, Spec: prototype.Spec}},
	}
	s.snapshot.Daemons = append(s.snapshot.Daemons, model.DaemonPod(set, nil))
}

// unpinned removes the affinity with which a DaemonSet ties each of its pods to one node.
func unpinned(pod *corev1.Pod) *corev1.Pod {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = nil
	}
	return pod
}

func (s *Scenario) addBuffers(in *input) error {
	for _, b := range in.buffers {
		kind, name, err := buffer.Reference(b.object)
		if err != nil {
			return fmt.Errorf("%s: spec: %w", b.document, err)
		}
		group := fmt.Sprintf("CapacityBuffer %s/%s", b.object.Namespace, b.object.Name)
		shape, found := in.shapes[objectKey{kind, b.object.Namespace, name}]
		if !found {
			s.note("%s keeps no room, because its %s %s is not in the input.", group, kind, name)
			continue
		}
		pods, err := buffer.Pods(b.object, shape)
		if err != nil {
			return fmt.Errorf("%s: spec: %w", b.document, err)
		}
		if total := len(s.snapshot.Pending) + len(pods); total > MaxPods {
			return tooManyPods(b.document, total)
		}
		s.addGroup(group, pods)
	}
	return nil
}
