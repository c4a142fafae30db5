package tree

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// line is one line of YAML, with its line break.
type line struct {
	text string
	// comment is the byte at which its comment starts, or -1.
	comment int
	// scalar means that the line starts inside a quoted or block scalar.
	scalar bool
}

// The YAML parser counts all of these as line breaks.
var (
	lineBreak = regexp.MustCompile("[\n\u0085\u2028\u2029]")
	marker    = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)
)

func indentOf(text string) int { return len(text) - len(strings.TrimLeft(text, " ")) }

func blank(text string) bool { return strings.TrimSpace(text) == "" }

// code is the line without its comment.
func (l line) code() string {
	if l.comment < 0 {
		return l.text
	}
	return l.text[:l.comment]
}

// filler is true of blank lines and of those that hold only a comment.
func (l line) filler() bool { return !l.scalar && blank(l.code()) }

// remark is the line's comment with the space before it.
func (l line) remark() string {
	if l.comment < 0 {
		return ""
	}
	return strings.TrimSuffix(l.text[len(strings.TrimRight(l.code(), " \t")):], "\n")
}

// byteAt turns the parser's column, which counts characters from 1, into an offset.
func byteAt(text string, column int) int {
	for offset := range text {
		if column--; column == 0 {
			return offset
		}
	}
	return len(text)
}

// splitLines finds the comments of a text. The parser's own are attached to nodes by guesswork, and have no position.
func splitLines(text string, roots []*yaml.Node) []line {
	var lines []line
	var starts []int
	start := 0
	for _, found := range lineBreak.FindAllStringIndex(text, -1) {
		lines, starts = append(lines, line{text: text[start:found[1]], comment: -1}), append(starts, start)
		start = found[1]
	}
	inScalar := make([]bool, len(text))
	// Counting on from the last scalar keeps a document on one line from taking quadratic time.
	at := struct{ row, column, offset int }{row: -1}
	var cover func(node *yaml.Node)
	cover = func(node *yaml.Node) {
		for _, child := range node.Content {
			cover(child)
		}
		row := node.Line - 1
		if node.Kind != yaml.ScalarNode || row >= len(lines) {
			return
		}
		var from, to int
		switch {
		case node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
			if row != at.row || node.Column < at.column {
				at.row, at.column, at.offset = row, 1, 0
			}
			at.offset += byteAt(lines[row].text[at.offset:], node.Column-at.column+1)
			at.column = node.Column
			from, to = quotedSpan(text, starts[row]+at.offset)
		case node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
			if last := blockEnd(lines, row, node.Value); last > row {
				from, to = starts[row+1], starts[last]+len(lines[last].text)
			}
		}
		for i := from; i < to; i++ {
			inScalar[i] = true
		}
	}
	for _, root := range roots {
		cover(root)
	}
	for row := range lines {
		l := &lines[row]
		l.scalar = inScalar[starts[row]]
		for i := range len(l.text) {
			if l.text[i] == '#' && !inScalar[starts[row]+i] && (i == 0 || l.text[i-1] == ' ' || l.text[i-1] == '\t') {
				l.comment = i
				break
			}
		}
	}
	return lines
}

// quotedSpan returns the bytes after the opening quote, up to and with the closing one.
func quotedSpan(text string, start int) (from, to int) {
	open := strings.IndexAny(text[start:], `"'`)
	if open < 0 {
		return 0, 0
	}
	from = start + open + 1
	for i, quote := from, text[from-1]; i < len(text); i++ {
		switch {
		case quote == '"' && text[i] == '\\', quote == '\'' && strings.HasPrefix(text[i:], "''"):
			i++
		case text[i] == quote:
			return from, i + 1
		}
	}
	return 0, 0
}

// blockEnd returns the last line of the block scalar whose header is on the given line.
func blockEnd(lines []line, header int, value string) int {
	first := ""
	for text := range strings.Lines(value) {
		if first = text; !blank(text) {
			break
		}
	}
	last, indent := header, -1
	for row := header + 1; row < len(lines) && !blank(value); row++ {
		text := lines[row].text
		if blank(text) {
			if indent >= 0 && len(text) > indent+1 || strings.HasSuffix(value, "\n\n") {
				last = row
			}
			continue
		}
		if indent < 0 {
			indent = max(1, indentOf(text)-indentOf(first))
		}
		if indentOf(text) < indent {
			break
		}
		last = row
	}
	return last
}

// span is the text of an entry.
type span struct {
	lines []line
	// column is where the entry starts on its first line. What stands before that belongs to enclosing lists.
	column    int
	rewritten bool
}

func (s *span) rewrite(replace func(string) string) *span {
	lines := slices.Clone(s.lines)
	for i, l := range lines {
		code := replace(l.code())
		lines[i].text = code + l.text[len(l.code()):]
		if l.comment >= 0 {
			lines[i].comment = len(code)
		}
	}
	return &span{lines, s.column, true}
}

// at returns the lines, moved so that the entry starts at the column.
func (s *span) at(column int) []string {
	moved := []string{pad(column) + s.lines[0].text[s.column:]}
	for _, l := range s.lines[1:] {
		text := l.text
		if indent := indentOf(text); text != "\n" {
			text = pad(indent+column-s.column) + text[indent:]
		}
		moved = append(moved, text)
	}
	return moved
}

func pad(columns int) string { return strings.Repeat(" ", max(0, columns)) }
