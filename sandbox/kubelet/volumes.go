package kubelet

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	ebsDriver     = "ebs.csi.aws.com"
	ebsZoneLabel  = "topology.ebs.csi.aws.com/zone"
	provisionedBy = "pv.kubernetes.io/provisioned-by"
)

func (f *Fleet) registerVolumeDriver(ctx context.Context, k *kubelet, slots int) error {
	_, err := f.client.StorageV1().CSINodes().Create(ctx, &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: k.name, OwnerReferences: k.owner()},
		Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{
			Name: ebsDriver, NodeID: k.instanceID,
			TopologyKeys: []string{ebsZoneLabel, corev1.LabelTopologyZone, corev1.LabelOSStable},
			Allocatable:  &storagev1.VolumeNodeResources{Count: ptr.To(int32(slots))},
		}}},
	}, metav1.CreateOptions{})
	return ignoreExisting(err)
}

// provisionVolume makes a volume for a claim that the controller manager has handed to the EBS driver.
func (f *Fleet) provisionVolume(claim *corev1.PersistentVolumeClaim) error {
	if claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil || claim.Annotations["volume.kubernetes.io/storage-provisioner"] != ebsDriver {
		return nil
	}
	class, err := f.client.StorageV1().StorageClasses().Get(f.ctx, ptr.Deref(claim.Spec.StorageClassName, ""), metav1.GetOptions{})
	if err != nil {
		return err
	}
	zone, err := f.zoneFor(claim, class)
	if err != nil || zone == "" {
		return err
	}
	_, err = f.client.CoreV1().PersistentVolumes().Create(f.ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "pvc-" + string(claim.UID), Annotations: map[string]string{provisionedBy: ebsDriver}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      claim.Spec.Resources.Requests,
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: ptr.Deref(class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete),
			ClaimRef:                      &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
				Driver: ebsDriver, VolumeHandle: fmt.Sprintf("vol-%.17s", strings.ReplaceAll(string(claim.UID), "-", "")),
			}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}},
			}}}},
		},
	}, metav1.CreateOptions{})
	return ignoreExisting(err)
}

// zoneFor returns "" while the claim still waits for the scheduler.
func (f *Fleet) zoneFor(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) (string, error) {
	if name := claim.Annotations["volume.kubernetes.io/selected-node"]; name != "" {
		node, err := f.client.CoreV1().Nodes().Get(f.ctx, name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		return node.Labels[corev1.LabelTopologyZone], nil
	}
	if ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer {
		return "", nil
	}
	for _, term := range class.AllowedTopologies {
		for _, requirement := range term.MatchLabelExpressions {
			if requirement.Key == corev1.LabelTopologyZone || requirement.Key == ebsZoneLabel {
				return requirement.Values[0], nil
			}
		}
	}
	return f.options.Zone, nil
}

func (f *Fleet) reclaimVolume(volume *corev1.PersistentVolume) error {
	if volume.Status.Phase != corev1.VolumeReleased || volume.DeletionTimestamp != nil || volume.Annotations[provisionedBy] != ebsDriver ||
		volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return nil
	}
	return f.client.CoreV1().PersistentVolumes().Delete(f.ctx, volume.Name, metav1.DeleteOptions{})
}

func (f *Fleet) attachVolume(attachment *storagev1.VolumeAttachment) error {
	if attachment.Spec.Attacher != ebsDriver || attachment.Status.Attached {
		return nil
	}
	attachment = attachment.DeepCopy()
	attachment.Status.Attached = true
	_, err := f.client.StorageV1().VolumeAttachments().UpdateStatus(f.ctx, attachment, metav1.UpdateOptions{})
	return err
}

func ignoreExisting(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
