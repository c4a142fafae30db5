package convert

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/convert/internal/tree"
)

// DefaultRole is the role of a class whose template named no instance profile, unless Options give another.
const DefaultRole = "KarpenterNodeRole-${CLUSTER_NAME}"

func (c *conversion) provisioner(o *object) {
	spec := o.node.Get("spec")
	c.only(o, spec, "annotations", "labels", "taints", "startupTaints", "requirements", "kubeletConfiguration", "provider", "providerRef",
		"ttlSecondsAfterEmpty", "ttlSecondsUntilExpired", "consolidation", "limits", "weight")
	c.forgetAlphaObject(o)
	c.alphaKubelet(o, spec)
	c.alphaLimits(o, spec)
	reference, expiry := c.provider(o, spec), c.alphaExpiry(o, spec)
	disruption := c.alphaDisruption(o, spec)
	c.defaultRequirements(o, spec)

	template := tree.MapOf()
	if metadata := tree.MapOf(spec.Take("labels"), spec.Take("annotations")); !metadata.Empty() {
		template.Set("metadata", metadata)
	}
	nodeSpec := tree.MapOf()
	for _, entry := range spec.All() {
		if slices.Contains([]string{"taints", "startupTaints", "requirements", "kubelet"}, entry.Key) {
			nodeSpec.Put(spec.Take(entry.Key))
		}
	}
	nodeSpec.Put(reference)
	nodeSpec.Put(expiry)
	template.Set("spec", nodeSpec)
	spec.Insert(0, tree.Field("template", template))
	spec.Set("disruption", disruption, "limits", "weight")
	if !o.refused {
		c.node(o)
	}
	c.warn(o, spec, "drift was off by default and is always on in v1: nodes are replaced when the pool, the class or the image changes")
}

// forgetAlphaObject is for an object that was dumped from a cluster. Its successor is of another kind, so a new one.
func (c *conversion) forgetAlphaObject(o *object) {
	hashes := o.dropAnnotations(coreGroup+"/provisioner-hash", awsGroup+"/nodetemplate-hash")
	if o.dropIdentity() || len(hashes) > 0 {
		c.note(o, o.node.Get("metadata"), "removed the status and the metadata that the cluster wrote, since the %s is a new object", o.kind)
	}
}

func (c *conversion) alphaKubelet(o *object, spec *tree.Node) {
	settings := c.optional(o, spec, "kubeletConfiguration")
	if runtime := settings.Get("containerRuntime"); runtime.Text() == "containerd" {
		c.note(o, runtime, "removed; containerd is the only runtime in v1")
	} else if !runtime.Null() {
		c.refuse(o, runtime, "v1 runs containerd only; move the workloads off Docker, and remove this field")
	}
	settings.Drop("containerRuntime")
	if entry := spec.Entry("kubeletConfiguration"); entry != nil {
		entry.Rename("kubelet")
	}
}

func (c *conversion) alphaLimits(o *object, spec *tree.Node) {
	limits := c.optional(o, spec, "limits")
	c.only(o, limits, "resources")
	resources := c.optional(o, limits, "resources")
	if resources.Empty() {
		spec.Drop("limits")
		return
	}
	lifted := tree.MapOf()
	for _, entry := range resources.All() {
		lifted.Put(resources.Take(entry.Key))
	}
	spec.Entry("limits").Set(lifted)
}

// provider returns the reference to a class. Settings that were written inline become a class of their own.
func (c *conversion) provider(o *object, spec *tree.Node) *tree.Entry {
	inline, reference := c.optional(o, spec, "provider"), c.optional(o, spec, "providerRef")
	switch {
	case inline != nil && reference != nil:
		c.refuse(o, inline, "providerRef is set too; keep one")
	case reference != nil:
		spec.Drop("provider")
		return spec.Take("providerRef").Rename("nodeClassRef")
	case inline != nil:
		name := c.freeClassName(o, o.name)
		node := tree.MapOf(tree.Field("metadata", map[string]any{"name": name}), spec.Take("provider").Rename("spec"))
		typeName{awsGroup + "/v1alpha1", kindTemplate}.setOn(node)
		c.add(o.file, node, o.follow)
		// Set after adding, so that notes on the class name the Provisioner.
		node.Origin = inline.Origin
		o.follow(node)
		spec.Drop("providerRef")
		c.note(o, inline, "moved to a new class, %s", name)
		return tree.Field("nodeClassRef", map[string]any{"name": name})
	case !o.refused:
		c.refuseField(o, spec, "providerRef", "missing; name the AWSNodeTemplate")
	}
	return tree.Field("nodeClassRef", nil)
}

func (c *conversion) alphaExpiry(o *object, spec *tree.Node) *tree.Entry {
	const key = "ttlSecondsUntilExpired"
	at := spec.Get(key)
	if at.Null() {
		spec.Drop(key)
		c.note(o, spec, "set expireAfter to Never, since nodes did not expire and v1's default is %s", defaultExpiry)
		return tree.Field("expireAfter", never)
	}
	expiry := c.duration(o, at)
	c.noteExpiry(o, at, expiry)
	return spec.Take(key).Rename("expireAfter").Set(expiry)
}

func (c *conversion) alphaDisruption(o *object, spec *tree.Node) *tree.Node {
	const key = "ttlSecondsAfterEmpty"
	consolidation := c.optional(o, spec, "consolidation")
	c.only(o, consolidation, "enabled")
	enabled, ttl := consolidation.Get("enabled"), spec.Get(key)
	on, isBool := enabled.Plain().(bool)
	policy, after := tree.Field("consolidationPolicy", whenEmpty), tree.Field("consolidateAfter", never)
	if entry := spec.Take("consolidation"); entry != nil {
		policy = entry.Rename(policy.Key).Set(whenEmpty)
	}
	switch {
	case !isBool && !enabled.Null():
		c.refuse(o, enabled, "write true or false; the v1 form depends on which it is")
	case on && !ttl.Null():
		c.refuse(o, ttl, "consolidation is enabled too, which v1alpha5 did not allow; keep one")
	case on:
		policy.Set(whenUnderutilized)
		after.Set("0s")
	case !ttl.Null():
		after = spec.Take(key).Rename(after.Key).Set(c.duration(o, ttl))
	default:
		c.note(o, spec, "set consolidateAfter to Never, since neither consolidation nor %s was on", key)
	}
	spec.Drop(key)
	return tree.MapOf(policy, after)
}

func (c *conversion) duration(o *object, at *tree.Node) string {
	if hasPlaceholder(at) {
		// A bare $NAME would swallow the unit.
		return bareVariable.ReplaceAllString(at.Text(), "$${$1}") + "s"
	}
	seconds, ok := at.Value.(int64)
	if !ok || seconds < 0 || seconds > math.MaxInt64/int64(time.Second) {
		c.refuse(o, at, "expected a whole number of seconds, without quotes, from 0 to 292 years")
	}
	switch {
	case seconds > 0 && seconds%3600 == 0:
		return strconv.FormatInt(seconds/3600, 10) + "h"
	case seconds > 60 && seconds%60 == 0:
		return strconv.FormatInt(seconds/60, 10) + "m"
	}
	return strconv.FormatInt(seconds, 10) + "s"
}

var bareVariable = regexp.MustCompile(`\$(\w+)$`)

// defaultRequirements writes out what the alpha webhook added to a Provisioner.
func (c *conversion) defaultRequirements(o *object, spec *tree.Node) {
	if spec.Get("requirements").Null() {
		spec.Set("requirements", []any{})
	}
	requirements := spec.Get("requirements")
	if !requirements.Is(tree.List) {
		c.refuse(o, requirements, "expected a list")
		return
	}
	has := map[string]bool{}
	for _, requirement := range requirements.Entries {
		has[v1.NormalizeLabel(requirement.Value.Get("key").Text())] = true
	}
	for _, label := range spec.Get("labels").All() {
		has[v1.NormalizeLabel(label.Key)] = true
	}
	sized := has[corev1.LabelInstanceTypeStable] || has[v1.LabelInstanceFamily] || has[v1.LabelInstanceCategory] || has[v1.LabelInstanceGeneration]
	var added []string
	add := func(present bool, key, operator string, values ...string) {
		if !present {
			requirement := tree.MapOf(tree.Field("key", key), tree.Field("operator", operator), tree.Field("values", tree.Inline(values...)))
			requirements.Insert(len(requirements.Entries), tree.Field("", requirement))
			added = append(added, key+" "+operator+" "+strings.Join(values, ","))
		}
	}
	add(has[corev1.LabelOSStable], corev1.LabelOSStable, "In", "linux")
	add(has[corev1.LabelArchStable], corev1.LabelArchStable, "In", "amd64")
	add(has[v1.LabelCapacityType], v1.LabelCapacityType, "In", v1.CapacityTypeOnDemand)
	add(sized, v1.LabelInstanceCategory, "In", "c", "m", "r")
	add(sized, v1.LabelInstanceGeneration, "Gt", "2")
	if len(added) > 0 {
		c.note(o, cmp.Or(originOf(requirements), spec), "added the requirements that v1alpha5 implied: %s", strings.Join(added, "; "))
	}
}

// originOf returns the node if it comes from the input.
func originOf(node *tree.Node) *tree.Node {
	if node.Origin == nil {
		return nil
	}
	return node
}

func (c *conversion) nodeTemplate(o *object) {
	spec := o.node.Get("spec")
	c.only(o, spec, "apiVersion", "kind", "amiFamily", "amiSelector", "subnetSelector", "securityGroupSelector", "instanceProfile", "context", "tags",
		"launchTemplate", "metadataOptions", "blockDeviceMappings", "userData", "detailedMonitoring")
	c.forgetAlphaObject(o)
	if template := spec.Get("launchTemplate"); !template.Null() {
		c.refuse(o, template, "v1 cannot use a launch template of yours; write its image, user data, disks, security groups and profile here instead")
		return
	}
	for _, key := range []string{"apiVersion", "kind", "launchTemplate"} {
		spec.Drop(key)
	}
	c.selector(o, spec, "subnetSelector")
	c.selector(o, spec, "securityGroupSelector")
	c.selector(o, spec, "amiSelector")
	c.volumeSizes(o, spec)
	if spec.Get("amiFamily").Null() {
		spec.Set("amiFamily", awsv1.AMIFamilyAL2, "amiSelectorTerms", "subnetSelectorTerms", "securityGroupSelectorTerms")
	}
	if spec.Get("instanceProfile").Null() {
		spec.Drop("instanceProfile")
		spec.Set("role", cmp.Or(c.role, DefaultRole), "subnetSelectorTerms", "securityGroupSelectorTerms")
		if c.role == "" {
			c.warn(o, spec, "v1 has no default instance profile, so role is set to %s; make sure that this is the nodes' role, or name another", DefaultRole)
		}
	}
	if !o.refused {
		c.class(o)
	}
}

var oddSize = regexp.MustCompile(`^(\d{1,15}(Ki|Mi|k|M)?|\d{1,6}\.\d{1,6}[GT]i?)$`)

// volumeSizes rounds up to GiB, as the launch did, any size in a form that v1 does not take.
func (c *conversion) volumeSizes(o *object, spec *tree.Node) {
	const gibibyte = 1 << 30
	for _, mapping := range spec.Get("blockDeviceMappings").All() {
		entry := mapping.Value.Get("ebs").Entry("volumeSize")
		if entry == nil {
			continue
		}
		number, _ := numberText(entry.Value)
		text := cmp.Or(number, entry.Value.Text())
		if !oddSize.MatchString(text) {
			continue
		}
		if size, err := resource.ParseQuantity(text); err == nil && size.Value() >= gibibyte {
			rounded := strconv.FormatInt((size.Value()-1)/gibibyte+1, 10) + "Gi"
			c.note(o, entry.Value, "%s is now written %s", text, rounded)
			entry.Set(rounded)
		}
	}
}
