package preview

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/phrase"
)

const week = 7 * 24 * time.Hour

// Pace is how fast one pool's budgets let its nodes go.
type Pace struct {
	Pool  string
	Nodes int
	// AtOnce is the size of the first wave. It and Waves are 0 if the budgets allow none for a week.
	AtOnce, Waves int
	// Opens is when the first wave may start, or zero if it may now.
	Opens time.Time
	// PerHour is the pool's hourly limit, or 0.
	PerHour int
}

// paceOf takes the first budget that is open. A pool that is removed shrinks, and its percentages with it.
func paceOf(pool *v1.NodePool, nodes, size int, now time.Time) Pace {
	pace, policy := Pace{Pool: pool.Name, Nodes: nodes}, eligibility.PolicyOf(pool)
	size = max(size, nodes)
	spans := policy.Spans(v1.DisruptionReasonDrifted, size, now, now.Add(week))
	open := slices.IndexFunc(spans, func(span eligibility.Span) bool { return span.Limit > 0 })
	perHour, capped := policy.HourlyLimit()
	if open < 0 || capped && perHour == 0 {
		return pace
	}
	start := spans[open].From
	if pace.PerHour = perHour; open > 0 {
		pace.Opens = start
	}
	for left := nodes; left > 0; pace.Waves++ {
		wave := min(left, policy.Allowance(v1.DisruptionReasonDrifted, eligibility.Usage{Nodes: size}, start).Limit)
		if capped {
			wave = min(wave, perHour)
		}
		if left, pace.AtOnce = left-wave, max(pace.AtOnce, wave); v1.IsLeaving(pool) {
			size -= wave
		}
	}
	return pace
}

func (p Pace) String() string {
	if p.Waves == 0 {
		return fmt.Sprintf("Pool %s: its budgets allow no replacement in the coming week, so its %s will keep running unchanged.", p.Pool, phrase.Counted(p.Nodes, "node"))
	}
	text := fmt.Sprintf("Pool %s: %s of up to %s", p.Pool, phrase.Counted(p.Waves, "wave"), phrase.Counted(p.AtOnce, "node"))
	if p.PerHour > 0 {
		text += fmt.Sprintf(", and at most %d an hour", p.PerHour)
	}
	if !p.Opens.IsZero() {
		text += ", starting " + p.Opens.UTC().Format("Mon 2 Jan 15:04 MST")
	}
	return text + "."
}

// BudgetAdvice describes budgets that probably do not mean what their author thought, with what they allow in the
// coming week. It is empty for budgets that are sound, and for those that cannot be read.
func BudgetAdvice(pool *v1.NodePool, now time.Time) string {
	const size = 100
	now = now.Truncate(time.Hour)
	policy := eligibility.PolicyOf(pool)
	warnings := policy.Warnings(now)
	if len(warnings) == 0 {
		return ""
	}
	lines := []string{"- " + strings.Join(warnings, "\n- "), "", fmt.Sprintf("Over a week, a pool of %d nodes may have this many unavailable at once:", size)}
	for _, reason := range []v1.DisruptionReason{v1.DisruptionReasonEmpty, v1.DisruptionReasonUnderutilized, v1.DisruptionReasonDrifted} {
		lasts := map[int]time.Duration{}
		for _, span := range policy.Spans(reason, size, now, now.Add(week)) {
			lasts[min(span.Limit, size)] += span.To.Sub(span.From)
		}
		var parts []string
		for _, limit := range slices.Sorted(maps.Keys(lasts)) {
			parts = append(parts, fmt.Sprintf("%d for %.4g hours", limit, lasts[limit].Hours()))
		}
		lines = append(lines, fmt.Sprintf("- %s: %s", reason, strings.Join(parts, ", ")))
	}
	return strings.Join(lines, "\n")
}
