package convert

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	strictjson "sigs.k8s.io/json"

	"joiner.dev/joiner/internal/convert/internal/tree"
)

const annotationKubelet = "compatibility." + coreGroup + "/v1beta1-kubelet-conversion"

// takeKubelet takes the settings of a pool or claim from its field, or from the annotation in which Karpenter 1.0 kept them.
func (c *conversion) takeKubelet(o *object) {
	spec, saved := o.nodeSpec(), o.annotations().Get(annotationKubelet)
	hasField := o.old() || !c.live && !o.refused && spec.Get("kubelet") != nil
	switch {
	case hasField && !c.optional(o, spec, "kubelet").Empty():
		o.kubelet = spec.Take("kubelet")
	case saved.Text() != "":
		var settings map[string]any
		if err := strictjson.UnmarshalCaseSensitivePreserveInts([]byte(saved.Text()), &settings); err != nil {
			c.refuse(o, saved, "expected kubelet settings as a JSON object: %v", err)
		} else if settings != nil {
			o.kubelet, o.hadSavedKubelet = tree.Field("kubelet", tree.From(settings, saved.Origin)), true
		}
	}
	if hasField {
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
		case classNameOf(o) == "":
			c.refuse(o, o.kubelet.Value, "these settings belong on the class in v1, but no class is named; set nodeClassRef.name")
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
	// A class that has settings of its own keeps them from a v1 pool, whose field never overrode them.
	if user := groups[keeper][0]; keeper != own && !spec.Get("kubelet").Empty() && !user.old() && !user.hadSavedKubelet {
		c.refuse(user, user.kubelet.Value, "a v1 pool has no such field, and its class %s has other settings; write the ones that you mean in the class", class.name)
		return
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
	if o.old() || !o.hadSavedKubelet {
		o.nodeSpec().Put(o.kubelet)
		o.nodeSpec().Drop("kubelet")
	}
}
