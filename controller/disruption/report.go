package disruption

import (
	"context"
	"fmt"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/telemetry/events"
	"joiner.dev/joiner/controller/telemetry/metrics"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
)

var (
	decisions     = metrics.Counter("karpenter_voluntary_disruption_decisions_total", "Moves begun.", "decision", "reason", "consolidation_type")
	failures      = metrics.Counter("karpenter_voluntary_disruption_queue_failures_total", "Moves abandoned after they had begun.", "decision", "reason", "consolidation_type")
	eligibleNodes = metrics.Gauge("karpenter_voluntary_disruption_eligible_nodes", "Nodes that a method could take, budgets aside.", "reason")
	choiceSeconds = metrics.Histogram("karpenter_voluntary_disruption_decision_evaluation_duration_seconds", "Time spent choosing moves.", "reason", "consolidation_type")
	searchCutOffs = metrics.Counter("karpenter_voluntary_disruption_consolidation_timeouts_total", "Searches cut short. Every search runs to its end, so this stays at zero.", "consolidation_type")
	allowed       = metrics.Gauge("karpenter_nodepools_allowed_disruptions", "Nodes that a pool's budgets let be unavailable at once.", "nodepool", "reason")
	savings       = metrics.Gauge("joiner_consolidation_hourly_savings", "Dollars an hour that finished moves were predicted to save, and did, summed since the controller started.", "kind")
	undoneMoves   = metrics.Counter("joiner_consolidation_undone_total", "Moves whose saving was lost because the scheduler placed pods otherwise than planned.").WithLabelValues()
)

// exposeSeries gives dashboards a zero before the first move.
func exposeSeries() {
	for _, labels := range [][]string{
		{"delete", "empty", "empty"}, {"delete", "drifted", ""}, {"replace", "drifted", ""},
		{"delete", "underutilized", "single"}, {"delete", "underutilized", "multi"}, {"replace", "underutilized", "single"}, {"replace", "underutilized", "multi"},
	} {
		decisions.WithLabelValues(labels...)
		failures.WithLabelValues(labels...)
	}
	searchCutOffs.WithLabelValues("single")
	searchCutOffs.WithLabelValues("multi")
	savings.WithLabelValues("predicted")
	savings.WithLabelValues("realized")
}

// reporter tells people what the driver does, in events, the log and metrics.
type reporter struct {
	events *events.Recorder
	// pools are those that have series in the allowed metric.
	pools map[string]bool
	// thought is the time spent choosing since it was last reset.
	thought time.Duration
}

func (m *move) labels() (decision, reason, consolidationType string) {
	decision = "delete"
	if len(m.Plan.NewNodes) > 0 {
		decision = "replace"
	}
	switch {
	case m.method == eligibility.Empty:
		consolidationType = "empty"
	case m.method == eligibility.Underutilized && len(m.Remove) > 1:
		consolidationType = "multi"
	case m.method == eligibility.Underutilized:
		consolidationType = "single"
	}
	return decision, strings.ToLower(string(m.method.Reason())), consolidationType
}

func (m *move) String() string {
	text := "remove " + strings.Join(m.Remove, ", ")
	if len(m.Plan.NewNodes) > 0 {
		var types []string
		for _, node := range m.Plan.NewNodes {
			types = append(types, node.Options[0].InstanceType.Name)
		}
		text += " after launching " + strings.Join(types, ", ")
	}
	if m.Evictions == 1 {
		text += ", moving 1 pod"
	} else if m.Evictions > 1 {
		text += fmt.Sprintf(", moving %d pods", m.Evictions)
	}
	if len(m.Later) > 0 {
		text += fmt.Sprintf(", to save $%.4f an hour once %s can follow", m.HourlySaving+m.LaterSaving, strings.Join(m.Later, ", "))
	} else if m.method.Consolidates() {
		text += fmt.Sprintf(", to save $%.4f an hour", m.HourlySaving)
	}
	return text
}

func (r *reporter) timed(choose func() choice) choice {
	start := time.Now()
	c := choose()
	took := time.Since(start)
	r.thought += took
	var reason, consolidationType string
	if len(c.moves) > 0 {
		_, reason, consolidationType = c.moves[0].labels()
	}
	choiceSeconds.WithLabelValues(reason, consolidationType).Observe(took.Seconds())
	return c
}

func (r *reporter) publish(all []events.Event) {
	for _, event := range all {
		r.events.Publish(event)
	}
}

func (r *reporter) chose(c choice) {
	r.publish(c.events)
	for method, count := range c.eligible {
		eligibleNodes.WithLabelValues(strings.ToLower(string(method))).Set(float64(count))
	}
}

func (r *reporter) allowances(v *view) {
	rules, pools := v.rules(), map[string]bool{}
	for _, pool := range v.snapshot.Pools {
		name := pool.NodePool.Name
		pools[name] = true
		for _, method := range []eligibility.Method{eligibility.Empty, eligibility.Underutilized, eligibility.Drifted} {
			allowed.WithLabelValues(name, string(method)).Set(float64(rules.Allowance(name, method).Limit))
		}
	}
	for name := range r.pools {
		if !pools[name] {
			allowed.DeletePartialMatch(map[string]string{"nodepool": name})
		}
	}
	r.pools = pools
}

func (r *reporter) onNodes(v *view, m *move, event events.Event) {
	for _, node := range v.staying(m) {
		r.publish(onMachine(node, event))
	}
}

func (r *reporter) decided(ctx context.Context, v *view, m *move) {
	decision, reason, consolidationType := m.labels()
	decisions.WithLabelValues(decision, reason, consolidationType).Inc()
	message := "disrupting node(s)"
	if v.settings.Observe {
		message = "would disrupt node(s)"
	}
	log.FromContext(ctx).Info(message, "reason", removalReasons[m.method], "decision", decision, "move", m.String(), "replacement-nodes", m.replacements)
	if m.method.Consolidates() {
		r.onNodes(v, m, events.Event{Reason: "ConsolidationCandidate", Message: "Planning to " + m.String()})
	}
	for _, node := range v.staying(m) {
		pool := v.pool(eligibility.PoolName(node)).NodePool
		if m.method == eligibility.Underutilized && pool.Spec.Disruption.ConsolidationPolicy == v1.ConsolidationPolicyBalanced {
			approval := events.Event{Object: pool, Reason: "ConsolidationApproved", Message: "The saving outweighs the disruption: " + m.String()}
			r.publish(append(onMachine(node, approval), approval))
		}
	}
}

func (r *reporter) waiting(v *view, m *move) {
	for _, name := range m.replacements {
		if node := v.node(name); node != nil && !serving(node) {
			r.events.Normal(node.Claim, "DisruptionWaitingReadiness", "No pod is evicted from %s until this node is Ready", strings.Join(m.Remove, ", "))
		}
	}
}

func (r *reporter) blocked(v *view, m *move, why verdict) {
	r.onNodes(v, m, events.Event{Reason: "DisruptionBlocked", Key: "move", Message: "Waiting to drain: " + why.reason})
}

func (r *reporter) committed(v *view, m *move) {
	r.onNodes(v, m, events.Event{Reason: "DisruptionTerminating", Message: "Draining and terminating the node: " + string(m.method)})
}

func (r *reporter) abandoned(ctx context.Context, v *view, m *move, why verdict) {
	failures.WithLabelValues(m.labels()).Inc()
	log.FromContext(ctx).Info("abandoned a disruption", "move", m.String(), "cause", why.reason)
	event := events.Event{Warning: why.outcome == unlaunched, Reason: "DisruptionAbandoned", Message: "The node stays: " + why.reason}
	if m.method.Consolidates() {
		event.Reason = "ConsolidationRejected"
	}
	r.onNodes(v, m, event)
}

func (r *reporter) judged(ctx context.Context, v *view, m *move, result *result) {
	if !m.method.Consolidates() {
		return
	}
	savings.WithLabelValues("predicted").Add(result.predicted)
	savings.WithLabelValues("realized").Add(result.realized)
	log.FromContext(ctx).Info("finished a disruption", "move", m.String(), "predicted-saving", result.predicted, "realized-saving", result.realized,
		"forced-nodes", result.forced, "undone", result.undone, "duration", v.now.Sub(m.started).Round(time.Second).String())
	if m.method == eligibility.Empty {
		return
	}
	event := events.Event{Reason: "ConsolidationFinished", Message: fmt.Sprintf("The move to %s saved $%.4f an hour", m, result.realized)}
	if len(m.Later) > 0 {
		event.Message = fmt.Sprintf("The move to %s costs $%.4f an hour until then", m, max(0, -result.realized))
	}
	if len(result.forced) > 0 {
		event.Message += "; pods that did not land as planned needed " + strings.Join(result.forced, ", ")
	}
	if result.undone {
		undoneMoves.Inc()
		event.Warning, event.Reason = true, "ConsolidationUndone"
	}
	for _, name := range m.pools {
		if pool := v.pool(name); pool != nil {
			event.Object = pool.NodePool
			r.events.Publish(event)
		}
	}
}
