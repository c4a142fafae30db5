package ec2

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2/catalog"
	"joiner.dev/joiner/internal/ec2/internal/shape"
)

const (
	// AnnotationObservedNodes, on a class, holds the smallest real node seen of each instance type.
	// It is there so that it outlives the controller's process.
	AnnotationObservedNodes = "joiner.dev/observed-nodes"
	// annotationNodeSettings, on a claim, tells which settings of its class sized the node.
	annotationNodeSettings = "joiner.dev/node-settings"

	observationLife = 60 * 24 * time.Hour
	// mostObservations keeps the annotation under half of what an object's annotations may hold.
	mostObservations = 400
)

// observation is a stored format. A figure of 0 was not observed.
type observation struct {
	Image string `json:"image"`
	// Settings is empty for a node that another controller launched. Only its memory capacity,
	// which the image alone decides, is then of use.
	Settings    string    `json:"settings,omitempty"`
	Seen        time.Time `json:"seen"`
	Capacity    figures   `json:"capacity"`
	Allocatable figures   `json:"allocatable,omitzero"`
}

type figures struct {
	Millicores int64 `json:"millicores,omitempty"`
	Memory     int64 `json:"memory,omitempty"`
	Storage    int64 `json:"storage,omitempty"`
	Pods       int64 `json:"pods,omitempty"`
}

func figuresOf(list corev1.ResourceList) figures {
	return figures{list.Cpu().MilliValue(), list.Memory().Value(), list.StorageEphemeral().Value(), list.Pods().Value()}
}

func (f figures) lowest(other figures) figures {
	lower := func(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }
	return figures{lower(f.Millicores, other.Millicores), lower(f.Memory, other.Memory), lower(f.Storage, other.Storage), lower(f.Pods, other.Pods)}
}

func (f figures) over(r shape.Resources) shape.Resources {
	r.CPU, r.Memory = cmp.Or(f.Millicores, r.CPU), cmp.Or(f.Memory, r.Memory)
	r.Storage, r.Pods = cmp.Or(f.Storage, r.Storage), cmp.Or(f.Pods, r.Pods)
	return r
}

// predict prefers what was observed, as far as it holds under the class's settings, to the estimate.
func (o observation) predict(shaper *shape.Class, t *catalog.Type, settings string) (capacity, allocatable shape.Resources) {
	if o.Settings != settings {
		o.Capacity, o.Allocatable = figures{Memory: o.Capacity.Memory}, figures{}
	}
	capacity = o.Capacity.over(shaper.Capacity(t))
	return capacity, o.Allocatable.over(shaper.Allocatable(t, capacity))
}

// readObservations takes a damaged annotation as empty; the next node to join rewrites it.
func readObservations(class *awsv1.EC2NodeClass, now time.Time) map[string]observation {
	var observed map[string]observation
	if json.Unmarshal([]byte(class.Annotations[AnnotationObservedNodes]), &observed) != nil || observed == nil {
		return map[string]observation{}
	}
	maps.DeleteFunc(observed, func(_ string, o observation) bool { return now.Sub(o.Seen) > observationLife })
	return observed
}

// JoinedNode is a registered node with its claim.
type JoinedNode struct {
	Claim *v1.NodeClaim
	Node  *corev1.Node
}

// Observe learns from a class's nodes. It returns the new value of AnnotationObservedNodes, and
// whether that says anything new.
func Observe(class *awsv1.EC2NodeClass, nodes []JoinedNode, now time.Time) (value string, changed bool) {
	observed, settings := readObservations(class, now), nodeSettings(class)
	for _, joined := range nodes {
		claim, status := joined.Claim, &joined.Node.Status
		name := claim.Labels[corev1.LabelInstanceTypeStable]
		if image, ok := ImageFor(class, claim.Labels); !ok || image != claim.Status.ImageID || status.Capacity.Memory().IsZero() {
			continue
		}
		next := observation{Image: claim.Status.ImageID, Seen: now.UTC().Truncate(time.Second), Capacity: figures{Memory: status.Capacity.Memory().Value()}}
		if claim.Annotations[annotationNodeSettings] == settings {
			next.Settings, next.Capacity, next.Allocatable = settings, figuresOf(status.Capacity), figuresOf(status.Allocatable)
			if class.Spec.Family() != awsv1.AMIFamilyCustom {
				// We told the node its maxPods, so learning that would only freeze it.
				next.Capacity.Pods, next.Allocatable.Pods = 0, 0
			}
		}
		known := observed[name]
		switch {
		case known.Image != next.Image:
		case known.Settings == next.Settings:
			next.Seen, next.Capacity, next.Allocatable = known.Seen, known.Capacity.lowest(next.Capacity), known.Allocatable.lowest(next.Allocatable)
		case known.Settings == settings:
			continue
		}
		if next != known {
			observed[name], changed = next, true
		}
	}
	newestFirst := slices.SortedFunc(maps.Keys(observed), func(a, b string) int {
		return cmp.Or(observed[b].Seen.Compare(observed[a].Seen), cmp.Compare(a, b))
	})
	for _, name := range newestFirst[min(len(newestFirst), mostObservations):] {
		delete(observed, name)
	}
	value = encode(observed)
	return value, changed && value != class.Annotations[AnnotationObservedNodes]
}

// nodeSettings is a digest of the fields of a class that decide how large its nodes turn out.
func nodeSettings(class *awsv1.EC2NodeClass) string {
	spec := &class.Spec
	return digest(spec.Family(), spec.Kubelet, spec.UserData, spec.BlockDeviceMappings, spec.InstanceStorePolicy, spec.NetworkInterfaces)[:12]
}
