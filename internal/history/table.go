package history

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/phrase"
)

// WriteTable writes a row for each launch and end, or all that is known of the nodes that were asked for by name.
func (r *Report) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i := range cells {
			cells[i] = phrase.Plain(cells[i])
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	switch {
	case len(r.Nodes) == 0 && r.query.Since.IsZero():
		row("No node has been launched or removed yet.")
	case len(r.Nodes) == 0:
		row("No node has been launched or removed since " + moment(r.query.Since) + ".")
	case r.query.Name == "":
		r.writeChanges(row)
	default:
		for i, node := range r.Nodes {
			if i > 0 {
				row()
			}
			row("Node:", cmp.Or(node.Node, "none joined"))
			for _, fact := range node.Facts() {
				row(fact[0], fact[1])
			}
		}
	}
	for _, note := range r.Notes {
		row()
		row(note)
	}
	return table.Flush()
}

func (r *Report) writeChanges(row func(...string)) {
	type change struct {
		*Change
		node *Record
		kind string
	}
	var changes []change
	for i := range r.Nodes {
		node := &r.Nodes[i]
		if node.Launch != nil && !node.Launch.At.Before(r.query.Since) {
			changes = append(changes, change{node.Launch, node, "launch"})
		}
		if node.End != nil {
			changes = append(changes, change{node.End, node, "end"})
		}
	}
	slices.SortStableFunc(changes, func(a, b change) int { return a.At.Compare(b.At) })
	row("TIME (UTC)", "CHANGE", "CLAIM", "NODE", "TYPE", "PODS", "CAUSE", "DETAIL")
	for _, c := range changes {
		detail := c.Message
		if c.Move != nil {
			detail = joinKnown("; ", detail, partners(c.Move, c.node.NodeClaim), saving(c.Move))
		}
		row(c.At.UTC().Format(time.DateTime), c.kind, cmp.Or(c.node.NodeClaim, "-"), cmp.Or(c.node.Node, c.node.InstanceID, "-"), cmp.Or(c.node.InstanceType, "-"),
			fmt.Sprint(c.Pods.Count), string(c.Code), detail)
	}
	sum := r.Consolidation
	if sum.Moves > 0 {
		row()
	}
	if priced := sum.Moves - sum.Unpriced; priced > 0 {
		row(fmt.Sprintf("Consolidation saved %s an hour in %s, against a predicted %s.", dollars(&sum.Realized), phrase.Counted(priced, "move"), dollars(&sum.Predicted)))
	}
	if sum.Realized < 0 {
		row("A saving below zero is a cost. A merge buys its node first, and saves only when its later nodes have followed.")
	}
	if sum.Unpriced > 0 {
		row(fmt.Sprintf("The saving of %s is unknown, because a price was not known.", phrase.Counted(sum.Unpriced, "move")))
	}
}

// Facts returns a node's history as labels and sentences.
func (r Record) Facts() [][2]string {
	facts := [][2]string{{"Claim:", cmp.Or(r.NodeClaim, "none")}}
	add := func(label, text string) {
		if text != "" {
			facts = append(facts, [2]string{label, text})
		}
	}
	add("Pool:", r.NodePool)
	if r.InstanceID != "" {
		add("Instance:", joinKnown(", ", r.InstanceID, joinKnown(" in ", joinKnown(" ", r.CapacityType, r.InstanceType), r.Zone)))
		add("Image:", r.ImageID)
		add("Hourly price:", dollars(r.HourlyCost))
	}
	if r.Launch != nil {
		add("Launch:", r.Launch.sentence())
		add("Launched for:", r.Launch.Pods.list())
	}
	if r.End == nil {
		return facts
	}
	add("End:", r.End.sentence())
	add("Pods moved:", cmp.Or(r.End.Pods.list(), "none"))
	if move := r.End.Move; move != nil {
		add("Move:", partners(move, r.NodeClaim))
		add("Saving:", saving(move))
	}
	if r.GoneAt.IsZero() {
		add("Gone:", "not yet")
	} else {
		add("Gone:", moment(r.GoneAt))
	}
	return facts
}

func (c *Change) sentence() string { return fmt.Sprintf("%s, %s: %s", moment(c.At), c.Code, c.Message) }

func (p Pods) list() string {
	switch {
	case p.Count == 0:
		return ""
	case len(p.Names) == 0:
		return phrase.Counted(p.Count, "pod")
	case len(p.Names) < p.Count:
		return fmt.Sprintf("%s and %d more", strings.Join(p.Names, ", "), p.Count-len(p.Names))
	}
	return strings.Join(p.Names, ", ")
}

// partners names the other nodes of a claim's move.
func partners(move *model.MoveSummary, claim string) string {
	var parts []string
	add := func(format string, names []string) {
		if len(names) > 0 {
			parts = append(parts, fmt.Sprintf(format, phrase.Some(names)))
		}
	}
	add("removed with %s", slices.DeleteFunc(slices.Clone(move.Removed), func(name string) bool { return name == claim }))
	add("replaced by %s", move.Launched)
	add("its pods also needed %s", move.Unplanned)
	add("%s to follow", move.Later)
	return strings.Join(parts, "; ")
}

func saving(move *model.MoveSummary) string {
	if move.Saving == nil {
		return ""
	}
	text := fmt.Sprintf("the move's hourly saving was %s, predicted %s", dollars(move.Saving.Realized), dollars(move.Saving.Predicted))
	if len(move.Later) > 0 {
		text += "; it also paid for room for the nodes that follow"
	}
	return text
}

func joinKnown(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

func dollars(amount *float64) string {
	switch {
	case amount == nil:
		return "unknown"
	case *amount < 0:
		return fmt.Sprintf("-$%.4f", -*amount)
	}
	return fmt.Sprintf("$%.4f", *amount)
}

func moment(t time.Time) string { return t.UTC().Format(time.DateTime + " MST") }
