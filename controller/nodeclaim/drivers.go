package nodeclaim

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// driverTimeout ends the wait for a driver that is missing, or that the unregistered taint keeps out.
const driverTimeout = 90 * time.Second

// missingDriver names a volume driver that the node's pods need and that has yet to register there.
// Until it has, the scheduler knows no attach limit and would bind any number of volumes.
func (p *pass) missingDriver(node *corev1.Node) string {
	wanted := p.claim.Annotations[model.AnnotationVolumeDrivers]
	if wanted == "" || !model.HasTaint(node, v1.UnregisteredTaint()) || p.svc.Clock.Since(node.CreationTimestamp.Time) >= driverTimeout {
		return ""
	}
	csiNode := p.svc.Cluster.CSINode(node.Name)
	for name := range strings.SplitSeq(wanted, ",") {
		if csiNode == nil || !slices.ContainsFunc(csiNode.Spec.Drivers, func(driver storagev1.CSINodeDriver) bool { return driver.Name == name }) {
			return name
		}
	}
	return ""
}
