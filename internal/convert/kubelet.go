package convert

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	strictjson "sigs.k8s.io/json"

	v1 "joiner.dev/joiner/controller/api/v1"
	"joiner.dev/joiner/internal/convert/internal/tree"
)

const (
	annotationKubelet = "compatibility." + coreGroup + "/v1beta1-kubelet-conversion"
	// AnnotationSplitFrom names the class that a class in a cluster was copied from.
	AnnotationSplitFrom = "joiner.dev/split-from"
)

// takeKubelet takes the settings of a pool or claim from its field, or from the annotation in which Karpenter 1.0 kept them.
func (c *conversion) takeKubelet(o *object) {
	spec, saved := o.nodeSpec(), o.annotations().Get(annotationKubelet)
	switch {
	case o.old() && !c.optional(o, spec, "kubelet").Empty():
		o.kubelet = spec.Take("kubelet")
	case saved.Text() != "":
		var settings map[string]any
		if err := strictjson.UnmarshalCaseSensitivePreserveInts([]byte(saved.Text()), &settings); err != nil {
			c.refuse(o, saved, "expected kubelet settings as a JSON object: %v", err)
		} else if settings != nil {
			o.kubelet = tree.Field("kubelet", tree.From(settings, saved.Origin))
		}
	}
	if o.old() {
		spec.Drop("kubelet")
	}
	if o.kubelet == nil {
		return
	}
	// These were quantities, which may be numbers, and are now texts.
	for _, key := range []string{"systemReserved", "kubeReserved"} {
		for _, entry := range o.kubelet.Value.Get(key).All() {
			if text, ok := numberText(entry.Value); ok {
				entry.Set(text)
			}
		}
	}
}

func numberText(node *tree.Node) (string, bool) {
	switch node.Value.(type) {
	case int64, float64:
		text, err := json.Marshal(node.Value)
		return string(text), err == nil
	}
	return "", false
}

// meaningOf is equal for settings that differ only in order and spelling.
func meaningOf(settings *tree.Node) string {
	if settings.Empty() {
		return "{}"
	}
	settings = settings.Clone()
	for _, entry := range settings.All() {
		if entry.Value.Empty() {
			settings.Drop(entry.Key)
		}
		for _, inner := range entry.Value.All() {
			// A large exponent would take minutes to parse.
			if text := inner.Value.Text(); !strings.ContainsAny(text, "eE") {
				if quantity, err := resource.ParseQuantity(text); err == nil {
					inner.Set(quantity.String())
				}
			}
		}
	}
	text, _ := json.Marshal(settings.Plain())
	return string(text)
}

func classNameOf(o *object) string { return o.nodeSpec().Get("nodeClassRef", "name").Text() }

// nearest returns the objects that a name refers to. A repository for several clusters has many of one name, so those
// in the same file come first, and then those whose folder shares the most with the referrer's.
func (c *conversion) nearest(from *object, kind, name string) []*object {
	var found []*object
	best := -1
	for _, candidate := range c.named[[2]string{kind, name}] {
		here, there := strings.Split(filepath.ToSlash(from.file), "/"), strings.Split(filepath.ToSlash(candidate.file), "/")
		shared := 0
		for shared < min(len(here), len(there)) && here[shared] == there[shared] {
			shared++
		}
		score := 2 * shared
		if len(here) == shared+1 && len(there) == shared+1 {
			score++
		}
		if score > best {
			found, best = nil, score
		}
		if score == best {
			found = append(found, candidate)
		}
	}
	return found
}

func (c *conversion) classesOf(o *object) []*object {
	if reference := o.nodeSpec().Get("nodeClassRef"); reference.Get("kind") != nil && reference.Get("kind").Text() != kindClass {
		return nil
	}
	return c.nearest(o, kindClass, classNameOf(o))
}

// placeKubelets moves the settings of every pool to its class, and splits a class whose pools disagree.
func (c *conversion) placeKubelets() {
	users := map[*object][]*object{}
	for _, o := range c.objects {
		if o.kind != kindPool && o.kind != kindClaim || o.kind == kindClaim && !c.standsAlone(o) {
			continue
		}
		switch classes := c.classesOf(o); {
		case o.kubelet == nil || len(classes) == 1:
			for _, class := range classes {
				users[class] = append(users[class], o)
			}
		case o.refused:
		case len(classes) > 1:
			c.refuse(o, o.kubelet.Value, "these settings belong on the class in v1, and both %s and %s define %s; convert one cluster's files at a time", classes[0].file, classes[1].file, classNameOf(o))
		case c.live:
			c.refuse(o, o.kubelet.Value, "these settings belong on the class in v1, but there is no EC2NodeClass %s; create it, or delete the pool", classNameOf(o))
		default:
			c.refuse(o, o.kubelet.Value, "these settings belong on the class in v1; convert the EC2NodeClass %s and all its pools in the same run", classNameOf(o))
		}
	}
	for _, class := range slices.Clone(c.objects) {
		if slices.ContainsFunc(users[class], func(o *object) bool { return o.kubelet != nil }) {
			c.share(class, users[class])
		}
	}
}

// standsAlone is true of a claim whose settings still need a class: it has yet to launch, and no pool speaks for it.
func (c *conversion) standsAlone(claim *object) bool {
	pool := c.poolOf(claim)
	if pool == nil && !c.live {
		return true
	}
	if claim.kubelet != nil && (pool == nil || pool.kubelet == nil || meaningOf(pool.kubelet.Value) != meaningOf(claim.kubelet.Value)) {
		c.warn(claim, claim.kubelet.Value, "removed; its node keeps these settings, but a replacement gets those of its class")
	} else if claim.kubelet != nil {
		c.note(claim, claim.kubelet.Value, "removed; its class has the same settings now")
	}
	return false
}

// share gives a class the settings of one group of its users, and each other group a copy of the class. A user without
// settings gets those of the class, so if there is one the class stays as it is.
func (c *conversion) share(class *object, users []*object) {
	spec := class.node.Get("spec")
	if class.refused || !c.require(class, class.node, "spec") {
		for _, user := range users {
			user.refused = user.refused || user.kubelet != nil
		}
		return
	}
	slices.SortStableFunc(users, func(a, b *object) int { return strings.Compare(a.name, b.name) })
	own := meaningOf(spec.Get("kubelet"))
	var order []string
	groups := map[string][]*object{}
	for _, user := range users {
		meaning := own
		if user.kubelet != nil {
			meaning = meaningOf(user.kubelet.Value)
		}
		if groups[meaning] == nil {
			order = append(order, meaning)
		}
		groups[meaning] = append(groups[meaning], user)
	}
	keeper := order[0]
	if groups[own] != nil {
		keeper = own
	}
	// Each copy goes directly after the class, so the last is made first.
	for _, meaning := range slices.Backward(order) {
		if meaning != keeper {
			c.split(class, groups[meaning], meaning)
		}
	}
	if keeper != own {
		if !spec.Get("kubelet").Empty() {
			c.warn(class, spec.Get("kubelet"), "%s had no effect, because %s overrode it; it is replaced by that pool's %s", own, groups[keeper][0].name, keeper)
		}
		spec.Put(groups[keeper][0].kubelet, "userData")
	}
	for i, user := range groups[keeper] {
		if user.kubelet == nil {
			continue
		}
		if c.live || keeper == own {
			c.note(user, user.kubelet.Value, "moved to spec.kubelet of the class %s", class.name)
		} else {
			c.warn(user, user.kubelet.Value, "moved to spec.kubelet of the class %s, where it also applies to any pool of that class that is not in this input", class.name)
		}
		if i > 0 || keeper == own {
			user.leaveKubeletComments()
		}
	}
}

// leaveKubeletComments keeps the comments on settings that the class already has from elsewhere.
func (o *object) leaveKubeletComments() {
	if o.old() {
		o.nodeSpec().Put(o.kubelet)
		o.nodeSpec().Drop("kubelet")
	}
}

// split is a copy of a class for the pools that have other kubelet settings.
type split struct {
	from, class *object
	users       []*object
	// existed means that an earlier, interrupted run made the class.
	existed bool
}

func (s *split) serves(pool *object) bool { return slices.Contains(s.users, pool) }

func (s *split) assign(o *object) {
	o.nodeSpec().Get("nodeClassRef").Set("name", s.class.name)
	if label := o.node.Get("metadata", "labels").Entry(v1.LabelNodeClass); label != nil && o.kind == kindClaim {
		label.Set(s.class.name)
	}
}

func (c *conversion) split(from *object, users []*object, meaning string) {
	s := &split{from: from, users: users}
	for _, o := range c.objects {
		if o.kind == kindClass && o.annotations().Get(AnnotationSplitFrom).Text() == from.name && meaningOf(o.node.Get("spec", "kubelet")) == meaning && c.live {
			s.class, s.existed = o, true
		}
	}
	if !s.existed {
		node := c.copyOf(from, c.freeClassName(from, from.name+"-"+users[0].name))
		node.Get("spec").Put(users[0].kubelet, "userData")
		s.class = c.add(from.file, node, from.follow)
		from.follow(node)
	}
	c.splits = append(c.splits, s)
	consequence := "; applying this to a running pool replaces its nodes"
	if c.live {
		consequence = "; name that class in the pool's manifest too"
	}
	for i, user := range users {
		s.assign(user)
		c.warn(user, user.kubelet.Value, "the class %s is shared with pools that have other settings, so these moved to a copy, %s%s", from.name, s.class.name, consequence)
		if i > 0 || s.existed {
			user.leaveKubeletComments()
		}
	}
}

func (c *conversion) copyOf(class *object, name string) *tree.Node {
	copied := &object{node: class.node.Clone()}
	copied.dropIdentity()
	metadata := copied.node.Get("metadata")
	if !metadata.Is(tree.Map) {
		copied.node.Set("metadata", map[string]any{})
		metadata = copied.node.Get("metadata")
	}
	metadata.Set("name", name)
	if !c.live {
		return copied.node
	}
	// Argo CD would delete an object that has its marks but is not in its sources. Helm's marks stay: it deletes only
	// what it has recorded, and without them refuses the upgrade that adds the copy to the chart.
	copied.dropAnnotations("argocd.argoproj.io/tracking-id")
	for _, label := range []string{"app.kubernetes.io/instance", "argocd.argoproj.io/instance"} {
		metadata.Get("labels").Drop(label)
	}
	if !copied.annotations().Is(tree.Map) {
		metadata.Set("annotations", map[string]any{})
	}
	copied.annotations().Set(AnnotationSplitFrom, class.name)
	return copied.node
}

// dropIdentity removes what the API server wrote about an object, for one that is to be created anew. It reports
// whether there was any.
func (o *object) dropIdentity() bool {
	dropped := len(o.dropAnnotations(annotationLastApplied)) > 0
	dropped = o.node.Drop("status") || dropped
	for _, key := range []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
		"selfLink", "managedFields", "finalizers", "ownerReferences",
	} {
		dropped = o.node.Get("metadata").Drop(key) || dropped
	}
	return dropped
}

const annotationLastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// freeClassName returns a name that no class has. It also fits in a label's value, as nodes carry it in one.
func (c *conversion) freeClassName(near *object, wanted string) string {
	for attempt := 1; ; attempt++ {
		name := wanted
		if attempt > 1 {
			name = fmt.Sprintf("%s-%d", wanted, attempt)
		}
		if len(name) > validation.DNS1123LabelMaxLength && !placeholder.MatchString(name) {
			sum := sha256.Sum256([]byte(name))
			name = fmt.Sprintf("%s-%x", strings.TrimRight(name[:validation.DNS1123LabelMaxLength-9], "-."), sum[:4])
		}
		// Copies made for the same pool in other files belong to other clusters.
		if !slices.ContainsFunc(c.named[[2]string{kindClass, name}], func(o *object) bool {
			return o.file == near.file || c.byOrigin[o.node.Origin] == o || len(c.named[[2]string{near.kind, near.name}]) == 1
		}) {
			return name
		}
	}
}
