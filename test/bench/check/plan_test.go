package check

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/test/bench/scenario"
)

// valid returns a plan that fills the CPU of its first node exactly.
func valid() (scenario.Scenario, Plan) {
	s := scenario.Base()
	s.Pools = append(s.Pools, scenario.Pool{Name: "gpu", Categories: []string{"g"}, GPU: true})
	s.Deployments = []scenario.Workload{
		{Name: "web", Replicas: 3, MilliCPU: 815, MemoryMiB: 64},
		{Name: "train", Replicas: 1, MilliCPU: 100, MemoryMiB: 64, GPUs: 1},
	}
	return s, Plan{HourlyCost: 0.718, Nodes: []Node{
		{"default", "m5.large", "us-east-1a", "on-demand", []string{"default/web-0", "default/web-1"}},
		{"default", "m5.large", "us-east-1b", "on-demand", []string{"default/web-2"}},
		{"gpu", "g4dn.xlarge", "us-east-1a", "on-demand", []string{"default/train-0"}},
	}}
}

func TestAValidPlanIsPriced(t *testing.T) {
	s, plan := valid()
	plan.HourlyCost += 1e-5
	if report, err := Verify(s, plan); err != nil || report.Pods != 4 || report.Nodes != 3 || !near(report.HourlyCost, 0.718) {
		t.Errorf("got %+v and the error %v", report, err)
	}
}

func TestEachBrokenRuleIsFound(t *testing.T) {
	type workloads = []scenario.Workload
	for _, c := range []struct {
		want string
		edit func(workloads, *Plan)
	}{
		{"short of CPU", func(w workloads, _ *Plan) { w[0].MilliCPU++ }},
		{"short of memory", func(w workloads, _ *Plan) { w[0].MemoryMiB = 3224 }},
		{"short of GPUs", func(w workloads, _ *Plan) { w[1].GPUs = 2 }},
		{"does not tolerate", func(w workloads, _ *Plan) { w[1].GPUs = 0 }},
		{"skew of 2 over topology", func(w workloads, _ *Plan) { w[0].Spread = corev1.LabelTopologyZone }},
		{"skew of 2 over kubernetes", func(w workloads, _ *Plan) { w[0].Spread = corev1.LabelHostname }},
		{"its affinity", func(w workloads, _ *Plan) { w[0].Affinity = corev1.LabelTopologyZone }},
		{"its anti-affinity", func(w workloads, _ *Plan) { w[0].AntiAffinity = corev1.LabelHostname }},
		{"1 pods have no node, such as default/web-3", func(w workloads, _ *Plan) { w[0].Replicas++ }},
		{"has a node already", func(_ workloads, p *Plan) { p.Nodes[1].Pods[0] = "default/web-0" }},
		{"unknown type", func(_ workloads, p *Plan) { p.Nodes[0].InstanceType = "z99.large" }},
		{"unknown pool", func(_ workloads, p *Plan) { p.Nodes[0].NodePool = "other" }},
		{"not offered", func(_ workloads, p *Plan) { p.Nodes[0].Zone = "us-east-1z" }},
		{"requirements", func(_ workloads, p *Plan) { p.Nodes[0].CapacityType = "spot" }},
		{"requirements", func(_ workloads, p *Plan) { p.Nodes[0].InstanceType = "m6g.large" }},
		{"requirements", func(_ workloads, p *Plan) { p.Nodes[0].InstanceType = "t3.large" }},
		{"requirements", func(_ workloads, p *Plan) { p.Nodes[0].InstanceType = "m2.xlarge" }},
		{"its nodes cost 0.7180", func(_ workloads, p *Plan) { p.HourlyCost = 0.717 }},
	} {
		s, plan := valid()
		c.edit(s.Deployments, &plan)
		if _, err := Verify(s, plan); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}

func TestDaemonSetsTakePodSlots(t *testing.T) {
	s, plan := valid()
	// An m5.large holds 29 pods.
	s.DaemonSets = make([]scenario.Workload, 28)
	if _, err := Verify(s, plan); err == nil || !strings.Contains(err.Error(), "node 0 (m5.large) is short of pod slots") || strings.Contains(err.Error(), "node 1") {
		t.Errorf("the error is %v", err)
	}
}
