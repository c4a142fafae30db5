package preview

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/phrase"
)

// shown is how many items of a list are spelt out.
const shown = 5

// Describe puts an impact on at least one node in paragraphs. Spell gives a field's name as its reader knows it.
func (im *Impact) Describe(spell func(field string) string) string {
	var paragraphs []string
	add := func(format string, args ...any) { paragraphs = append(paragraphs, fmt.Sprintf(format, args...)) }
	if len(im.Overridden) > 0 {
		add("This may kill %s, in spite of do-not-disrupt or a PodDisruptionBudget: %s. Their nodes have a termination grace period, "+
			"and pods that remain when it ends are deleted. To spare them, apply this change once they have finished.",
			phrase.Counted(len(im.Overridden), "protected pod"), phrase.AtMost(shown, slices.Sorted(slices.Values(im.Overridden))))
	}
	if len(im.Causes) > 0 {
		var causes []string
		for _, field := range slices.Sorted(maps.Keys(im.Causes)) {
			causes = append(causes, fmt.Sprintf("%s (%s)", spell(field), phrase.Counted(im.Causes[field], "node")))
		}
		add("Cause: %s.", strings.Join(causes, ", "))
	}
	if im.Overdue > 0 {
		add("Already drifted for an earlier cause: %d.", im.Overdue)
	}
	add("Pods to move: %d, from %s: %s.", im.Pods, phrase.Counted(len(im.Nodes), "node"), phrase.AtMost(shown, im.Nodes))
	if len(im.Paces) > 0 {
		var paces []string
		for _, pace := range im.Paces {
			paces = append(paces, pace.String())
		}
		add("%s", strings.Join(paces, "\n"))
	}
	if len(im.Blockers) > 0 {
		add("What blocks this now:%s", bulleted(im.Blockers))
	}
	if len(im.Stranded) > 0 {
		fate := "Their nodes are not replaced until they fit, except in a pool with replicas, where the pods are evicted and stay pending"
		if im.cause == eligibility.PoolRemoved {
			fate = "Their nodes keep running, and are billed, until another pool can take them. Unless this apply does so, add or widen a pool, or change the pods"
		}
		add("%s would fit nowhere. %s.%s", phrase.Counted(len(im.Stranded), "pod"), fate, bulleted(im.strandedByReason()))
	}
	cost := fmt.Sprintf("Cost: $%.3f an hour for these nodes", im.Before)
	if im.Unpriced > 0 && im.Before == 0 {
		cost = fmt.Sprintf("Cost: unknown for these nodes (%d without a known price)", im.Unpriced)
	} else if im.Unpriced > 0 {
		cost = fmt.Sprintf("Cost: at least $%.3f an hour for these nodes (%d without a known price)", im.Before, im.Unpriced)
	}
	if im.Unplanned != "" {
		add("%s. The cost of their replacements is not known, because %s.", cost, im.Unplanned)
	} else if im.NewNodes == 0 && len(im.Stranded) > 0 {
		add("%s.", cost)
	} else if im.NewNodes == 0 {
		add("%s. No new node is launched for their pods.", cost)
	} else if im.Estimated {
		add("%s. Their pods need %s, whose price is not known.", cost, phrase.Counted(im.NewNodes, "new node"))
	} else {
		add("%s, and $%.3f for the %s that their pods need.", cost, im.After, phrase.Counted(im.NewNodes, "new node"))
	}
	return strings.Join(paragraphs, "\n\n") + " " + strings.Join(im.Caveats, " ")
}

// Holds lists what keeps the impact's nodes from going now.
func (im *Impact) Holds() []string {
	var holds []string
	for _, pace := range im.Paces {
		if pace.Waves == 0 || !pace.Opens.IsZero() {
			holds = append(holds, pace.String())
		}
	}
	for _, line := range abridged(im.strandedByReason()) {
		holds = append(holds, "No other pool or node can take "+line)
	}
	return append(holds, abridged(im.Blockers)...)
}

func (im *Impact) strandedByReason() []string {
	pods := map[string][]string{}
	for _, left := range im.Stranded {
		pods[left.Reason.Message] = append(pods[left.Reason.Message], left.Pod.Namespace+"/"+left.Pod.Name)
	}
	var lines []string
	for reason, names := range pods {
		who := slices.Min(names)
		if len(names) > 1 {
			who += fmt.Sprintf(" and %d more", len(names)-1)
		}
		lines = append(lines, who+": "+reason)
	}
	slices.Sort(lines)
	return lines
}

func abridged(items []string) []string {
	if len(items) <= shown {
		return items
	}
	return append(slices.Clone(items[:shown]), fmt.Sprintf("and %d more", len(items)-shown))
}

func bulleted(items []string) string { return "\n- " + strings.Join(abridged(items), "\n- ") }
