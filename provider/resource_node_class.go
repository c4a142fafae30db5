package provider

import (
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/internal/shape"
)

// nodeClassKind is joiner_node_class. Its attributes follow from the CRD, and objectResource manages it.
var nodeClassKind = &objectKind{
	description: "An EC2NodeClass: the images, network, identity and disks of nodes. Creating or changing it waits until the controller has resolved it, " +
		"and fails if a selector matches nothing. Changing anything but `tags`, `labels` or `annotations` may replace its nodes, within their pools' budgets; the plan says how many.\n\n" +
		"Destroying a class only marks it as retiring. It goes on launching nodes for the pools that name it, and the controller deletes it once nothing uses it.\n\n" +
		"`user_data` is sensitive, so `-generate-config-out` writes it as `null`. Copy it from the object before you apply.",
	gvk: install.NodeClass,
	meanings: map[string]shape.Meaning{
		"spec.blockDeviceMappings.ebs.volumeSize": shape.Quantity,
		"spec.kubelet.evictionHard":               shape.Quantity,
		"spec.kubelet.evictionSoft":               shape.Quantity,
		"spec.kubelet.evictionSoftGracePeriod":    shape.Duration,
		"spec.kubelet.kubeReserved":               shape.Quantity,
		"spec.kubelet.systemReserved":             shape.Quantity,
	},
	fleet: func(cluster, name string) infra.Scope { return infra.Scope{Cluster: cluster, NodeClass: name} },
}
