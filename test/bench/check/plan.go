package check

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/test/bench/scenario"
)

// shownFaults keeps the error of a plan that is wrong throughout readable.
const shownFaults = 20

// Plan is what Verify reads of the output of `joiner simulate -o json`.
type Plan struct {
	Nodes        []Node  `json:"nodes"`
	HourlyCost   float64 `json:"hourlyCost"`
	SolveSeconds float64 `json:"solveSeconds"`
}

// Node is one node of a Plan.
type Node struct {
	NodePool     string `json:"nodePool"`
	InstanceType string `json:"instanceType"`
	Zone         string `json:"zone"`
	CapacityType string `json:"capacityType"`
	// Pods are named default/WORKLOAD-INDEX, and leave out those of DaemonSets.
	Pods []string `json:"pods"`
}

// Report describes a valid plan.
type Report struct {
	Pods  int `json:"pods"`
	Nodes int `json:"nodes"`
	// HourlyCost is the checker's own sum.
	HourlyCost   float64 `json:"hourlyCost"`
	SolveSeconds float64 `json:"solveSeconds"`
}

type verifier struct {
	scenario.Scenario
	unplaced map[string]*scenario.Workload
	// placed counts each workload's pods by topology key, and then by domain.
	placed map[*scenario.Workload]map[string]map[string]int
	cost   float64
	faults []error
}

// Verify checks that the plan places each pod of the scenario once, keeps every rule, and states its true cost.
func Verify(s scenario.Scenario, plan Plan) (Report, error) {
	v := verifier{Scenario: s, unplaced: map[string]*scenario.Workload{}, placed: map[*scenario.Workload]map[string]map[string]int{}}
	for i := range s.Deployments {
		w := &s.Deployments[i]
		v.placed[w] = map[string]map[string]int{corev1.LabelTopologyZone: {}, corev1.LabelHostname: {}}
		for replica := range w.Replicas {
			v.unplaced[fmt.Sprintf("default/%s-%d", w.Name, replica)] = w
		}
	}
	podCount := len(v.unplaced)
	for i, node := range plan.Nodes {
		v.checkNode(i, node)
	}
	for i := range s.Deployments {
		v.checkTopology(&s.Deployments[i])
	}
	if len(v.unplaced) > 0 {
		v.fault("%d pods have no node, such as %s", len(v.unplaced), slices.Min(slices.Collect(maps.Keys(v.unplaced))))
	}
	if math.Abs(plan.HourlyCost-v.cost) > 1e-4*v.cost {
		v.fault("the plan says that it costs %v, but its nodes cost %.4f", plan.HourlyCost, v.cost)
	}
	if len(v.faults) > 0 {
		return Report{}, fmt.Errorf("the plan has %d faults:\n%w", len(v.faults), errors.Join(v.faults[:min(len(v.faults), shownFaults)]...))
	}
	return Report{Pods: podCount, Nodes: len(plan.Nodes), HourlyCost: v.cost, SolveSeconds: plan.SolveSeconds}, nil
}

func (v *verifier) fault(format string, args ...any) {
	v.faults = append(v.faults, fmt.Errorf(format, args...))
}

func (v *verifier) checkNode(index int, node Node) {
	name := fmt.Sprintf("node %d (%s)", index, node.InstanceType)
	m, known := machines()[node.InstanceType]
	if !known {
		v.fault("%s is of an unknown type", name)
		return
	}
	v.cost += m.OnDemandPrice
	at := slices.IndexFunc(v.Pools, func(p scenario.Pool) bool { return p.Name == node.NodePool })
	if at < 0 {
		v.fault("%s is in the unknown pool %q", name, node.NodePool)
		return
	}
	pool := v.Pools[at]
	if !m.allowedIn(pool) || node.CapacityType != "on-demand" {
		v.fault("%s, %s, does not meet the requirements of the pool %s", name, node.CapacityType, pool.Name)
	}
	if !slices.Contains(m.Zones, node.Zone) {
		v.fault("%s is not offered in %s", name, node.Zone)
	}

	requested := daemonSetOverhead(v.Scenario)
	for _, pod := range node.Pods {
		w := v.unplaced[pod]
		if w == nil {
			v.fault("%s holds %s, which is unknown or has a node already", name, pod)
			continue
		}
		delete(v.unplaced, pod)
		requested.add(*w)
		v.placed[w][corev1.LabelTopologyZone][node.Zone]++
		v.placed[w][corev1.LabelHostname][strconv.Itoa(index)]++
		if pool.GPU && w.GPUs == 0 {
			v.fault("%s has a taint that %s does not tolerate", name, pod)
		}
	}
	for i, amount := range requested {
		if amount > m.allocatable[i] {
			v.fault("%s is short of %s", name, resourceNames[i])
		}
	}
}

func (v *verifier) checkTopology(w *scenario.Workload) {
	most := func(key string) int { return slices.Max(append(slices.Collect(maps.Values(v.placed[w][key])), 0)) }
	if w.Spread != "" {
		// An empty node could always join, so the emptiest host has no pod.
		fewest := 0
		if w.Spread == corev1.LabelTopologyZone {
			fewest = w.Replicas
			for _, zone := range instancetype.Builtin().Zones {
				fewest = min(fewest, v.placed[w][w.Spread][zone.Name])
			}
		}
		if skew := most(w.Spread) - fewest; skew > 1 {
			v.fault("%s has a skew of %d over %s", w.Name, skew, w.Spread)
		}
	}
	if w.Affinity != "" && len(v.placed[w][w.Affinity]) > 1 {
		v.fault("%s breaks its affinity on %s", w.Name, w.Affinity)
	}
	if w.AntiAffinity != "" && most(w.AntiAffinity) > 1 {
		v.fault("%s breaks its anti-affinity on %s", w.Name, w.AntiAffinity)
	}
}
