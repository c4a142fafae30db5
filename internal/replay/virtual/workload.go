package virtual

import (
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/podtemplate"
)

// workload is an object with a controller that makes pods.
type workload interface {
	base() *workloadBase
	// sync creates and deletes pods to match the object.
	sync(c *Cluster)
}

type workloadBase struct {
	key
	uid      types.UID
	template *corev1.PodTemplateSpec
	// replicas is the scale that PodDisruptionBudgets and buffers see.
	replicas int
	minReady time.Duration
	// serves is set if the workload is meant to keep a ready pod at all times.
	serves bool

	// revisions hold its pods, oldest first. The last is that of the template.
	revisions []*podGroup
	// detached has a group for each pod that has been taken out of its ReplicaSet.
	detached        []*podGroup
	queued, deleted bool
}

func (w *workloadBase) base() *workloadBase { return w }

func (w *workloadBase) current() *podGroup { return w.revisions[len(w.revisions)-1] }

func (w *workloadBase) sum(count func(*podGroup) int) (total int) {
	for _, revision := range w.revisions {
		total += count(revision)
	}
	return total
}

// ready counts the pods that serve, detached ones too.
func (w *workloadBase) ready() int {
	ready := w.sum(func(g *podGroup) int { return g.ready })
	for _, group := range w.detached {
		ready += group.ready
	}
	return ready
}

// pods returns all the workload's pods, those that are terminating too.
func (w *workloadBase) pods() []*pod {
	var pods []*pod
	for _, revision := range w.revisions {
		pods = append(pods, revision.pods...)
	}
	return pods
}

func (c *Cluster) applyWorkload(object model.Object) error {
	k := keyOf(object)
	w := c.workloads[k]
	var template *corev1.PodTemplateSpec
	replicas, revisionLabel := new(int32(0)), ""
	switch object := object.(type) {
	case *appsv1.Deployment:
		if w == nil {
			c.deployments = append(c.deployments, existing[deployment](&w))
		}
		d := existing[deployment](&w)
		d.strategy, d.paused, d.minReady, d.serves = object.Spec.Strategy, object.Spec.Paused, seconds(object.Spec.MinReadySeconds), true
		template, replicas, revisionLabel = &object.Spec.Template, object.Spec.Replicas, appsv1.DefaultDeploymentUniqueLabelKey
	case *appsv1.ReplicaSet:
		existing[replicaSet](&w).serves = true
		template, replicas = &object.Spec.Template, object.Spec.Replicas
	case *appsv1.StatefulSet:
		s := existing[statefulSet](&w)
		s.spec, s.minReady, s.serves = &object.Spec, seconds(object.Spec.MinReadySeconds), true
		template, replicas, revisionLabel = &object.Spec.Template, object.Spec.Replicas, appsv1.ControllerRevisionHashLabelKey
	case *appsv1.DaemonSet:
		if w == nil {
			c.daemonSets = append(c.daemonSets, existing[daemonSet](&w))
		}
		template = &object.Spec.Template
	case *batchv1.Job:
		existing[job](&w).spec = &object.Spec
		template = &object.Spec.Template
	case *corev1.Pod:
		existing[barePod](&w)
		template = &corev1.PodTemplateSpec{ObjectMeta: object.ObjectMeta, Spec: object.Spec}
	case *corev1.PodTemplate:
		existing[podTemplate](&w)
		template = &object.Template
	default:
		return fmt.Errorf("a replay has no controller for %s", k.kind)
	}
	b := w.base()
	if b.uid == "" {
		var identity metav1.ObjectMeta
		c.create(&identity)
		b.key, b.uid, c.workloads[k] = k, identity.UID, w
	}
	b.replicas = int(ptr.Deref(replicas, 1))
	if b.template == nil || !reflect.DeepEqual(b.template, template) {
		b.template = template
		if err := c.addRevision(w, revisionLabel); err != nil {
			return err
		}
	}
	for _, revision := range b.revisions {
		revision.touchBudgets()
	}
	if d, isDeployment := w.(*deployment); isDeployment {
		d.object = new(*object.(*appsv1.Deployment))
		d.object.UID = b.uid
	}
	if set, isDaemon := w.(*daemonSet); isDaemon {
		set.object = object.(*appsv1.DaemonSet).DeepCopy()
		set.object.UID = b.uid
	}
	c.enqueue(w)
	return nil
}

// existing returns the workload as its own type, and first makes one if there is none.
func existing[T any, P interface {
	*T
	workload
}](w *workload) P {
	if *w == nil {
		*w = P(new(T))
	}
	return (*w).(P)
}

func seconds(count int32) time.Duration { return time.Duration(count) * time.Second }

// addRevision makes the template the current revision. One that was current before and still has pods is taken up again.
func (c *Cluster) addRevision(w workload, revisionLabel string) error {
	b := w.base()
	text, _ := b.template.Marshal()
	hash := strconv.FormatUint(uint64(crc32.ChecksumIEEE(text)), 36)
	b.revisions = slices.DeleteFunc(b.revisions, func(revision *podGroup) bool { return len(revision.pods) == 0 })
	if i := slices.IndexFunc(b.revisions, func(revision *podGroup) bool { return revision.hash == hash }); i >= 0 {
		revision := b.revisions[i]
		b.revisions = append(slices.Delete(b.revisions, i, i+1), revision)
		return nil
	}

	prototype := podtemplate.Pod(b.namespace, b.template)
	owner := metav1.OwnerReference{Kind: b.kind, Name: b.name, UID: b.uid, Controller: new(true)}
	if b.kind == "Deployment" {
		owner.Kind, owner.Name, owner.UID = "ReplicaSet", b.name+"-"+hash, b.uid+types.UID(hash)
	}
	if b.kind != "Pod" {
		prototype.OwnerReferences, prototype.GenerateName = []metav1.OwnerReference{owner}, owner.Name+"-"
	}
	if revisionLabel != "" {
		metav1.SetMetaDataLabel(&prototype.ObjectMeta, revisionLabel, hash)
	} else if b.kind == "Job" {
		metav1.SetMetaDataLabel(&prototype.ObjectMeta, batchv1.JobNameLabel, b.name)
	}
	group, err := c.newGroup(w, prototype)
	if err != nil {
		return err
	}
	group.hash, b.revisions = hash, append(b.revisions, group)
	return nil
}

func (c *Cluster) deleteWorkload(k key) bool {
	w := c.workloads[k]
	if w == nil {
		return false
	}
	delete(c.workloads, k)
	c.daemonSets = slices.DeleteFunc(c.daemonSets, func(set *daemonSet) bool { return set.key == k })
	c.deployments = slices.DeleteFunc(c.deployments, func(d *deployment) bool { return d.key == k })
	w.base().deleted, w.base().replicas = true, 0
	for _, group := range slices.Clone(w.base().detached) {
		c.deletePod(group.pods[0], group.grace)
	}
	for _, p := range w.base().pods() {
		c.deletePod(p, p.group.grace)
	}
	return true
}

// podTemplate makes no pods. A buffer may take its shape.
type podTemplate struct{ workloadBase }

func (*podTemplate) sync(*Cluster) {}

// barePod is made once, and nothing makes it again.
type barePod struct {
	workloadBase
	created bool
}

func (b *barePod) sync(c *Cluster) {
	if !b.created {
		b.created = true
		c.createPod(b.current(), b.name)
	} else if len(b.pods()) == 0 {
		c.deleteWorkload(b.key)
	}
}
