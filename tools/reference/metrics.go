package main

import (
	"cmp"
	"go/ast"
	"os"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

type metric struct {
	name, kind, help string
	labels           []string
}

var metricName = regexp.MustCompile(`^(karpenter|joiner|operator|client_go|aws_sdk_go)_[a-z0-9_<>]+$`)

// metricKinds has the functions that declare a metric from its name, help and labels.
var metricKinds = map[string]string{
	"Counter": "counter", "counter": "counter", "newLedger": "counter",
	"Gauge": "gauge", "gauge": "gauge", "NewDesc": "gauge",
	"Histogram": "histogram", "LongHistogram": "histogram", "histogram": "histogram",
	"Summary": "summary",
}

// libraryMetrics are those that controller-runtime and client-go declare.
var libraryMetrics = []string{
	"controller_runtime_active_workers", "controller_runtime_max_concurrent_reconciles", "controller_runtime_reconcile_errors_total",
	"controller_runtime_reconcile_panics_total", "controller_runtime_reconcile_time_seconds", "controller_runtime_reconcile_timeouts_total",
	"controller_runtime_reconcile_total", "controller_runtime_terminal_reconcile_errors_total", "leader_election_master_status",
	"workqueue_adds_total", "workqueue_depth", "workqueue_longest_running_processor_seconds", "workqueue_queue_duration_seconds",
	"workqueue_retries_total", "workqueue_unfinished_work_seconds", "workqueue_work_duration_seconds",
}

func writeMetrics(p *page) error {
	metrics, err := declaredMetrics()
	if err != nil {
		return err
	}
	p.paragraph("[Monitoring](operating.md#monitoring) says how to collect these. Only the leader describes the cluster, so sums over replicas are right. " +
		"A series with labels appears once it has a value. `<kind>` is `nodeclaim`, `node`, `nodepool` or `ec2nodeclass`.")
	p.paragraph("## Metrics")
	p.table("Metric", "Type", "Labels", "Meaning")
	for _, m := range metrics {
		// A gauge that is computed at each scrape declares no labels, and ends its help with them.
		help, by, _ := strings.Cut(m.help, " By ")
		p.row(code(m.name), m.kind, cmp.Or(strings.Join(m.labels, ", "), strings.TrimSuffix(by, ".")), help)
	}
	p.paragraph("The controller's libraries add " + code(libraryMetrics...) + ".")
	return writeAlerts(p)
}

// declaredMetrics reads the source, because a registry shows a metric only once it has a value.
// An end-to-end test compares the page with what a controller serves.
func declaredMetrics() ([]metric, error) {
	var metrics []metric
	err := inspectSource(func(node ast.Node) {
		call, ok := node.(*ast.CallExpr)
		if !ok || len(call.Args) < 2 {
			return
		}
		name, help, kind := call.Args[0], call.Args[1], metricKinds[lastName(call.Fun)]
		if options, ok := name.(*ast.CompositeLit); ok && lastName(call.Fun) == "NewGaugeVec" {
			name, help, kind = field(options, "Name"), field(options, "Help"), "gauge"
		}
		m := metric{name: literal(name), kind: kind, help: literal(help)}
		if sum, ok := name.(*ast.BinaryExpr); ok && lastName(sum.X) == "prefix" {
			m.name = "operator_<kind>_" + literal(sum.Y)
		}
		if kind == "" || !metricName.MatchString(m.name) {
			return
		}
		for inner := range ast.Preorder(call) {
			if label := literal(inner); label != "" && inner.Pos() > help.End() {
				m.labels = append(m.labels, label)
			}
		}
		metrics = append(metrics, m)
	})
	slices.SortFunc(metrics, func(a, b metric) int { return cmp.Compare(a.name, b.name) })
	return metrics, err
}

var alertVariable = regexp.MustCompile(`\{\{ \$(?:labels\.)?(\w+)[^}]*\}\}`)

func writeAlerts(p *page) error {
	text, err := os.ReadFile("monitoring/alerts.yaml")
	if err != nil {
		return err
	}
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, For          string
				Labels, Annotations map[string]string
			}
		}
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		return err
	}
	p.paragraph("## Alerts")
	p.table("Alert", "Severity", "After", "Meaning and next step")
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			meaning := rule.Annotations["summary"] + " " + rule.Annotations["description"]
			p.row(code(rule.Alert), rule.Labels["severity"], rule.For, alertVariable.ReplaceAllString(meaning, "*$1*"))
		}
	}
	return nil
}
