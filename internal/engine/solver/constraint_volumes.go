package solver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"joiner.dev/joiner/internal/engine/model"
)

// A pod's volumes must be usable from its node, and within the node's attach limits. The first
// becomes further node affinity terms, and the second a resource for each CSI driver, so those two
// constraints filter and explain most of it. Only shared claims need a filter of their own.

const ebsInTreeProvisioner = "kubernetes.io/aws-ebs"

// podVolumes is what a pod's volumes ask of its node.
type podVolumes struct {
	// alternatives are the terms, of which a node must meet one to use all the volumes. Nil means anywhere.
	alternatives []Requirements
	// drivers has one entry for each attachment that only this pod uses.
	drivers []string
	// shared are claims that other pods use too; a node attaches each once.
	shared []sharedVolume
	// unzoned are the shared claims whose volume will be made in the zone of the first pod.
	unzoned []types.NamespacedName
	// attachedOnce are the shared claims whose volume serves only the node of the first pod.
	attachedOnce []types.NamespacedName
	// fault is why the pod cannot start on any node.
	fault string
}

type sharedVolume struct {
	claim  types.NamespacedName
	driver string
}

func appendVolumesKey(key []byte, volumes podVolumes) []byte {
	if len(volumes.alternatives)+len(volumes.drivers)+len(volumes.shared) == 0 && volumes.fault == "" {
		return key
	}
	return fmt.Append(key, volumes.alternatives, volumes.drivers, volumes.shared, volumes.unzoned, volumes.attachedOnce, volumes.fault)
}

// volumeReader resolves pods' claims.
type volumeReader struct {
	model.Storage
	users map[types.NamespacedName]int
	// holders has the one pod that may use each ReadWriteOncePod claim.
	holders map[types.NamespacedName]*corev1.Pod
	// hosts has the names of the nodes on which pods use each claim.
	hosts map[types.NamespacedName][]string
	nodes []model.Node
	// labelValues is filled by staying.
	labelValues map[string]sets.Set[string]
}

func newVolumeReader(s *model.Snapshot, nominated map[string][]*corev1.Pod) *volumeReader {
	reader := &volumeReader{Storage: s.Storage, users: map[types.NamespacedName]int{}, nodes: s.Nodes, labelValues: map[string]sets.Set[string]{}}
	reader.holders, reader.hosts = map[types.NamespacedName]*corev1.Pod{}, map[types.NamespacedName][]string{}
	count := func(pods []*corev1.Pod, users int) {
		for _, pod := range pods {
			for name := range model.VolumeClaims(pod) {
				reader.users[name] += users
				if claim := s.Storage.Claims[name]; claim != nil && reader.holders[name] == nil && !model.Finished(pod) && pod.DeletionTimestamp == nil &&
					slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
					reader.holders[name] = pod
				}
			}
		}
	}
	if len(s.Storage.Claims) > 0 {
		for i := range s.Nodes {
			reader.noteHost(&s.Nodes[i])
			if s.Nodes[i].Removing {
				count(s.Nodes[i].Pods, 0)
			} else {
				count(s.Nodes[i].Pods, 1)
			}
		}
		count(s.Pending, 1)
		for _, name := range slices.Sorted(maps.Keys(nominated)) {
			count(nominated[name], 1)
		}
	}
	return reader
}

func (r *volumeReader) noteHost(n *model.Node) {
	for _, pod := range n.Pods {
		for name := range model.VolumeClaims(pod) {
			if hosts := r.hosts[name]; !model.Finished(pod) && pod.DeletionTimestamp == nil && (hosts == nil || hosts[len(hosts)-1] != n.Name) {
				r.hosts[name] = append(hosts, n.Name)
			}
		}
	}
}

func (r *volumeReader) read(pod *corev1.Pod) podVolumes {
	var volumes podVolumes
	var seen []types.NamespacedName
	for name := range model.VolumeClaims(pod) {
		if slices.Contains(seen, name) {
			continue
		}
		seen = append(seen, name)
		driver, terms, fault := r.resolve(name, pod)
		switch holder := r.holders[name]; {
		case holder != nil && holder.Name != pod.Name && pod.Spec.NodeName == "":
			volumes.fault = fmt.Sprintf("PersistentVolumeClaim %s is ReadWriteOncePod, and pod %s has it; run one replica, or give each a claim of its own", name, holder.Name)
		case fault != "":
			volumes.fault = fmt.Sprintf("PersistentVolumeClaim %s %s", name, fault)
		case driver == "":
		case r.users[name] > 1:
			volumes.shared = append(volumes.shared, sharedVolume{name, driver})
			// Pods that are on several nodes already are not held together, or none of those nodes could be replaced.
			if claim := r.Claims[name]; attachesOnce(claim, driver) && len(r.hosts[name]) <= 1 {
				volumes.attachedOnce = append(volumes.attachedOnce, name)
			} else if claim.Spec.VolumeName == "" && zonal(claim, driver) {
				volumes.unzoned = append(volumes.unzoned, name)
			}
		default:
			volumes.drivers = append(volumes.drivers, driver)
		}
		volumes.alternatives = crossAlternatives(volumes.alternatives, terms)
	}
	return volumes
}

// zonal reports whether the volume that is made for the claim will serve only one zone. File systems that many nodes
// mount, such as EFS, serve all.
func zonal(claim *corev1.PersistentVolumeClaim, driver string) bool {
	return driver == model.EBSDriver || !forManyNodes(claim)
}

// attachesOnce reports whether the claim's volume serves one node at a time. Nothing holds a file system such as EFS to
// ReadWriteOnce, since it is not attached.
func attachesOnce(claim *corev1.PersistentVolumeClaim, driver string) bool {
	return driver == model.EBSDriver && slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOnce) && !forManyNodes(claim)
}

func forManyNodes(claim *corev1.PersistentVolumeClaim) bool {
	return slices.ContainsFunc(claim.Spec.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool {
		return mode == corev1.ReadWriteMany || mode == corev1.ReadOnlyMany
	})
}

func (r *volumeReader) resolve(name types.NamespacedName, pod *corev1.Pod) (driver string, terms []Requirements, fault string) {
	claim := r.Claims[name]
	switch {
	case claim == nil:
		return "", nil, "does not exist; create it"
	case claim.DeletionTimestamp != nil:
		return "", nil, "is being deleted; use another claim"
	case claim.Status.Phase == corev1.ClaimLost:
		return "", nil, "has lost its volume; recreate it"
	case claim.Spec.VolumeName != "":
		return r.resolveBound(claim, pod)
	}
	driver, terms, fault = r.resolveUnbound(claim)
	if zone := r.selectedZone(claim); zone != "" && zonal(claim, driver) {
		terms = crossAlternatives(terms, []Requirements{labelRequirements(map[string]string{corev1.LabelTopologyZone: zone})})
	}
	return driver, terms, fault
}

// selectedZone is that of the node for which kube-scheduler has asked for the claim's volume, or empty.
func (r *volumeReader) selectedZone(claim *corev1.PersistentVolumeClaim) string {
	if name := claim.Annotations[volumehelper.AnnSelectedNode]; name != "" {
		if i := slices.IndexFunc(r.nodes, func(n model.Node) bool { return n.Node != nil && n.Node.Name == name }); i >= 0 {
			return r.nodes[i].Label(corev1.LabelTopologyZone)
		}
	}
	return ""
}

func (r *volumeReader) resolveBound(claim *corev1.PersistentVolumeClaim, pod *corev1.Pod) (driver string, terms []Requirements, fault string) {
	volume := r.Volumes[claim.Spec.VolumeName]
	switch _, bound := claim.Annotations[volumehelper.AnnBindCompleted]; {
	case volume == nil || volume.DeletionTimestamp != nil:
		return "", nil, fmt.Sprintf("names PersistentVolume %s, which is missing or being deleted", claim.Spec.VolumeName)
	case !bound:
		return "", nil, fmt.Sprintf("is not bound to PersistentVolume %s yet", volume.Name)
	case volume.Spec.CSI != nil:
		driver = volume.Spec.CSI.Driver
	case volume.Spec.AWSElasticBlockStore != nil:
		driver = model.EBSDriver
	}
	// The successor of a running pod gets an ephemeral volume of its own, wherever the class allows.
	if pod.Spec.NodeName != "" && model.IsEphemeral(volume, pod) {
		_, terms, _ = r.resolveUnbound(claim)
		return driver, terms, ""
	}
	terms, lost := r.volumeTerms(volume)
	if len(lost) > 0 {
		return "", nil, fmt.Sprintf("has its volume on node %s, which is gone or being removed; no other node can serve it, so delete the claim and the pod, which gives up its data",
			strings.Join(lost, " or "))
	}
	return driver, crossAlternatives(terms, zoneLabelTerms(volume)), ""
}

// zoneLabelTerms reads the labels by which volumes from before CSI name their zones.
func zoneLabelTerms(volume *corev1.PersistentVolume) []Requirements {
	if zones := cmp.Or(volume.Labels[corev1.LabelTopologyZone], volume.Labels[corev1.LabelFailureDomainBetaZone]); zones != "" {
		return []Requirements{Requirements{}.with(corev1.LabelTopologyZone, oneOf(strings.Split(zones, "__")...))}
	}
	return nil
}

func (r *volumeReader) resolveUnbound(claim *corev1.PersistentVolumeClaim) (driver string, terms []Requirements, fault string) {
	className := volumehelper.GetPersistentVolumeClaimClass(claim)
	class := r.Classes[className]
	switch {
	case className == "":
		return "", nil, "is unbound and has no storage class; set storageClassName"
	case class == nil:
		return "", nil, fmt.Sprintf("names StorageClass %s, which does not exist; create it", className)
	case class.VolumeBindingMode == nil || *class.VolumeBindingMode == storagev1.VolumeBindingImmediate:
		return "", nil, fmt.Sprintf("is unbound, and StorageClass %s binds immediately; wait for its volume, or use WaitForFirstConsumer", className)
	}
	for _, term := range class.AllowedTopologies {
		var labels Requirements
		for _, expression := range term.MatchLabelExpressions {
			labels = labels.with(expression.Key, oneOf(expression.Values...))
		}
		terms = append(terms, labels)
	}
	if class.Provisioner == ebsInTreeProvisioner {
		return model.EBSDriver, terms, ""
	}
	return class.Provisioner, terms, ""
}

func pinsNode(r corev1.NodeSelectorRequirement) bool {
	return r.Operator == corev1.NodeSelectorOpIn && model.NamesNode(r.Key)
}

// volumeTerms returns where a pod can use the volume. lost names the nodes that it is pinned to, if
// none of them stays.
func (r *volumeReader) volumeTerms(volume *corev1.PersistentVolume) (terms []Requirements, lost []string) {
	reachable := false
	for _, term := range model.VolumeAffinity(volume) {
		if i := slices.IndexFunc(term, pinsNode); i < 0 {
			reachable = true
		} else {
			if term[i].Key == metav1.ObjectNameField {
				term[i].Key, term[i].Values = corev1.LabelHostname, r.hostnames(term[i].Values)
			}
			reachable = reachable || r.staying(term[i].Key).HasAny(term[i].Values...)
			lost = append(lost, term[i].Values...)
		}
		terms = append(terms, selectorRequirements(term))
	}
	if reachable {
		return terms, nil
	}
	return terms, lost
}

// hostnames gives each named Node's hostname label, or the name itself where there is no such Node.
func (r *volumeReader) hostnames(names []string) []string {
	hostnames := slices.Clone(names)
	for i := range r.nodes {
		if node := r.nodes[i].Node; node != nil {
			if at := slices.Index(names, node.Name); at >= 0 {
				hostnames[at] = node.Labels[corev1.LabelHostname]
			}
		}
	}
	return hostnames
}

// staying returns the values of a label on the Nodes that are not being removed.
func (r *volumeReader) staying(key string) sets.Set[string] {
	values, known := r.labelValues[key]
	if !known {
		values = sets.New[string]()
		for i := range r.nodes {
			if node := &r.nodes[i]; node.Node != nil && !node.Removing {
				values.Insert(node.Node.Labels[key])
			}
		}
		r.labelValues[key] = values
	}
	return values
}

// attachPrefix makes a resource name of a CSI driver's attachment slots. No real name has a space.
const attachPrefix = "volume attachments of "

// requestAttachments adds a new template's volumes to its requests, and to the problem's dimensions.
func (pr *problem) requestAttachments(t *template, volumes podVolumes) {
	for _, driver := range volumes.drivers {
		name := corev1.ResourceName(attachPrefix + driver)
		slots := t.requests[name]
		t.requests[name] = *resource.NewQuantity(slots.Value()+1, resource.DecimalSI)
	}
	for _, volume := range volumes.shared {
		pr.dims.include(corev1.ResourceName(attachPrefix + volume.driver))
	}
}

// attachFixed takes the attachments of a pod that never moves.
func (pr *problem) attachFixed(n *node, pod *corev1.Pod) {
	volumes := pr.volumes.read(pod)
	for _, driver := range volumes.drivers {
		pr.takeAttachments(n, driver, 1)
	}
	for _, volume := range volumes.shared {
		if !slices.Contains(n.volumes, volume) {
			n.volumes = append(n.volumes, volume)
			pr.takeAttachments(n, volume.driver, 1)
		}
	}
}

// sharedVolumesRoom is how many pods of the set, up to want, fit once their shared volumes are attached.
func (pr *problem) sharedVolumesRoom(ps *podSet, n *node, want int) int {
	pr.attach(ps, n, 1)
	want = ps.resourcesRoom(n, want)
	for _, volume := range ps.template.shared {
		if n.free[pr.attachDim(volume.driver)] < 0 && !n.hasAttached(volume) {
			want = 0
		}
	}
	pr.attach(ps, n, -1)
	return want
}

// attach takes, or with a negative sign returns, a slot for each of the set's shared volumes that
// no other pod has brought to the node.
func (pr *problem) attach(ps *podSet, n *node, sign int) {
	for _, volume := range ps.template.shared {
		if !n.hasAttached(volume) {
			pr.takeAttachments(n, volume.driver, sign)
		}
	}
}

func (n *node) hasAttached(volume sharedVolume) bool {
	return slices.Contains(n.volumes, volume) ||
		slices.ContainsFunc(n.assigned, func(a podCount) bool { return slices.Contains(a.podSet.template.shared, volume) })
}

func (pr *problem) takeAttachments(n *node, driver string, count int) {
	if dim := pr.attachDim(driver); dim >= 0 {
		n.free[dim] -= int64(count)
	}
}

// attachDim is negative for a driver that no pod to be placed uses.
func (pr *problem) attachDim(driver string) int {
	if dim, tracked := pr.dims.index[corev1.ResourceName(attachPrefix+driver)]; tracked {
		return dim
	}
	return -1
}

func (ps *podSet) brokenAttachment(n *node) string {
	for _, counter := range ps.affinity {
		if counter.attachesOnce && !ps.meetsAffinity(counter, n) {
			return "the rule that the pods which share the ReadWriteOnce PersistentVolumeClaim " + counter.claim +
				" share one node; let them fit on one, give each a claim of its own, or use a ReadWriteMany volume"
		}
	}
	return ""
}

func volumesBlocker(volumes podVolumes) *model.Reason {
	if volumes.fault != "" {
		return &model.Reason{Code: model.ReasonVolume, Message: volumes.fault}
	}
	return nil
}
