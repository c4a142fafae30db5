package provider

import (
	"reflect"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/internal/shape"
)

// objectKind is all that sets one of the typed resources apart from the others.
type objectKind struct {
	description string
	gvk         schema.GroupVersionKind
	namespaced  bool
	meanings    map[string]shape.Meaning
	// fleet, if set, selects the nodes that go when an object is deleted.
	fleet func(cluster, name string) infra.Scope
	// complete, if set, adds the fields that have no attribute.
	complete func(*install.Object)
	// modeAttribute, if set, names an attribute that the API does not let be added or removed.
	modeAttribute string
	// checkAnnotations, if set, validates the annotations that the controller reads as settings.
	checkAnnotations func(map[string]string) error
	// needsOneOf lists attributes that the API lets all be left out, although the object then does nothing.
	needsOneOf []string

	once    sync.Once
	derived *shape.Shape
}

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

var nodePoolKind = &objectKind{
	description: "A NodePool: which nodes may be launched, how many, and when they may be removed. Changing `template` may replace its nodes, within the budgets; the plan says how many.\n\n" +
		"Destroying or renaming a pool starts its retirement: it launches nothing more, and the controller moves its pods to other pools within the budgets. " +
		"Replacing it under the same name touches no node.",
	gvk: install.NodePool,
	meanings: map[string]shape.Meaning{
		"spec.limits":                               shape.Quantity,
		"spec.disruption.consolidateAfter":          shape.Duration,
		"spec.disruption.budgets.duration":          shape.Duration,
		"spec.template.spec.expireAfter":            shape.Duration,
		"spec.template.spec.terminationGracePeriod": shape.Duration,
	},
	fleet: func(cluster, name string) infra.Scope { return infra.Scope{Cluster: cluster, NodePool: name} },
	complete: func(pool *install.Object) {
		found, _, _ := unstructured.NestedFieldNoCopy(pool.Object, "spec", "template", "spec", "nodeClassRef")
		if reference, ok := found.(map[string]any); ok {
			reference["group"], reference["kind"] = install.NodeClass.Group, install.NodeClass.Kind
		}
	},
	modeAttribute: "replicas",
	checkAnnotations: func(annotations map[string]string) error {
		return eligibility.PolicyOf(&v1.NodePool{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}}).Err
	},
}

var nodeOverlayKind = &objectKind{
	description: "A NodeOverlay: a price or extra resources that the controller assumes for matching instance types. It changes decisions, not the nodes themselves.",
	gvk:         install.NodeOverlay,
	meanings:    map[string]shape.Meaning{"spec.capacity": shape.Quantity, "spec.price": shape.Decimal},
}

var capacityBufferKind = &objectKind{
	description: "A CapacityBuffer: spare room that the controller keeps for pods that do not exist yet.",
	gvk:         install.CapacityBuffer,
	namespaced:  true,
	needsOneOf:  []string{"pod_template_ref", "scalable_ref"},
	meanings:    map[string]shape.Meaning{"spec.limits": shape.Quantity},
}

func (k *objectKind) resource() resource.Resource { return &objectResource{kind: k} }

func (k *objectKind) shape() *shape.Shape {
	k.once.Do(func() { k.derived = shape.New(k.gvk.Kind, k.meanings) })
	return k.derived
}

// object returns what a configuration, plan or state stands for.
func (k *objectKind) object(attributes tftypes.Value) *install.Object {
	object := &install.Object{Object: k.shape().Encode(attributes)}
	object.SetGroupVersionKind(k.gvk)
	object.SetName(stringAttribute(attributes, "name"))
	object.SetNamespace(stringAttribute(attributes, "namespace"))
	if k.complete != nil {
		k.complete(object)
	}
	return object
}

// canDescribe is false for a live object that differs in a field that has no attribute.
func (k *objectKind) canDescribe(live *install.Object) bool {
	completed := live.DeepCopy()
	if k.complete != nil {
		k.complete(completed)
	}
	return reflect.DeepEqual(completed, live)
}

// identity lists the attributes that make up the id.
func (k *objectKind) identity() []string {
	if k.namespaced {
		return []string{"cluster_name", "namespace", "name"}
	}
	return []string{"cluster_name", "name"}
}

func (k *objectKind) idForm() string { return "<" + strings.Join(k.identity(), ">/<") + ">" }

func (k *objectKind) id(attributes tftypes.Value) string {
	var parts []string
	for _, name := range k.identity() {
		parts = append(parts, stringAttribute(attributes, name))
	}
	return strings.Join(parts, "/")
}

// scope is for kinds that have a fleet.
func (k *objectKind) scope(attributes tftypes.Value) infra.Scope {
	return k.fleet(stringAttribute(attributes, "cluster_name"), stringAttribute(attributes, "name"))
}
