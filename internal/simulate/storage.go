package simulate

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/manifest"
	"joiner.dev/joiner/internal/validation"
)

const (
	annotationDefaultClass  = "storageclass.kubernetes.io/is-default-class"
	annotationBindCompleted = "pv.kubernetes.io/bind-completed"
	// assumedClass cannot be the name of a real class.
	assumedClass = "(assumed)"
)

func (in *input) readVolume(document *manifest.Document, volume *corev1.PersistentVolume) error {
	in.storage.Volumes[volume.Name] = volume
	if volume.Spec.NodeAffinity == nil {
		return nil
	}
	return document.Invalid(validation.NodeSelector(volume.Spec.NodeAffinity.Required, field.NewPath("spec", "nodeAffinity", "required")))
}

func (in *input) readClaim(_ *manifest.Document, claim *corev1.PersistentVolumeClaim) error {
	in.storage.Claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = claim
	return nil
}

func (in *input) readStorageClass(document *manifest.Document, class *storagev1.StorageClass) error {
	if class.VolumeBindingMode == nil {
		class.VolumeBindingMode = new(storagev1.VolumeBindingImmediate)
	}
	in.storage.Classes[class.Name] = class
	return document.Invalid(validation.OneOf(*class.VolumeBindingMode, field.NewPath("volumeBindingMode"), storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer))
}

// volumeMaker does to claims what the cluster's controllers would do before pods are scheduled.
type volumeMaker struct{ model.Storage }

// addClaims creates the claims of a workload's i-th pod, unless the input has them.
func (m volumeMaker) addClaims(w *workload, pod *corev1.Pod, i int) {
	if len(w.claimTemplates) > 0 {
		pod.Spec.Volumes = slices.Clone(pod.Spec.Volumes)
	}
	for _, template := range w.claimTemplates {
		name := fmt.Sprintf("%s-%s-%d", template.Name, w.document.Name, w.firstOrdinal+i)
		m.ensureClaim(pod.Namespace, name, template.Annotations, template.Spec)
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == template.Name })
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
			Name:         template.Name,
			VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}},
		})
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil {
			template := volume.Ephemeral.VolumeClaimTemplate
			claim := m.ensureClaim(pod.Namespace, pod.Name+"-"+volume.Name, template.Annotations, template.Spec)
			claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))}
		}
	}
}

func (m volumeMaker) ensureClaim(namespace, name string, annotations map[string]string, spec corev1.PersistentVolumeClaimSpec) *corev1.PersistentVolumeClaim {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	if m.Claims[key] == nil {
		m.Claims[key] = &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: maps.Clone(annotations)},
			Spec:       spec,
		}
	}
	return m.Claims[key]
}

// settle binds the claims and volumes that name each other, and gives the default class to claims
// that name none. It reports whether it had to make that class up.
func (m volumeMaker) settle() (assumed bool) {
	for _, name := range slices.Sorted(maps.Keys(m.Volumes)) {
		if ref := m.Volumes[name].Spec.ClaimRef; ref != nil {
			if claim := m.Claims[types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}]; claim != nil && claim.Spec.VolumeName == "" {
				claim.Spec.VolumeName = name
			}
		}
	}
	defaultClass := m.defaultClass()
	for _, claim := range m.Claims {
		switch legacyClass, hasLegacyClass := claim.Annotations[corev1.BetaStorageClassAnnotation]; {
		case claim.Spec.VolumeName != "":
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, annotationBindCompleted, "yes")
		case hasLegacyClass:
			claim.Spec.StorageClassName = &legacyClass
		case claim.Spec.StorageClassName == nil:
			claim.Spec.StorageClassName = &defaultClass
			assumed = defaultClass == assumedClass
		}
	}
	if assumed {
		m.Classes[assumedClass] = &storagev1.StorageClass{
			ObjectMeta:        metav1.ObjectMeta{Name: assumedClass},
			Provisioner:       "ebs.csi.aws.com",
			VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		}
	}
	return assumed
}

// defaultClass picks as Kubernetes does among several: the newest, then the first by name.
func (m volumeMaker) defaultClass() string {
	var chosen *storagev1.StorageClass
	for _, name := range slices.Sorted(maps.Keys(m.Classes)) {
		class := m.Classes[name]
		if class.Annotations[annotationDefaultClass] == "true" && (chosen == nil || class.CreationTimestamp.After(chosen.CreationTimestamp.Time)) {
			chosen = class
		}
	}
	if chosen == nil {
		return assumedClass
	}
	return chosen.Name
}
