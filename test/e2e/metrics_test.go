package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

const metricName = `\b(?:karpenter|joiner|operator|client_go|aws_sdk_go|controller_runtime|workqueue|leader_election)_[a-z0-9_<>]+`

var (
	selectorPattern = regexp.MustCompile(`(` + metricName + `)(?:\{([^}]*)\})?`)
	labelPattern    = regexp.MustCompile(`(\w+)(?:=|!=|=~|!~)"`)
	seriesPattern   = regexp.MustCompile(`(?m)^(\w+)(?:\{(.*)\})? \S+$`)
	familyPattern   = regexp.MustCompile(`(?m)^# TYPE (\w+) `)
)

// namedMetrics returns the metrics that the guide, the dashboard and the alerts name, and "metric label" for each
// label that a query selects by.
func namedMetrics(t *testing.T) sets.Set[string] {
	read := func(path string) []byte {
		text, err := os.ReadFile(filepath.Join(sandboxtest.Root(t), path))
		must(t, err)
		return text
	}
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	var alerts struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	must(t, json.Unmarshal(read("monitoring/dashboard.json"), &dashboard))
	must(t, yaml.Unmarshal(read("monitoring/alerts.yaml"), &alerts))
	sources := map[string]string{}
	sources["guide"], _, _ = strings.Cut(string(read("docs/guides/metrics.md")), "\n## Alerts\n")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			sources["dashboard"] += target.Expr + "\n"
		}
	}
	for _, rule := range alerts.Groups[0].Rules {
		sources["alerts"] += rule.Expr + "\n"
	}

	named := sets.New[string]()
	for _, source := range []string{"guide", "dashboard", "alerts"} {
		selectors := selectorPattern.FindAllStringSubmatch(sources[source], -1)
		if len(selectors) == 0 {
			t.Fatalf("found no metric in the %s", source)
		}
		for _, selector := range selectors {
			for _, kind := range []string{"nodeclaim", "node", "nodepool", "ec2nodeclass"} {
				named.Insert(strings.Replace(selector[1], "<kind>", kind, 1))
			}
			for _, label := range labelPattern.FindAllStringSubmatch(selector[2], -1) {
				if label[1] != "job" {
					named.Insert(selector[1] + " " + label[1])
				}
			}
		}
	}
	return named
}

// scrapeLog gathers what the leader has served, since some series last only while something goes wrong.
type scrapeLog struct {
	*scenario
	seen sets.Set[string]
}

func (l scrapeLog) await(names ...string) {
	l.t.Helper()
	eventually(l.t, "the metrics", func() error {
		text, err := l.leaderMetrics(l.t)
		if err != nil {
			return err
		}
		for _, family := range familyPattern.FindAllStringSubmatch(text, -1) {
			l.seen.Insert(family[1])
		}
		for _, series := range seriesPattern.FindAllStringSubmatch(text, -1) {
			// One series of each of the thousands of offerings says enough.
			if l.seen.Has(series[1]+" zone") && strings.Contains(series[1], "_offering_") {
				continue
			}
			l.seen.Insert(series[1])
			for _, label := range labelPattern.FindAllStringSubmatch(series[2], -1) {
				l.seen.Insert(series[1] + " " + label[1])
			}
		}
		if missing := sets.New(names...).Difference(l.seen); missing.Len() > 0 {
			return fmt.Errorf("no scrape has had %q", sets.List(missing))
		}
		return nil
	})
}

// everyNamedMetricIsServed takes a node, a pool and a class through their lives, with a setback at each end.
func everyNamedMetricIsServed(t *testing.T, c *cluster) {
	s := c.scenario(t)
	named, scrapes := namedMetrics(t), scrapeLog{s, sets.New[string]()}
	class := s.class()
	pool := s.pool("main", ofClass(class), requiring(v1.LabelInstanceFamily, "r6a"), disrupting(v1.Disruption{ConsolidateAfter: "0s"}), limited("cpu", "100"))
	must(t, c.AWS.FailLaunches(awssim.LaunchFailure{InstanceType: "r5n.*"}))
	short := s.pool("short", weighing(100), requiring(v1.LabelInstanceFamily, "r5n"))
	s.daemon("agent", func(pod *corev1.PodSpec) { pod.Containers[0].Resources.Limits = pod.Containers[0].Resources.Requests })
	web := s.deploy("web", 1, "1", "1Gi")
	s.enqueue("not a notice")
	s.enqueue(instanceEvent("EC2 Spot Instance Interruption Warning", "i-0123456789abcdef0"))
	s.awaitRunning(1)
	old := s.awaitClaim(v1.ConditionReady, v1.ConditionReady)
	scrapes.await("karpenter_nodepools_limit", "karpenter_nodes_total_daemon_limits")
	must(t, s.kube.Delete(t.Context(), short))

	must(t, c.AWS.Inject(awssim.Fault{Action: "ec2:TerminateInstances", Kind: awssim.Deny}))
	s.scale(web, 0)
	scrapes.await("karpenter_cloudprovider_instance_termination_failures_total")
	s.patch(class, `{"spec":{"subnetSelectorTerms":[{"tags":{"no":"such"}}]}}`)
	scrapes.await("operator_ec2nodeclass_status_condition_transition_seconds", "operator_nodepool_status_condition_transition_seconds")
	s.patch(pool, `{"metadata":{"finalizers":[%q]}}`, scenarioKey)
	must(t, s.kube.Delete(t.Context(), pool))
	must(t, s.kube.Delete(t.Context(), class))
	scrapes.await("operator_nodepool_termination_current_time_seconds", "operator_ec2nodeclass_termination_current_time_seconds")
	s.patch(pool, `{"metadata":{"finalizers":null}}`)
	c.AWS.ClearFaults()
	s.awaitGone(*old)
	scrapes.await(sets.List(named)...)

	for _, name := range sets.List(scrapes.seen) {
		ours := strings.HasPrefix(name, "karpenter_") || strings.HasPrefix(name, "joiner_")
		part := slices.ContainsFunc([]string{"_bucket", "_sum", "_count"}, func(suffix string) bool { return named.Has(strings.TrimSuffix(name, suffix)) })
		if ours && !part && !strings.Contains(name, " ") {
			t.Errorf("the guide does not list %s", name)
		}
	}
	t.Logf("found %d metrics and labels", named.Len())
}
