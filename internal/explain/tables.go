package explain

import (
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

const (
	mostListed  = 10
	mostSpans   = 30
	eventsTitle = "The controller's latest events"
)

// WriteTable writes the report for a person to read.
func (r *Pod) WriteTable(w io.Writer) error {
	p := newPage(w)
	var requests []string
	for _, name := range slices.Sorted(maps.Keys(r.Requests)) {
		requests = append(requests, fmt.Sprint(new(r.Requests[name]), " ", name))
	}
	lead := map[string]string{PodBound: "has a node", PodPlanned: "waits for its node", PodUnschedulable: "has no place", PodIgnored: "gets no new node"}
	p.line("Pod %s %s: %s.", r.Name, lead[r.Verdict], r.Reason.Message)
	for i, fix := range r.Fixes {
		if i == 0 {
			p.heading("The smallest change that would place it:")
		} else {
			p.line("Or:")
		}
		for _, change := range fix.Changes {
			p.line("  - %s", change)
		}
		p.line("    It would run on %s.", fix.Destination)
	}
	if len(r.Blocks) > 0 {
		p.heading("It keeps its node from being removed:")
	}
	for _, reason := range r.Blocks {
		p.line("  %s", reason)
	}
	p.gap()
	p.row("Workload:", r.Workload)
	p.row("Requests:", dash(strings.Join(requests, ", ")))
	if r.Scheduler != "" {
		p.row("Scheduler:", r.Scheduler)
	}
	return p.finish(r.Context, eventsTitle)
}

var grounds = map[eligibility.Cause]string{
	eligibility.Empty:         "it is empty",
	eligibility.Underutilized: "its pods can run for less",
	eligibility.Drifted:       "it has drifted",
	eligibility.PoolRemoved:   "its pool is being removed",
	eligibility.Undersized:    "a DaemonSet's pod has no room on it",
	eligibility.Expiring:      "it is about to expire",
	eligibility.Unhealthy:     "it is unhealthy",
}

func (r *Node) headline() string {
	method := eligibility.Cause(r.Method)
	switch {
	case r.Forced != "":
		return "will be removed whatever the budgets say: " + r.Forced + "."
	case r.Verdict == NodeGoes:
		return "will be removed, because " + grounds[method] + "."
	case r.Verdict == NodeStays && method.Consolidates():
		return "stays:"
	case r.Verdict == NodeStays:
		return "stays, although " + grounds[method] + ":"
	}
	return map[string]string{NodeStarting: "is starting:", NodeLeaving: "is leaving:", NodeUnmanaged: "is left alone:", NodeGone: "is gone."}[r.Verdict]
}

// WriteTable writes the report for a person to read.
func (r *Node) WriteTable(w io.Writer) error {
	p := newPage(w)
	p.line("Node %s %s", r.Name, r.headline())
	list(p, r.Blockers, mostListed, func(reason Reason) { p.line("  %s", reason) })
	if r.Move != nil {
		r.Move.write(p)
	}
	if r.Stranded != "" {
		p.heading("If it were deleted by hand, %s.", r.Stranded)
	}
	if r.Verdict == NodeGone {
		r.writeHistory(p)
		return p.finish(r.Context, eventsTitle)
	}
	p.gap()
	p.row("Machine:", r.description())
	p.row("Claim:", dash(r.NodeClaim))
	p.row("Requested:", fmt.Sprintf("%s of CPU and %s of memory, by %s", r.CPU, r.Memory, count(r.Pods, "pod")))
	if r.Steering != nil {
		p.row("Steering:", r.Steering.Message)
	}
	if r.Drift != "" {
		p.row("Drift:", r.Drift)
	}
	if !r.ExpiresAt.IsZero() {
		p.row("Expires:", fmt.Sprintf("%s; replaced from %s", moment(r.ExpiresAt), moment(r.RotatesAt)))
	}
	return p.finish(r.Context, eventsTitle)
}

func (m *Move) write(p page) {
	lead := map[string]string{MoveNow: "Removing it", MoveUnblocked: "Once nothing blocks it, removing it", MoveDeleted: "Deleting it by hand"}[m.When]
	if len(m.Remove) > 1 {
		lead += " in one move with " + count(len(m.Remove)-1, "other node")
	}
	effect := "saves nothing"
	switch saving := m.HourlySaving; {
	case saving == nil:
		effect = "changes the cost by an unknown amount"
	case *saving > 0:
		effect = "saves " + cost(*saving)
	case *saving < 0:
		effect = "adds " + cost(-*saving)
	}
	if len(m.Later) > 0 {
		effect += ", once " + strings.Join(m.Later, ", ") + " can follow"
	}
	p.heading("%s evicts %s and %s.", lead, count(m.Evictions, "pod"), effect)
	list(p, m.Arrivals, mostListed, func(arrival Arrival) {
		const named = 4
		pods := strings.Join(arrival.Pods[:min(len(arrival.Pods), named)], ", ")
		if len(arrival.Pods) > named {
			pods += fmt.Sprintf(" and %d more", len(arrival.Pods)-named)
		}
		p.line("  To %s: %s", arrival.Destination, dash(pods))
	})
}

// WriteTable writes the report for a person to read.
func (r *Nodes) WriteTable(w io.Writer) error {
	p := newPage(w)
	p.row("NODE", "POOL", "INSTANCE TYPE", "CAPACITY", "PODS", "CPU", "MEMORY", "HOURLY", "VERDICT", "REASON")
	for _, node := range r.Nodes {
		price := "-"
		if node.HourlyCost != nil {
			price = hourly(*node.HourlyCost)
		} else if node.NodePool != "" {
			price = "unknown"
		}
		p.row(node.Name, dash(node.NodePool), dash(node.InstanceType), dash(node.CapacityType), node.Pods, node.CPU, node.Memory, price, node.Verdict, node.reason())
	}
	steered := slices.DeleteFunc(slices.Clone(r.Nodes), func(node NodeSummary) bool { return node.Steering == nil })
	slices.SortStableFunc(steered, func(a, b NodeSummary) int { return b.Steering.AvoidTaints - a.Steering.AvoidTaints })
	if len(steered) > 0 {
		p.heading("Steering:")
	}
	list(p, steered, mostListed, func(node NodeSummary) { p.row("", node.Name, node.Steering.Message) })
	return p.finish(r.Context, eventsTitle)
}

func (t Tally) write(p page, subject string) {
	p.line("%s has %s: %s.", subject, count(t.Nodes, "node"), bounded(cost, t.HourlyCost, t.Unpriced))
	writeUnpriced(p, t.Unpriced)
	if t.CPU.Allocatable > 0 {
		p.line("%s", t.sentence())
	}
}

func writeUnpriced(p page, nodes int) {
	if nodes > 0 {
		p.line("No price is known for %s.", count(nodes, "node"))
	}
}

func writeVerdicts(p page, verdicts []Verdict) {
	if len(verdicts) == 0 {
		return
	}
	p.gap()
	p.row("VERDICT", "REASON", "NODES", "HOURLY", "FOR EXAMPLE")
	for _, v := range verdicts {
		p.row(v.Verdict, v.Reason, v.Nodes, bounded(hourly, v.HourlyCost, v.Unpriced), v.Example)
	}
}

// WriteTable writes the report for a person to read.
func (r *Pool) WriteTable(w io.Writer) error {
	p := newPage(w)
	r.write(p, "Pool "+r.Name)
	if r.Rollout != nil {
		p.line("Rollout: %s.", r.Rollout.Message)
	}
	if r.Problem != "" {
		p.line("It cannot launch: %s.", r.Problem)
	}
	p.gap()
	p.row("RESOURCE", "USED", "LIMIT", "SHARE")
	for _, l := range r.Limits {
		used := l.Used.String()
		if model.InBytes(l.Resource) {
			used = fmt.Sprintf("%.1fGi", l.Used.AsApproximateFloat64()/(1<<30))
		}
		if l.Limit == nil {
			p.row(l.Resource, used, "none", "-")
		} else {
			p.row(l.Resource, used, l.Limit, Share{l.Used.AsApproximateFloat64(), l.Limit.AsApproximateFloat64()})
		}
	}
	if i := slices.IndexFunc(r.Limits, func(l Limit) bool { return l.Resource == v1.ResourceNodes }); i >= 0 && r.Limits[i].Used.Value() < int64(r.Nodes) {
		p.line("Nodes that are being removed do not count against the limits.")
	}
	writeVerdicts(p, r.Verdicts)
	r.writeBudgets(p)
	return p.finish(r.Context, eventsTitle)
}

// writeBudgets gives the reasons that are allowed the same one table.
func (r *Pool) writeBudgets(p page) {
	for rest := slices.Clone(r.Budgets); len(rest) > 0; {
		first := rest[0]
		var reasons []string
		rest = slices.DeleteFunc(rest, func(b Budget) bool {
			alike := b.Now == first.Now && reflect.DeepEqual(b.Week, first.Week)
			if alike {
				reasons = append(reasons, string(b.Reason))
			}
			return alike
		})
		p.heading("Budget for %s: %s may be disrupted now.", strings.Join(reasons, ", "), count(first.Now, "node"))
		if first.Blocker != nil {
			p.line("  %s", first.Blocker)
		}
		p.row("", "FROM ("+r.TimeZone+")", "TO", "AT ONCE")
		list(p, first.Week, mostSpans, func(span Span) {
			const layout = "Mon Jan 2 15:04"
			limit := "no limit"
			if span.AtOnce != nil {
				limit = fmt.Sprint(*span.AtOnce)
			}
			p.row("", span.From.Format(layout), span.To.Format(layout), limit)
		})
	}
	if len(r.Warnings) > 0 {
		p.heading("Mind that:")
	}
	for _, warning := range r.Warnings {
		p.line("  %s", warning)
	}
}

// WriteTable writes the report for a person to read.
func (r *Fleet) WriteTable(w io.Writer) error {
	p := newPage(w)
	r.Tally.write(p, "The fleet")
	if r.UnmanagedNodes > 0 {
		p.line("Left out: %s in no pool.", count(r.UnmanagedNodes, "node"))
	}
	writeCommitments(p, r.Commitments)
	if len(r.Pools) == 0 {
		p.heading("The cluster has no NodePool. To see what its workloads would cost on one, use joiner simulate.")
	} else {
		r.writePools(p)
	}
	writeVerdicts(p, r.Verdicts)
	r.Pending.write(p)
	return p.finish(r.Context, "The latest moves, as predicted and as they turned out")
}

func (r *Fleet) writePools(p page) {
	p.gap()
	p.row("POOL", "NODES", "PODS", "CPU", "MEMORY", "HOURLY", "MONTHLY")
	for _, pool := range r.Pools {
		p.row(pool.Name, pool.Nodes, pool.Pods, pool.CPU, pool.Memory, bounded(hourly, pool.HourlyCost, pool.Unpriced), bounded(monthly, pool.HourlyCost, pool.Unpriced))
	}
	if r.UnusedCommitments > 0 {
		p.row("(unused commitments)", "-", "-", "-", "-", hourly(r.UnusedCommitments), monthly(r.UnusedCommitments))
	}
	for _, pool := range r.Pools {
		if pool.Rollout != nil {
			p.line("Rollout of pool %s: %s.", pool.Name, pool.Rollout.Message)
		}
		if pool.Problem != "" {
			p.line("Pool %s cannot launch: %s.", pool.Name, pool.Problem)
		}
	}
	p.gap()
	p.row("SAVINGS STILL OPEN", "HOURLY", "MONTHLY", "OF COST")
	saving := func(label string, amount float64) {
		p.row(label, bounded(hourly, amount, r.Unpriced), bounded(monthly, amount, r.Unpriced), shareOf(amount, r.HourlyCost, r.Unpriced))
	}
	saving("now", r.Savings.Now)
	saving("without budgets", r.Savings.BudgetsAside)
	saving("without budgets or blockers", r.Savings.BlockersAside)
}
