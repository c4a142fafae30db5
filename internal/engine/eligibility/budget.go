package eligibility

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// Unlimited is the limit when no budget is active.
const Unlimited = math.MaxInt32

// Usage counts a pool's nodes for its budgets.
type Usage struct {
	// Nodes are initialized, and their instances are not yet terminating.
	Nodes int
	// Unavailable are those of Nodes that are not Ready or are being removed.
	Unavailable int
	// Leaving are those of Unavailable that are being removed, and Planned those that a move has chosen but not yet deleted.
	Leaving, Planned int
}

// Allowance is what a pool's budgets let go at one moment.
type Allowance struct {
	// Limit is how many nodes may be unavailable at once.
	Limit int
	// Nodes is how many more may be disrupted.
	Nodes int
	// Blocker is set when Nodes is 0.
	Blocker *Blocker
}

// Span is a stretch of time with one limit.
type Span struct {
	From, To time.Time
	Limit    int
}

type budget struct {
	amount  int
	percent bool
	reasons []v1.DisruptionReason
	window  *window // nil for a budget that is always active
}

func (b budget) size(nodes int) int {
	if b.percent {
		return (nodes*b.amount + 99) / 100
	}
	return b.amount
}

func parseBudget(spec v1.Budget, zone *time.Location) (budget, error) {
	b := budget{reasons: spec.Reasons}
	number, percent := strings.CutSuffix(cmp.Or(spec.Nodes, "10%"), "%")
	amount, err := strconv.ParseUint(number, 10, 31)
	if errors.Is(err, strconv.ErrRange) {
		amount, err = Unlimited, nil
	}
	if err != nil || percent && amount > 100 {
		return b, fmt.Errorf("nodes %q must be a whole number or a percentage up to 100%%", spec.Nodes)
	}
	b.amount, b.percent = int(amount), percent
	if spec.Schedule == "" && spec.Duration == "" {
		return b, nil
	}
	w, err := parseWindow(spec.Schedule, string(spec.Duration), zone)
	b.window = &w
	return b, err
}

// limit is the smallest active budget: its size, its index (-1 for none, or for being outside every
// window) and when it may next change.
func (p *Policy) limit(reason v1.DisruptionReason, nodes int, now time.Time) (limit, index int, change time.Time) {
	limit, index = Unlimited, -1
	inWindow := len(p.windows) == 0 || reason == v1.DisruptionReasonUnhealthy
	for _, w := range p.windows {
		open, next := w.at(now)
		inWindow, change = inWindow || open, model.Earliest(change, next)
	}
	if !inWindow {
		return 0, -1, change
	}
	for i, b := range p.budgets {
		if len(b.reasons) > 0 && !slices.Contains(b.reasons, reason) {
			continue
		}
		if b.window != nil {
			open, next := b.window.at(now)
			if change = model.Earliest(change, next); !open {
				continue
			}
		}
		if size := b.size(nodes); size < limit {
			limit, index = size, i
		}
	}
	return limit, index, change
}

// Allowance says how many more nodes may be disrupted for the reason.
func (p *Policy) Allowance(reason v1.DisruptionReason, usage Usage, now time.Time) Allowance {
	name := p.pool.Name
	if p.Err != nil {
		return Allowance{Blocker: block(ReasonInvalidPolicy, time.Time{}, "pool %s allows no disruption until this is corrected: %s", name, strings.ReplaceAll(p.Err.Error(), "\n", "; "))}
	}
	limit, index, change := p.limit(reason, usage.Nodes, now)
	// The nodes that await repair would otherwise use up the budget for it.
	if reason == v1.DisruptionReasonUnhealthy {
		usage.Unavailable = usage.Leaving
	}
	a := Allowance{Limit: limit, Nodes: max(0, limit-usage.Unavailable)}
	switch {
	case limit == 0 && index < 0:
		a.Blocker = block(model.ReasonBudget, change, "pool %s is outside the times in its %s annotation", name, AnnotationWindows)
	case limit == 0:
		a.Blocker = block(model.ReasonBudget, change, "spec.disruption.budgets[%d] of pool %s allows no disruption for the reason %s", index, name, reason)
		if p.budgets[index].window != nil {
			a.Blocker.Message += " while its schedule is active"
		}
	case a.Nodes == 0:
		a.Blocker = block(model.ReasonBudget, change, "spec.disruption.budgets[%d] of pool %s allows %d at a time for the reason %s, and that many nodes are already being removed or are not Ready", index, name, limit, reason)
	case p.hourlyLimit >= 0 && reason != v1.DisruptionReasonUnhealthy:
		recent := p.recent(now)
		if a.Nodes = min(a.Nodes, max(0, p.hourlyLimit-len(recent)-usage.Planned)); a.Nodes == 0 {
			a.Blocker = block(model.ReasonBudget, time.Time{}, "pool %s has reached its hourly limit of disruptions, %s=%d", name, AnnotationHourlyLimit, p.hourlyLimit)
			if len(recent) > 0 {
				a.Blocker.Until = recent[0].Add(time.Hour)
			}
		}
	}
	return a
}

// Spans gives the limit for the reason between two times, for a pool that keeps the given size.
func (p *Policy) Spans(reason v1.DisruptionReason, nodes int, from, to time.Time) []Span {
	if p.Err != nil {
		return []Span{{From: from, To: to}}
	}
	var spans []Span
	for from.Before(to) {
		limit, _, change := p.limit(reason, nodes, from)
		end := model.Earliest(change, to)
		if last := len(spans) - 1; last >= 0 && spans[last].Limit == limit {
			spans[last].To = end
		} else {
			spans = append(spans, Span{From: from, To: end, Limit: limit})
		}
		from = end
	}
	return spans
}

// Warnings describes budgets that probably do not mean what their author thought, judged by the
// week that starts at from.
func (p *Policy) Warnings(from time.Time) []string {
	if p.Err != nil {
		return nil
	}
	var warnings []string
	for i, b := range p.budgets {
		if b.window != nil && (b.window.duration == 0 || b.window.next(from).IsZero()) {
			warnings = append(warnings, fmt.Sprintf("spec.disruption.budgets[%d] is never active; check its schedule and duration", i))
		}
	}
	for _, reason := range []v1.DisruptionReason{v1.DisruptionReasonEmpty, v1.DisruptionReasonUnderutilized, v1.DisruptionReasonDrifted} {
		var open time.Duration
		for _, span := range p.Spans(reason, 1, from, from.Add(7*24*time.Hour)) {
			if span.Limit == Unlimited {
				open += span.To.Sub(span.From)
			}
		}
		if open > 0 {
			warnings = append(warnings, fmt.Sprintf("no budget limits %s for %.4g hours of the week, when all nodes may be drained at once; add a budget with no schedule, or name the allowed times in the %s annotation", reason, open.Hours(), AnnotationWindows))
		}
	}
	return warnings
}
