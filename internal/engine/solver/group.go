package solver

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	v1 "joiner.dev/joiner/internal/api/v1"
)

// group counts, in each domain of one topology key, the pods that some rule selects.
type group struct {
	id int
	// key is nil for the hostname, whose domains are the nodes themselves.
	key *topologyKey
	// selectors must all match: kube-scheduler counts a pod towards required affinity only if it
	// satisfies every term.
	selectors []podSelector
	// scope is set for spread rules, and says on which nodes pods count.
	scope *filter
	// domains are those that a spread rule balances over.
	domains []int32

	members tally
	total   int
	// repellers are the pods whose required anti-affinity keeps members out of their domain.
	repellers tally
	// pending counts the waiting pods that both obey and count in this spread.
	pending int
	credit  *credit
}

// topologyKey numbers the values of a label.
type topologyKey struct {
	name  string
	index int
	ids   map[string]int32
}

const noDomain = -1

func (k *topologyKey) domain(value string, present bool) int32 {
	if !present {
		return noDomain
	}
	id, known := k.ids[value]
	if !known {
		id = int32(len(k.ids))
		k.ids[value] = id
	}
	return id
}

func (g *group) keyName() string {
	if g.key == nil {
		return corev1.LabelHostname
	}
	return g.key.name
}

func (g *group) domainOf(n *node) int32 {
	if g.key == nil {
		return n.id
	}
	return n.domains[g.key.index]
}

// tally is a count for each domain: a slice for the first few, such as zones, and a map for the rest.
type tally struct {
	few  [8]int32
	many map[int32]int32
}

func (t *tally) get(domain int32) int {
	if int(domain) < len(t.few) {
		return int(t.few[domain])
	}
	return int(t.many[domain])
}

func (t *tally) add(domain int32, count int) {
	if int(domain) < len(t.few) {
		t.few[domain] += int32(count)
		return
	}
	if t.many == nil {
		t.many = map[int32]int32{}
	}
	if sum := t.many[domain] + int32(count); sum != 0 {
		t.many[domain] = sum
	} else {
		delete(t.many, domain)
	}
}

// topology holds every group, indexed so that a pod is tested against few of them.
type topology struct {
	keys            []*topologyKey
	groups          []*group
	byKey           map[string]*group
	byLabel         map[labelInNamespace][]*group
	unindexed       []*group
	namespaceLabels map[string]map[string]string
}

// labelInNamespace has an empty namespace for rules that select namespaces by label.
type labelInNamespace struct{ namespace, key, value string }

func (t *topology) keyNamed(name string) *topologyKey {
	if i := slices.IndexFunc(t.keys, func(k *topologyKey) bool { return k.name == name }); i >= 0 {
		return t.keys[i]
	}
	return nil
}

func (t *topology) group(keyName string, scope *filter, queries ...podQuery) *group {
	keyName = v1.NormalizeLabel(keyName)
	identity := fmt.Appendf(appendText(nil, keyName), "%p", scope)
	for _, query := range queries {
		identity = query.appendKey(identity)
	}
	if g := t.byKey[string(identity)]; g != nil {
		return g
	}
	g := &group{id: len(t.groups), key: t.keyNamed(keyName), scope: scope}
	if g.key == nil && keyName != corev1.LabelHostname {
		g.key = &topologyKey{name: keyName, index: len(t.keys), ids: map[string]int32{}}
		t.keys = append(t.keys, g.key)
	}
	for _, query := range queries {
		g.selectors = append(g.selectors, query.compile())
	}
	t.groups, t.byKey[string(identity)] = append(t.groups, g), g
	t.index(g)
	return g
}

// index files the group under the least used label that its members must carry.
func (t *topology) index(g *group) {
	first := g.selectors[0]
	requirements, selectable := first.selector.Requirements()
	if !selectable {
		return
	}
	namespaces := oneOf(first.namespaces...).values
	if first.namespaceSelector != nil {
		namespaces = []string{""}
	}
	var best []labelInNamespace
	for _, requirement := range requirements {
		if requirement.Operator() != selection.Equals && requirement.Operator() != selection.In {
			continue
		}
		var slots []labelInNamespace
		for _, namespace := range namespaces {
			for value := range requirement.Values() {
				slots = append(slots, labelInNamespace{namespace, requirement.Key(), value})
			}
		}
		if best == nil || t.load(slots) < t.load(best) {
			best = slots
		}
	}
	if best == nil {
		t.unindexed = append(t.unindexed, g)
	}
	for _, slot := range best {
		t.byLabel[slot] = append(t.byLabel[slot], g)
	}
}

func (t *topology) load(slots []labelInNamespace) int {
	var n int
	for _, slot := range slots {
		n += len(t.byLabel[slot])
	}
	return n
}

// memberships appends the groups that count the pod, in order of id.
func (t *topology) memberships(found []*group, pod *corev1.Pod) []*group {
	if len(t.groups) == 0 {
		return found
	}
	try := func(candidates []*group) {
		for _, g := range candidates {
			if !slices.ContainsFunc(g.selectors, func(s podSelector) bool { return !t.selects(s, pod) }) {
				found = append(found, g)
			}
		}
	}
	try(t.unindexed)
	for key, value := range pod.Labels {
		try(t.byLabel[labelInNamespace{"", key, value}])
		if pod.Namespace != "" {
			try(t.byLabel[labelInNamespace{pod.Namespace, key, value}])
		}
	}
	slices.SortFunc(found, func(a, b *group) int { return cmp.Compare(a.id, b.id) })
	return found
}

func (t *topology) selects(s podSelector, pod *corev1.Pod) bool {
	if !s.selector.Matches(labels.Set(pod.Labels)) {
		return false
	}
	if slices.Contains(s.namespaces, pod.Namespace) {
		return true
	}
	return s.namespaceSelector != nil &&
		s.namespaceSelector.Matches(labels.Merge(t.namespaceLabels[pod.Namespace], labels.Set{corev1.LabelMetadataName: pod.Namespace}))
}

// repelled returns the groups that the pod's required anti-affinity keeps away.
func (t *topology) repelled(pod *corev1.Pod) []*group {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	var groups []*group
	terms := pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	for i := range terms {
		groups = append(groups, t.group(terms[i].TopologyKey, nil, affinityQuery(pod, &terms[i])))
	}
	return groups
}

// footprint is how a pod shows in topology once it is on a node.
type footprint struct {
	memberOf []*group
	repels   []*group
}

func (f *footprint) empty() bool { return len(f.memberOf)+len(f.repels) == 0 }

func (f *footprint) count(n *node, pods int) {
	for _, g := range f.memberOf {
		if domain := g.domainOf(n); domain != noDomain && (g.scope == nil || g.scope.matches(n)) {
			g.members.add(domain, pods)
			g.total += pods
		}
	}
	for _, g := range f.repels {
		if domain := g.domainOf(n); domain != noDomain {
			g.repellers.add(domain, pods)
		}
	}
}
