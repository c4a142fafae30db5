package solver

import (
	"maps"
	"slices"

	"joiner.dev/joiner/internal/engine/model"
)

// kube-scheduler balances a spread over the domains that have nodes. A plan adds those in which a pool could launch a node
// for the spread's pods. Any other domain does not count, for as long as the plan launches nothing there for other pods.

// findDomains gives each spread its domains, and notes those in which only nodes for other pods could be launched.
func (pr *problem) findDomains() {
	obeying := map[*podCounter][]*podSet{}
	for _, pg := range pr.podGroups {
		for _, rule := range pg.strictest().spreads {
			if rule.counter.key != nil {
				obeying[rule.counter] = append(obeying[rule.counter], pg.loosest())
			}
		}
	}
	type scopedKey struct {
		scope *filter
		key   *topologyKey
	}
	type scopedDomains struct{ withNodes, launchable []int32 }
	found := map[scopedKey]scopedDomains{}
	for _, counter := range pr.topology.counters {
		if obeying[counter] == nil {
			continue
		}
		domains, known := found[scopedKey{counter.scope, counter.key}]
		if !known {
			domains.withNodes = pr.domainsWithNodes(counter)
			domains.launchable = slices.DeleteFunc(pr.launchableDomains(counter), func(domain int32) bool { return slices.Contains(domains.withNodes, domain) })
			found[scopedKey{counter.scope, counter.key}] = domains
		}
		counter.withNodes, counter.domains, counter.uncounted = domains.withNodes, slices.Clone(domains.withNodes), slices.Clone(domains.launchable)
		for _, ps := range obeying[counter] {
			pr.countDomainsOf(ps, counter)
		}
	}
}

// dropDomainsWithoutNodes is for a problem that launches nothing. A node that is being removed keeps its domain counted,
// since kube-scheduler sees it while its pods are evicted.
func (pr *problem) dropDomainsWithoutNodes() {
	leaving := slices.DeleteFunc(slices.Clone(pr.snapshot.Nodes), func(n model.Node) bool { return !n.Removing })
	for _, counter := range pr.topology.counters {
		counter.domains = slices.DeleteFunc(counter.domains, func(domain int32) bool {
			return !slices.Contains(counter.withNodes, domain) && !slices.ContainsFunc(leaving, func(n model.Node) bool {
				id, known := counter.key.ids[n.Label(counter.key.name)]
				return known && id == domain
			})
		})
	}
}

func (pr *problem) domainsWithNodes(counter *podCounter) []int32 {
	var domains []int32
	for _, n := range pr.existing {
		if counter.scope.matches(n) {
			domains = append(domains, counter.domainOf(n))
		}
	}
	return distinctDomains(domains)
}

func (pr *problem) launchableDomains(counter *podCounter) []int32 {
	var domains []int32
	for _, p := range pr.pools {
		if p.unusable == "" && p.admits(counter.scope) {
			for _, at := range pr.feasibleIn(p, feasibleKey{filter: counter.scope, exotic: true}).byDomain {
				domains = append(domains, at.domains[counter.key.index])
			}
		}
	}
	return distinctDomains(domains)
}

func distinctDomains(domains []int32) []int32 {
	slices.Sort(domains)
	return slices.DeleteFunc(slices.Compact(domains), func(domain int32) bool { return domain == noDomain })
}

// countDomainsOf counts the domains in which a node for a pod of the set could be launched.
func (pr *problem) countDomainsOf(ps *podSet, counter *podCounter) {
	if len(counter.uncounted) == 0 {
		return
	}
	for _, p := range pr.poolsFor(ps) {
		if !pr.mayAfford(p, ps) {
			continue
		}
		if feasible := pr.feasibleFor(p, ps); feasible != nil {
			for _, at := range feasible.byDomain {
				if domain := at.domains[counter.key.index]; slices.Contains(counter.uncounted, domain) && at.canLaunch(ps) {
					counter.countDomain(domain)
				}
			}
		}
		if len(counter.uncounted) == 0 {
			return
		}
	}
}

func (counter *podCounter) countDomain(domain int32) {
	counter.uncounted = slices.DeleteFunc(counter.uncounted, func(other int32) bool { return other == domain })
	counter.domains = distinctDomains(append(counter.domains, domain))
}

// gainsDomain reports whether a node launched there could give the spread a domain that it does not count.
func (counter *podCounter) gainsDomain(at launchDomain) bool {
	return slices.Contains(counter.uncounted, at.domains[counter.key.index]) && counter.scope.offersIn(at.variant).count() > 0
}

func (pr *problem) avoids(at launchDomain) bool {
	return slices.ContainsFunc(pr.avoiding, func(counter *podCounter) bool { return counter.gainsDomain(at) })
}

// withinCountedDomains runs a function that places the sets and returns those left over, and keeps its new nodes out of
// the domains that their hard spreads do not count. Where a pod needs such a domain, that is counted and all starts again.
func (pr *problem) withinCountedDomains(podSets []*podSet, place func() []*podSet) []*podSet {
	counters := slices.DeleteFunc(domainSpreads(podSets...), func(counter *podCounter) bool { return len(counter.uncounted) == 0 })
	for start := pr.mark(); ; pr.rollback(start) {
		pr.avoiding = counters
		left := place()
		if len(left) == 0 || len(counters) == 0 || !pr.countNeededDomains(left) {
			return left
		}
	}
}

// countNeededDomains reports whether the pods that are left would launch nodes in avoided domains.
func (pr *problem) countNeededDomains(left []*podSet) (counted bool) {
	start, counters := pr.mark(), pr.avoiding
	pr.avoiding = nil
	(&placer{problem: pr, heuristic: moveHeuristic, useExisting: func([]*podSet) {}, mayLaunch: true}).placeAll(left)
	for _, n := range pr.openedSince(start) {
		for _, counter := range counters {
			if counter.gainsDomain(n.launchDomain()) {
				counter.countDomain(counter.domainOf(n))
				counted = true
			}
		}
	}
	pr.rollback(start)
	pr.avoiding = counters
	return counted
}

// outsideAvoidedDomains narrows a planned node's requirements, so that its launch cannot stray into one.
func (pr *problem) outsideAvoidedDomains(n *node, required Requirements) Requirements {
	for _, counter := range pr.avoiding {
		if counter.scope.offersIn(n.variant).count() == 0 {
			continue
		}
		var values []string
		for _, value := range slices.Sorted(maps.Keys(counter.key.ids)) {
			if slices.Contains(counter.uncounted, counter.key.ids[value]) && n.pool.meets(condition{counter.key.name, oneOf(value)}) {
				values = append(values, value)
			}
		}
		if len(values) > 0 {
			required = required.with(counter.key.name, valueSet{values: values, open: true, absent: true})
		}
	}
	return required
}
