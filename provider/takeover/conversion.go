package takeover

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"joiner.dev/joiner/internal/api/admission"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/convert"
	"joiner.dev/joiner/provider/install"
)

// What went with v1beta1.
const (
	doNotEvict        = "karpenter.sh/do-not-evict"
	doNotConsolidate  = "karpenter.sh/do-not-consolidate"
	formerTaint       = "karpenter.sh/disruption"
	kubeletAnnotation = "compatibility.karpenter.sh/v1beta1-kubelet-conversion"
)

const (
	// A claim that expires within overdueMargin would have no time to be replaced within its pool's budgets.
	overdueMargin   = 30 * time.Minute
	longestReprieve = 7 * 24 * time.Hour
)

// conversion is a fleet as it will be stored. Package convert decides what the specs become; the rest of what is
// done here concerns running machines.
type conversion struct {
	objects fleet
	splits  []convert.Split
	notes   []convert.Note
	// faults stop the takeover. faulty has the titles of the objects that they concern.
	faults []string
	faulty map[string]bool
	// reprieved are overdue claims, and protected are Nodes that get the annotation which v1 honours.
	reprieved, protected []*object
}

func (s *survey) convert(stored fleet) conversion {
	c := conversion{objects: fleet{}, faulty: map[string]bool{}}
	var inputs []*object
	for _, o := range slices.Concat(stored[install.NodeClass], stored[install.NodePool], stored[install.NodeClaim]) {
		if o = o.DeepCopy(); !s.before(1, 6) && s.version() != nil {
			c.dropIgnoredKubelet(o, s)
		}
		if s.before(1, 1) && o.GroupVersionKind().Version != betaVersion {
			mendClassReference(o)
		}
		inputs = append(inputs, o)
	}
	if foreign := slices.DeleteFunc(slices.Clone(stored[install.NodePool]), usesOurClass); len(foreign) > 0 {
		c.faults = []string{fmt.Sprintf("The class of %s is not an EC2NodeClass, so another autoscaler, such as EKS Auto Mode, shares these CRDs and would undo any change to them. Turn that off first.", titles(foreign))}
		return c
	}
	result, err := convert.Stored(inputs)
	if refusals, ok := errors.AsType[convert.Refusals](err); ok {
		for _, refusal := range refusals {
			c.faults, c.faulty[refusal.Kind+" "+refusal.Name] = append(c.faults, sentence(refusal.String())), true
		}
	} else if err != nil {
		c.faults = append(c.faults, sentence(err.Error()))
	}
	c.splits, c.notes = result.Splits, append(c.notes, result.Notes...)
	for _, split := range c.splits {
		c.objects[install.NodeClass] = append(c.objects[install.NodeClass], split.Class)
	}
	classOf, storedClasses := map[string]string{}, byName(stored[install.NodeClass])
	for i, o := range result.Objects {
		kind := o.GroupVersionKind().GroupKind().WithVersion(v1.GroupVersion.Version)
		c.objects[kind] = append(c.objects[kind], o)
		mendConditions(o)
		if slices.ContainsFunc(o.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.APIVersion != o.GetAPIVersion() }) {
			forgetManagers(o)
		}
		if kind == install.NodeClaim {
			classOf[at[string](o, "status.providerID")] = at[string](o, "spec.nodeClassRef.name")
			c.claim(o, inputs[i], storedClasses, s.before(1, 0))
		}
	}
	for _, node := range stored[nodeKind] {
		c.objects[nodeKind] = append(c.objects[nodeKind], c.node(node.DeepCopy(), classOf[at[string](node, "spec.providerID")], s.before(1, 0)))
	}
	c.objects[install.NodeOverlay], c.objects[install.CapacityBuffer] = stored[install.NodeOverlay], stored[install.CapacityBuffer]
	for _, kind := range []schema.GroupVersionKind{install.NodeClass, install.NodePool, install.NodeOverlay, install.CapacityBuffer} {
		for _, o := range c.objects[kind] {
			c.admit(o)
		}
	}
	return c
}

// formerClassKind is the alpha API's, which references often kept.
const formerClassKind = "AWSNodeTemplate"

// usesOurClass allows for a stale kind: before 1.1 only the name was read.
func usesOurClass(pool *object) bool {
	return slices.Contains([]string{"", install.NodeClass.Kind, formerClassKind}, at[string](pool, "spec.template.spec.nodeClassRef.kind"))
}

// mendClassReference corrects a stale group or kind that Karpenter 1.0 copied into a v1 pool or claim. That release
// still went by the name alone, and Joiner would leave the object and its nodes unmanaged.
func mendClassReference(o *object) {
	for _, path := range []string{"spec.nodeClassRef", "spec.template.spec.nodeClassRef"} {
		if reference := at[map[string]any](o, path); reference["kind"] == install.NodeClass.Kind || reference["kind"] == formerClassKind {
			reference["group"], reference["kind"] = install.NodeClass.Group, install.NodeClass.Kind
		}
	}
}

// dropIgnoredKubelet keeps settings that have had no effect since Karpenter 1.6 from coming back to life.
func (c *conversion) dropIgnoredKubelet(o *object, s *survey) {
	annotations := o.GetAnnotations()
	settings, left := annotations[kubeletAnnotation]
	if !left {
		return
	}
	delete(annotations, kubeletAnnotation)
	o.SetAnnotations(annotations)
	if o.GetKind() == install.NodePool.Kind {
		c.notes = append(c.notes, convert.Note{Kind: o.GetKind(), Name: o.GetName(), Attention: true, Message: fmt.Sprintf(
			"the annotation %s is removed. Karpenter %s ignores it, so new nodes have not had its kubelet settings, %s; put them in the class's kubelet if you want them",
			kubeletAnnotation, s.version(), settings)})
	}
}

// admit finds what our CRDs would refuse or drop.
func (c *conversion) admit(o *object) {
	title := install.Title(o)
	if c.faulty[title] || o.GetDeletionTimestamp() != nil {
		return
	}
	bare := install.Named(o.GroupVersionKind(), o.GetNamespace(), o.GetName())
	bare.Object["spec"] = o.DeepCopy().Object["spec"]
	for _, fault := range admission.Admit(bare.Object) {
		c.faults, c.faulty[title] = append(c.faults, fmt.Sprintf("%s would not be valid under Joiner: %v. Edit it first.", title, fault)), true
	}
}

// mendConditions gives v1beta1's conditions the fields that v1 requires, and drops the two that v1 does not have.
func mendConditions(o *object) {
	conditions := at[[]any](o, "status.conditions")
	if len(conditions) == 0 {
		return
	}
	at[map[string]any](o, "status")["conditions"] = slices.DeleteFunc(conditions, func(item any) bool {
		condition, _ := item.(map[string]any)
		if condition == nil {
			return true
		}
		delete(condition, "severity")
		if condition["reason"] == nil {
			condition["reason"] = condition["type"]
		}
		if condition["message"] == nil {
			condition["message"] = ""
		}
		return condition["type"] == "Empty" || condition["type"] == "Expired"
	})
}

// followClass corrects the label of a claim or Node whose pool has moved to a class of its own.
func followClass(o *object, class string) {
	if labels := o.GetLabels(); class != "" && labels[v1.LabelNodeClass] != "" {
		o.SetLabels(with(labels, v1.LabelNodeClass, class))
	}
}

// holdProfile records the instance profile of a claim that leaves its class. Deleting that class would otherwise
// delete the profile, and the running node would lose its credentials.
func holdProfile(claim *object, profile string) {
	if profile != "" && claim.GetAnnotations()[v1.AnnotationInstanceProfileName] == "" {
		annotate(claim, v1.AnnotationInstanceProfileName, profile)
	}
}

// reprieve extends a claim that is past its expiry, or nearly. In v1beta1 a budget or a protected pod could hold it
// for ever; in v1 nothing does, and all such claims would be drained at once.
func reprieve(claim *object, now time.Time) bool {
	lifetime, finite := v1.Duration(at[string](claim, "spec.expireAfter")).Value()
	age := now.Sub(claim.GetCreationTimestamp().Time)
	if !finite || age+overdueMargin < lifetime {
		return false
	}
	extended := age + max(min(lifetime, longestReprieve), overdueMargin)
	at[map[string]any](claim, "spec")["expireAfter"] = fmt.Sprintf("%dh", int(extended.Hours())+1)
	return true
}

// claim keeps a converted claim's machine running. early means that Karpenter is older than 1.0.
func (c *conversion) claim(claim, stored *object, storedClasses map[string]*object, early bool) {
	class := at[string](claim, "spec.nodeClassRef.name")
	followClass(claim, class)
	if former := storedClasses[at[string](stored, "spec.nodeClassRef.name")]; former != nil && former.GetName() != class {
		holdProfile(claim, at[string](former, "status.instanceProfile"))
	}
	if early && stored.GroupVersionKind().Version == betaVersion && reprieve(claim, time.Now()) {
		c.reprieved = append(c.reprieved, claim)
	}
}

func (c *conversion) node(node *object, class string, early bool) *object {
	followClass(node, class)
	for _, item := range at[[]any](node, "metadata.ownerReferences") {
		if owner, _ := item.(map[string]any); owner["apiVersion"] == v1.Group+"/"+betaVersion {
			owner["apiVersion"] = v1.GroupVersion.String()
		}
	}
	// Karpenter was stopped in the middle of a move, and nothing else would lift this taint.
	if taints := at[[]any](node, "spec.taints"); len(taints) > 0 && node.GetDeletionTimestamp() == nil {
		at[map[string]any](node, "spec")["taints"] = slices.DeleteFunc(taints, hasKey(formerTaint))
	}
	if annotations := node.GetAnnotations(); early && annotations[doNotConsolidate] == "true" && annotations[v1.AnnotationDoNotDisrupt] != "true" {
		annotate(node, v1.AnnotationDoNotDisrupt, "true")
		c.protected = append(c.protected, node)
	}
	return node
}

func hasKey(key string) func(taint any) bool {
	return func(taint any) bool {
		fields, _ := taint.(map[string]any)
		return fields["key"] == key
	}
}

// changed returns the objects of some kinds that are new, or differ from what is stored.
func (c conversion) changed(stored fleet, kinds ...schema.GroupVersionKind) (objects []*object) {
	for _, kind := range kinds {
		before := byName(stored[kind])
		for _, o := range c.objects[kind] {
			if !reflect.DeepEqual(o, before[o.GetName()]) {
				objects = append(objects, o)
			}
		}
	}
	return objects
}

func sentence(text string) string { return strings.TrimSuffix(text, ".") + "." }
