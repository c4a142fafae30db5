// Package tree holds YAML and JSON documents for editing. Printing one reuses the original text of whatever was not
// edited, which no YAML library does: they all lose blank lines, indentation and the form of some scalars.
package tree

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Kind is the form of a node.
type Kind int

// The kinds.
const (
	Scalar Kind = iota
	Map
	List
)

// Node is a value. Aliases and merge keys are already expanded. Change it only through its methods; those that read
// accept a nil node.
type Node struct {
	Kind Kind
	// Value is a scalar's string, bool, int64, float64 or nil.
	Value   any
	Entries []*Entry
	// Origin is where the value, or the one it was derived from, stood in the input. It is nil for a new value.
	Origin *Origin

	changed bool
	// spelling is the text of a scalar that had no quotes.
	spelling     string
	quoted, flow bool
	// linked marks an anchor, or a value that came through one.
	linked bool
	// placed means that the entries have their own lines in the input, step columns to the right of the parent's.
	placed bool
	step   int
	foot   []comment
}

// Entry is a key and its value, or an item of a list, with the comments that belong to it.
type Entry struct {
	Key   string
	Value *Node

	changed bool
	// bare means that the key had no quotes.
	bare bool
	// lead stands above the entry, remark at the end of its first line, and inner within a value that is not placed.
	lead, inner []comment
	remark      string
	source      *span
}

// comment is a comment on a line of its own, or a blank line. Its offset is from the column of its entry.
type comment struct {
	text   string
	offset int
}

// Origin is a place in the input.
type Origin struct {
	Parent *Origin
	// Step is ".key" or "[index]".
	Step string
	// Line is 0 for a value that did not come from text.
	Line int
}

func (o *Origin) child(kind Kind, key string, index, line int) *Origin {
	if kind == List {
		return &Origin{o, "[" + strconv.Itoa(index) + "]", line}
	}
	return &Origin{o, "." + key, line}
}

// From makes a node of a JSON tree, with its keys in alphabetical order. The node has origins if origin is not nil.
func From(value any, origin *Origin) *Node {
	node := &Node{Origin: origin}
	add := func(key string, value any) {
		var at *Origin
		if origin != nil {
			at = origin.child(node.Kind, key, len(node.Entries), origin.Line)
		}
		node.Entries = append(node.Entries, &Entry{Key: key, Value: From(value, at)})
	}
	switch value := value.(type) {
	case *Node:
		return value
	case map[string]any:
		node.Kind = Map
		for _, key := range slices.Sorted(maps.Keys(value)) {
			add(key, value[key])
		}
	case []any:
		node.Kind = List
		for _, item := range value {
			add("", item)
		}
	case int:
		node.Value = int64(value)
	case uint64:
		node.Value = float64(value)
	default:
		node.Value = value
	}
	return node
}

// Field makes an entry. The value is a node or a JSON tree.
func Field(key string, value any) *Entry { return &Entry{Key: key, Value: From(value, nil)} }

// MapOf makes a map of the entries that are not nil.
func MapOf(entries ...*Entry) *Node {
	return &Node{Kind: Map, Entries: slices.DeleteFunc(entries, func(e *Entry) bool { return e == nil })}
}

// Inline makes a list of texts that is printed on one line.
func Inline(texts ...string) *Node {
	list := &Node{Kind: List, flow: true}
	for _, text := range texts {
		list.Entries = append(list.Entries, &Entry{Value: &Node{Value: text, quoted: true}})
	}
	return list
}

// Plain returns the node as a JSON tree.
func (n *Node) Plain() any {
	switch {
	case n == nil:
		return nil
	case n.Kind == Map:
		fields := make(map[string]any, len(n.Entries))
		for _, entry := range n.Entries {
			fields[entry.Key] = entry.Value.Plain()
		}
		return fields
	case n.Kind == List:
		items := make([]any, len(n.Entries))
		for i, entry := range n.Entries {
			items[i] = entry.Value.Plain()
		}
		return items
	}
	return n.Value
}

// Is reports whether the node exists and has the kind.
func (n *Node) Is(kind Kind) bool { return n != nil && n.Kind == kind }

// Null reports whether the node is absent or null, which Kubernetes takes to be the same.
func (n *Node) Null() bool { return n == nil || n.Kind == Scalar && n.Value == nil }

// Empty reports whether the node is null or a collection with nothing in it.
func (n *Node) Empty() bool { return n.Null() || n.Kind != Scalar && len(n.Entries) == 0 }

// Text returns a string's value, and "" for any other node.
func (n *Node) Text() string {
	if n == nil {
		return ""
	}
	text, _ := n.Value.(string)
	return text
}

// All returns a copy of the list of entries, so the node can be edited meanwhile.
func (n *Node) All() []*Entry {
	if n == nil {
		return nil
	}
	return slices.Clone(n.Entries)
}

func (n *Node) index(key string) int {
	if !n.Is(Map) {
		return -1
	}
	return slices.IndexFunc(n.Entries, func(e *Entry) bool { return e.Key == key })
}

// Entry returns a map's entry, or nil.
func (n *Node) Entry(key string) *Entry {
	if i := n.index(key); i >= 0 {
		return n.Entries[i]
	}
	return nil
}

// Get follows keys through maps, and returns nil if there is no such value.
func (n *Node) Get(path ...string) *Node {
	for _, key := range path {
		entry := n.Entry(key)
		if entry == nil {
			return nil
		}
		n = entry.Value
	}
	return n
}

// Walk visits every entry below the node, parents first, and goes into those for which visit returns true.
func (n *Node) Walk(visit func(*Entry) bool) {
	for _, entry := range n.All() {
		if visit(entry) {
			entry.Value.Walk(visit)
		}
	}
}

// Changed reports whether the node or anything in it was edited.
func (n *Node) Changed() bool {
	return n.changed || slices.ContainsFunc(n.Entries, func(e *Entry) bool { return e.changed || e.rewritten() || e.Value.Changed() })
}

// Clone returns a deep copy.
func (n *Node) Clone() *Node {
	clone := *n
	clone.Entries = make([]*Entry, len(n.Entries))
	for i, entry := range n.Entries {
		clone.Entries[i] = entry.Clone()
	}
	return &clone
}

// Clone returns a deep copy.
func (e *Entry) Clone() *Entry {
	clone := *e
	clone.Value = e.Value.Clone()
	return &clone
}

// Insert puts an entry at a position.
func (n *Node) Insert(position int, entry *Entry) {
	n.Entries, n.changed = slices.Insert(n.Entries, position, entry), true
}

// Put adds an entry to a map, ahead of the first of the given keys that it has, or else last. An entry with the same
// key gives way to it.
func (n *Node) Put(entry *Entry, before ...string) {
	position := n.index(entry.Key)
	if position >= 0 {
		n.Drop(entry.Key)
	} else if position = slices.IndexFunc(n.Entries, func(e *Entry) bool { return slices.Contains(before, e.Key) }); position < 0 {
		position = len(n.Entries)
	}
	n.Insert(position, entry)
}

// Set gives a key a value, in place if the map has the key, and otherwise as Put does.
func (n *Node) Set(key string, value any, before ...string) {
	if entry := n.Entry(key); entry != nil {
		entry.Set(value)
	} else {
		n.Put(Field(key, value), before...)
	}
}

// Take removes an entry together with its comments, for use elsewhere. It returns nil if there is none.
func (n *Node) Take(key string) *Entry {
	i := n.index(key)
	if i < 0 {
		return nil
	}
	entry := n.Entries[i]
	n.Entries, n.changed = slices.Delete(n.Entries, i, i+1), true
	return entry
}

// Drop removes an entry and leaves its comments where it was. It reports whether there was one.
func (n *Node) Drop(key string) bool {
	i := n.index(key)
	if i < 0 {
		return false
	}
	n.leave(i, n.Take(key).comments())
	return true
}

func (n *Node) leave(position int, comments []comment) {
	if position < len(n.Entries) {
		n.Entries[position].lead = slices.Concat(comments, n.Entries[position].lead)
	} else {
		n.foot = slices.Concat(comments, n.foot)
	}
}

// Rename changes the key, and returns the entry.
func (e *Entry) Rename(key string) *Entry {
	if key != e.Key {
		e.Key, e.bare, e.changed = key, false, true
	}
	return e
}

// Set replaces the value, and returns the entry. The comments within the old value go above the entry, unless they
// were taken out or are part of the new one.
func (e *Entry) Set(value any) *Entry {
	node := From(value, nil)
	if node.Kind == Scalar && e.Value.Kind == Scalar {
		if reflect.DeepEqual(node.Value, e.Value.Value) {
			return e
		}
		node.quoted = node.quoted || e.Value.quoted
	}
	if node.Origin == nil {
		node.Origin = e.Value.Origin
	}
	e.inner = slices.Concat(e.inner, e.Value.comments())
	e.Value, e.changed = node, true
	return e
}

// Wrap replaces the value by one that holds it, and returns the entry.
func (e *Entry) Wrap(wrap func(*Node) *Node) *Entry {
	origin := e.Value.Origin
	e.Value, e.changed = wrap(e.Value), true
	e.Value.Origin = origin
	return e
}

// Rewrite replaces words in a string. The function is also given the string's lines as they were written, so it must
// not depend on quotes or line breaks.
func (e *Entry) Rewrite(replace func(string) string) {
	text := replace(e.Value.Text())
	if text == e.Value.Text() {
		return
	}
	if e.source == nil {
		e.Set(text)
		return
	}
	e.Value.Value, e.Value.spelling = text, replace(e.Value.spelling)
	e.source = e.source.rewrite(replace)
}

func (e *Entry) rewritten() bool { return e.source != nil && e.source.rewritten }

// Comments returns the entry's own comments: those above or within it, and the one at the end of its first line.
func (e *Entry) Comments() (above []string, remark string) {
	return texts(slices.Concat(e.lead, e.inner)), strings.TrimSpace(e.remark)
}

// Foot returns the comments that follow the last entry.
func (n *Node) Foot() []string { return texts(n.foot) }

func texts(comments []comment) []string {
	var all []string
	for _, c := range comments {
		if c.text != "" {
			all = append(all, c.text)
		}
	}
	return all
}

// comments returns every comment of the entry and its value, without blank lines.
func (e *Entry) comments() []comment {
	var all []comment
	above, remark := e.Comments()
	for _, text := range append(above, remark) {
		if text != "" {
			all = append(all, comment{text: text})
		}
	}
	return append(all, e.Value.comments()...)
}

func (n *Node) comments() []comment {
	var all []comment
	for _, entry := range n.Entries {
		all = append(all, entry.comments()...)
	}
	return append(all, n.foot...)
}
