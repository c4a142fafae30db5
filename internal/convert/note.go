package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"joiner.dev/joiner/internal/convert/internal/tree"
	"joiner.dev/joiner/internal/manifest"
)

// Note says what became of a field, or why it was refused. It describes the input: Kind and Field are the old ones.
type Note struct {
	// File and Line are empty for an object from a cluster.
	File                       string
	Line                       int
	Kind, Name, Field, Message string
	// Attention means that behaviour differs from before, or that the user has something to do.
	Attention bool
}

func (n Note) String() string {
	place := n.File
	if n.Line > 0 {
		place += ":" + strconv.Itoa(n.Line)
	}
	parts := []string{place, strings.TrimSpace(n.Kind + " " + n.Name), n.Field, n.Message}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// Refusals is the error for input that has no v1 form.
type Refusals []Note

func (r Refusals) Error() string {
	lines := make([]string, len(r))
	for i, refusal := range r {
		lines[i] = refusal.String()
	}
	return strings.Join(lines, "\n")
}

// report returns the notes and refusals in the order of the input, each once.
func (c *conversion) report() ([]Note, error) {
	rank := map[string]int{}
	for _, o := range c.objects {
		rank[o.file] = cmp.Or(rank[o.file], len(rank)+1)
	}
	tidy := func(notes []Note) []Note {
		seen := map[Note]bool{}
		notes = slices.DeleteFunc(slices.Clone(notes), func(note Note) bool {
			repeated := seen[note]
			seen[note] = true
			return repeated
		})
		slices.SortStableFunc(notes, func(a, b Note) int { return cmp.Or(rank[a.File]-rank[b.File], a.Line-b.Line) })
		return notes
	}
	if len(c.refusals) > 0 {
		return tidy(c.notes), Refusals(tidy(c.refusals))
	}
	return tidy(c.notes), nil
}

// about starts a note on a value, naming the place where the user wrote it. A new value is put down to the object.
func (c *conversion) about(o *object, at *tree.Node, format string, args []any) Note {
	note := Note{Message: fmt.Sprintf(format, args...)}
	origin := o.node.Origin
	if at != nil && at.Origin != nil {
		origin = at.Origin
	}
	if origin != nil {
		note.Line = origin.Line
	}
	for ; origin != nil && c.byOrigin[origin] == nil; origin = origin.Parent {
		note.Field = origin.Step + note.Field
	}
	if origin != nil {
		o = c.byOrigin[origin]
	}
	note.File, note.Kind, note.Name, note.Field = o.file, o.was.kind, o.name, strings.TrimPrefix(note.Field, ".")
	return note
}

func (c *conversion) note(o *object, at *tree.Node, format string, args ...any) {
	c.notes = append(c.notes, c.about(o, at, format, args))
}

func (c *conversion) warn(o *object, at *tree.Node, format string, args ...any) {
	c.note(o, at, format, args...)
	c.notes[len(c.notes)-1].Attention = true
}

func (c *conversion) refuse(o *object, at *tree.Node, format string, args ...any) {
	refusal := c.about(o, at, format, args)
	refusal.Attention, o.refused = true, true
	c.refusals = append(c.refusals, refusal)
}

// refuseField is refuse for a field that may be absent.
func (c *conversion) refuseField(o *object, parent *tree.Node, key, format string, args ...any) {
	if at := parent.Get(key); at != nil {
		c.refuse(o, at, format, args...)
		return
	}
	c.refuse(o, parent, format, args...)
	refusal := &c.refusals[len(c.refusals)-1]
	refusal.Field = strings.TrimPrefix(refusal.Field+"."+key, ".")
}

// require refuses the object unless there is a mapping at each step of the path.
func (c *conversion) require(o *object, node *tree.Node, path ...string) bool {
	for _, key := range path {
		if !node.Get(key).Is(tree.Map) {
			problem := "expected a mapping"
			if node.Get(key).Null() {
				problem = "missing; check the spelling and indentation of what should be here"
			}
			c.refuseField(o, node, key, "%s", problem)
			return false
		}
		node = node.Get(key)
	}
	return true
}

// optional returns the mapping at a key, or nil if there is none. It refuses the object for any other value.
func (c *conversion) optional(o *object, node *tree.Node, key string) *tree.Node {
	if node.Get(key).Null() || !c.require(o, node, key) {
		return nil
	}
	return node.Get(key)
}

// only refuses every key of a mapping that is not known.
func (c *conversion) only(o *object, node *tree.Node, known ...string) {
	for _, entry := range node.All() {
		if slices.Contains(known, entry.Key) {
			continue
		}
		if meant, ok := manifest.Closest(entry.Key, known); ok {
			c.refuse(o, entry.Value, "unknown field; did you mean %s?", meant)
		} else {
			c.refuse(o, entry.Value, "unknown field; check its spelling and indentation")
		}
	}
}
