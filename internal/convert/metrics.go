package convert

import (
	"regexp"
	"slices"
	"strings"

	"joiner.dev/joiner/internal/convert/internal/tree"
)

const metricPrefix = "karpenter_"

// metricNames has the present name of each metric that was renamed, and "" for one that was dropped, without the prefix.
var metricNames = map[string]string{
	// Before 0.32.
	"machines_created":                           "nodeclaims_created_total",
	"machines_disrupted":                         "nodeclaims_disrupted_total",
	"machines_terminated":                        "nodeclaims_terminated_total",
	"provisioner_limit":                          "nodepools_limit",
	"provisioner_usage":                          "nodepools_usage",
	"provisioners_limit":                         "nodepools_limit",
	"provisioners_usage":                         "nodepools_usage",
	"deprovisioning_actions_performed":           "voluntary_disruption_decisions_total",
	"deprovisioning_consolidation_timeouts":      "voluntary_disruption_consolidation_timeouts_total",
	"deprovisioning_eligible_machines":           "voluntary_disruption_eligible_nodes",
	"deprovisioning_evaluation_duration_seconds": "voluntary_disruption_decision_evaluation_duration_seconds",

	"deprovisioning_replacement_machine_launch_failure_counter": "voluntary_disruption_queue_failures_total",
	"deprovisioning_replacement_machine_initialized_seconds":    "",

	"machines_drifted":       "",
	"machines_initialized":   "",
	"machines_launched":      "",
	"machines_registered":    "",
	"provisioner_usage_pct":  "",
	"provisioners_usage_pct": "",

	// Before 1.0.
	"cloudprovider_instance_type_price_estimate":         "cloudprovider_instance_type_offering_price_estimate",
	"disruption_actions_performed_total":                 "voluntary_disruption_decisions_total",
	"disruption_budgets_allowed_disruptions":             "nodepools_allowed_disruptions",
	"disruption_consolidation_timeouts_total":            "voluntary_disruption_consolidation_timeouts_total",
	"disruption_eligible_nodes":                          "voluntary_disruption_eligible_nodes",
	"disruption_evaluation_duration_seconds":             "voluntary_disruption_decision_evaluation_duration_seconds",
	"disruption_replacement_nodeclaim_failures_total":    "voluntary_disruption_queue_failures_total",
	"interruption_deleted_messages":                      "interruption_deleted_messages_total",
	"interruption_message_latency_time_seconds":          "interruption_message_queue_duration_seconds",
	"interruption_received_messages":                     "interruption_received_messages_total",
	"nodeclaims_created":                                 "nodeclaims_created_total",
	"nodeclaims_disrupted":                               "nodeclaims_disrupted_total",
	"nodeclaims_terminated":                              "nodeclaims_terminated_total",
	"nodepool_limit":                                     "nodepools_limit",
	"nodepool_usage":                                     "nodepools_usage",
	"nodes_created":                                      "nodes_created_total",
	"nodes_leases_deleted":                               "nodes_leases_deleted_total",
	"nodes_terminated":                                   "nodes_terminated_total",
	"nodes_termination_time_seconds":                     "nodes_termination_duration_seconds",
	"pods_startup_time_seconds":                          "pods_startup_duration_seconds",
	"provisioner_scheduling_queue_depth":                 "scheduler_queue_depth",
	"provisioner_scheduling_simulation_duration_seconds": "scheduler_scheduling_duration_seconds",

	"consistency_errors":                                   "",
	"disruption_pods_disrupted_total":                      "",
	"disruption_queue_depth":                               "",
	"disruption_replacement_nodeclaim_initialized_seconds": "",
	"interruption_actions_performed":                       "",
	"nodeclaims_drifted":                                   "",
	"nodeclaims_initialized":                               "",
	"nodeclaims_launched":                                  "",
	"nodeclaims_registered":                                "",
	"provisioner_scheduling_duration_seconds":              "",

	// Since 1.0.
	"ignored_pod_count":       "scheduler_ignored_pods_count",
	"pods_pods_drained_total": "pods_drained_total",
}

var (
	// word takes colons so that the name of a recording rule is one word, and escapes so that none joins the next word.
	word = regexp.MustCompile(`\\u[0-9a-fA-F]{4}|\\[nrt]|[\w:]+`)
	// metricPattern finds names that a regular expression completes.
	metricPattern = regexp.MustCompile(`__name__\s*=~\s*\\?["'][^"']*` + metricPrefix)
	// oldLabel finds labels that no present metric has.
	oldLabel = regexp.MustCompile(`[{,(]\s*(provisioner|action|method)\s*[=!,)}]`)
	queries  = regexp.MustCompile(`\b(expr|panels|templating)\\?["']?\s*:`)
)

// presentName returns what a metric, or a series of a histogram or summary, is called now: "" if it is gone.
func presentName(name string) string {
	short, ok := strings.CutPrefix(name, metricPrefix)
	for _, suffix := range []string{"", "_bucket", "_sum", "_count"} {
		base, has := strings.CutSuffix(short, suffix)
		if now, changed := metricNames[base]; ok && has && changed && (suffix == "" || strings.HasSuffix(base, "_seconds")) {
			if now == "" {
				return ""
			}
			return metricPrefix + now + suffix
		}
	}
	return name
}

func renameMetrics(text string) string {
	if !strings.Contains(text, metricPrefix) {
		return text
	}
	return word.ReplaceAllStringFunc(text, func(name string) string {
		if now := presentName(name); now != "" {
			return now
		}
		return name
	})
}

// isMonitoring is true of rules and dashboards, as objects or as the files that Prometheus and Grafana read.
func isMonitoring(o *object) bool {
	if o.was.kind != "" {
		return slices.Contains([]string{"PrometheusRule", "VMRule", "GrafanaDashboard", "GrafanaAlertRuleGroup"}, o.was.kind)
	}
	return slices.ContainsFunc([]string{"groups", "panels", "rows", "dashboard", "templating"}, func(key string) bool { return o.node.Get(key) != nil })
}

func (c *conversion) metrics(o *object) {
	monitoring := isMonitoring(o)
	o.node.Walk(func(entry *tree.Entry) bool {
		// Others refer to a rule by its name.
		if skipped(entry) || entry.Key == "record" || entry.Key == "alert" {
			return false
		}
		text := entry.Value.Text()
		if entry.Key == "gzipJson" && monitoring {
			c.warn(o, entry.Value, "is compressed, so its metrics were not checked; convert the dashboard's JSON, and compress it again")
		}
		if !strings.Contains(text, metricPrefix) {
			return true
		}
		rewrite := monitoring || entry.Key == "expr" || o.was.kind == "ConfigMap" && queries.MatchString(text)
		if c.reportMetrics(o, entry.Value, rewrite); rewrite {
			entry.Rewrite(renameMetrics)
		}
		return true
	})
}

func (c *conversion) reportMetrics(o *object, at *tree.Node, rewrite bool) {
	renamed := false
	for _, name := range word.FindAllString(at.Text(), -1) {
		switch now := presentName(name); {
		case now == name:
		case now == "":
			c.warn(o, at, "the metric %s was dropped in v1; remove or replace what uses it", name)
		case rewrite:
			renamed = true
			c.note(o, at, "%s is now %s", name, now)
		default:
			c.warn(o, at, "mentions %s, which is now %s; this was left for you to change", name, now)
		}
	}
	if label := oldLabel.FindStringSubmatch(at.Text()); renamed && label != nil {
		c.warn(o, at, "uses the label %s, which the renamed metrics do not have; see their labels in the reference of metrics", label[1])
	}
	if metricPattern.MatchString(at.Text()) {
		c.warn(o, at, "selects metrics by a pattern; check that it matches their v1 names")
	}
}
