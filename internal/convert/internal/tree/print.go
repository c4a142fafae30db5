package tree

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// fidelity is how much of the original text a printer reuses in an edited document.
type fidelity int

const (
	// everything keeps anchors and aliases, which is wrong if an edit moved or changed an anchor.
	everything fidelity = iota
	// unlinked writes out the values of aliases.
	unlinked
	// commentsOnly reuses no lines.
	commentsOnly
	// valuesOnly also quotes every text.
	valuesOnly
)

// PrintYAML returns the file as YAML. It reads its own output back, and reuses less of the original until the values
// are right.
func (f *File) PrintYAML() (string, error) {
	edited := f.JSON || slices.ContainsFunc(f.Documents, func(d *Document) bool { return d.Root.Changed() })
	for level := everything; level <= valuesOnly; level++ {
		if text := f.print(level); !edited || f.readsBack(text) {
			return text, nil
		}
	}
	return "", fmt.Errorf("%s: its YAML cannot be edited without changing its meaning; write out its aliases and tags", f.name)
}

func (f *File) readsBack(text string) bool {
	again, err := Parse(f.name, text)
	return err == nil && slices.EqualFunc(f.Documents, again.Documents, func(a, b *Document) bool {
		// JSON is blind to whether a whole number is held as an integer or as a float.
		x, errX := json.Marshal(a.Root.Plain())
		y, errY := json.Marshal(b.Root.Plain())
		return errX == nil && errY == nil && string(x) == string(y)
	})
}

func (f *File) print(level fidelity) string {
	p := printer{level, f.listStep}
	var out []string
	copied := 0
	copyTo := func(end int) {
		for ; copied < end; copied++ {
			out = append(out, f.lines[copied].text)
		}
	}
	for i, document := range f.Documents {
		if !f.JSON && !document.Root.Changed() {
			continue
		}
		copyTo(document.first)
		copied = document.end
		if added := document.first == document.end; added && i > 0 || !added && marker.MatchString(f.lines[document.first].text) {
			out = append(out, "---\n")
		}
		out = append(out, p.comments(document.comments, 0)...)
		if root := document.Root; root.Empty() || root.Kind == Scalar {
			out = append(out, p.inline(root)+"\n")
		} else {
			out = append(out, p.entries(root, 0)...)
		}
	}
	copyTo(len(f.lines))
	text := strings.Join(out, "")
	// Parsers differ on whether a block scalar that ends the file ends in a line break, so that is left as it was.
	if last := len(f.lines) - 1; f.unterminated && last >= 0 && f.lines[last].scalar && strings.HasSuffix(text, f.lines[last].text) {
		return strings.TrimSuffix(text, "\n")
	}
	return text
}

type printer struct {
	level    fidelity
	listStep int
}

func (p printer) comments(comments []comment, column int) []string {
	var out []string
	for _, c := range comments {
		switch {
		case c.text == "":
			out = append(out, "\n")
		case p.level < commentsOnly:
			out = append(out, pad(column+c.offset)+c.text+"\n")
		default:
			out = append(out, pad(column)+c.text+"\n")
		}
	}
	return out
}

func (p printer) entries(node *Node, column int) []string {
	var out []string
	for _, entry := range node.Entries {
		out = append(out, p.comments(entry.lead, column)...)
		if p.reusable(entry) {
			out = append(out, entry.source.at(column)...)
		} else {
			out = append(append(out, p.comments(entry.inner, column)...), p.entry(entry, node.Kind, column)...)
		}
	}
	return append(out, p.comments(node.foot, column)...)
}

func (p printer) reusable(entry *Entry) bool {
	return entry.source != nil && !entry.changed && !entry.Value.Changed() && (p.level == everything || p.level == unlinked && !entry.Value.hasLinks())
}

func (n *Node) hasLinks() bool {
	return n.linked || slices.ContainsFunc(n.Entries, func(e *Entry) bool { return e.Value.hasLinks() })
}

func (p printer) entry(entry *Entry, parent Kind, column int) []string {
	value, head := entry.Value, pad(column)+"-"
	if parent == Map {
		head = pad(column) + p.key(entry) + ":"
	}
	if header, lines, ok := p.literal(value, column+2); ok {
		return append([]string{head + " " + header + entry.remark + "\n"}, lines...)
	}
	if value.Kind == Scalar || len(value.Entries) == 0 || value.flow && !value.Changed() {
		return append(p.comments(value.comments(), column), head+" "+p.inline(value)+entry.remark+"\n")
	}
	step := 2
	switch {
	case value.placed && value.step > 0:
		step = value.step
	case value.Kind == List && parent == Map:
		if step = p.listStep; value.placed {
			step = 0
		}
	}
	lines := p.entries(value, column+step)
	if parent == Map || entry.remark != "" || step < 2 {
		return append([]string{head + entry.remark + "\n"}, lines...)
	}
	first := len(p.comments(value.Entries[0].lead, 0))
	for strings.HasPrefix(strings.TrimSpace(lines[first]), "#") {
		first++
	}
	lines[first] = head + lines[first][len(head):]
	return lines
}

// literal writes a text of several lines as a block, if it can be read back from one.
func (p printer) literal(node *Node, column int) (header string, lines []string, ok bool) {
	text := node.Text()
	unprintable := func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsPrint(r) }
	if p.level == valuesOnly || !strings.Contains(text, "\n") || strings.ContainsFunc(text, unprintable) ||
		strings.ContainsAny(text[:1], " \t\n") || strings.HasSuffix(text, "\n\n") {
		return "", nil, false
	}
	if header = "|"; !strings.HasSuffix(text, "\n") {
		header, text = "|-", text+"\n"
	}
	for part := range strings.Lines(text) {
		if part != "\n" {
			part = pad(column) + part
		}
		lines = append(lines, part)
	}
	return header, lines, true
}

func (n *Node) brackets() string {
	if n.Kind == Map {
		return "{}"
	}
	return "[]"
}

func (p printer) inline(node *Node) string {
	if node.Kind != Scalar {
		parts := make([]string, len(node.Entries))
		for i, entry := range node.Entries {
			if parts[i] = p.inline(entry.Value); node.Kind == Map {
				parts[i] = p.key(entry) + ": " + parts[i]
			}
		}
		return node.brackets()[:1] + strings.Join(parts, ", ") + node.brackets()[1:]
	}
	switch text, isText := node.Value.(string); {
	case node.spelling != "" && p.level < valuesOnly:
		return node.spelling
	case isText:
		return p.text(text, node.quoted)
	case node.Value == nil:
		return "null"
	}
	return fmt.Sprint(node.Value)
}

func (p printer) key(entry *Entry) string {
	if entry.bare && p.level < valuesOnly {
		return entry.Key
	}
	return p.text(entry.Key, false)
}

var (
	plainText = regexp.MustCompile(`^([A-Za-z/$][\w./@${}-]*|(\d+[hms])+|\d+([KMGT]i|m))$`)
	keyword   = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$`)
)

func (p printer) text(text string, quoted bool) string {
	if !quoted && p.level < valuesOnly && plainText.MatchString(text) && !keyword.MatchString(text) {
		return text
	}
	// Every escape that Go writes means the same in YAML.
	return strconv.Quote(text)
}
