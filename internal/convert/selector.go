package convert

import (
	"slices"
	"strings"

	"joiner.dev/joiner/internal/convert/internal/tree"
)

const maxTerms = 30

// selector turns an alpha selector into terms. All its keys had to match, each any of its comma-separated values, so
// there is a term for every combination.
func (c *conversion) selector(o *object, spec *tree.Node, key string) {
	selector := c.optional(o, spec, key)
	if selector.Empty() {
		if spec.Drop(key); key != "amiSelector" && !o.refused {
			c.refuseField(o, spec, key, "missing; select by tags or with aws::ids")
		}
		return
	}
	terms, onlyTags := []*tree.Node{tree.MapOf()}, true
	for _, entry := range selector.Entries {
		field, values := termField(key, entry.Key), splitValues(entry.Value)
		switch {
		case len(values) == 0:
			c.refuse(o, entry.Value, "expected text; put it in quotes, or write \"*\" for any value")
			return
		case field == "id" && len(selector.Entries) > 1:
			c.refuse(o, entry.Value, "a v1 term selects by id or by other keys, not both; keep the ids that match, and remove the other keys")
			return
		case field == "" && strings.HasPrefix(entry.Key, "aws::"):
			c.refuse(o, entry.Value, "unknown key for this selector; check its spelling")
			return
		case len(terms)*len(values) > maxTerms:
			c.refuse(o, selector, "its values make more than the %d terms that v1 allows; select by a shared tag instead", maxTerms)
			return
		case field == "" && key == "amiSelector" && entry.Key == "name":
			c.warn(o, entry.Value, "is read as a tag; if it is the image's own name, move it out of tags")
		case field != "" && hasPlaceholder(entry.Value):
			c.warn(o, entry.Value, "each placeholder must stand for one value now; give any further value a term of its own")
		}
		terms, onlyTags = combine(terms, entry, field, values), onlyTags && field == ""
	}
	entry := spec.Entry(key).Rename(key + "Terms")
	if onlyTags && len(terms) == 1 && !slices.ContainsFunc(selector.Entries, func(e *tree.Entry) bool { return splitValues(e.Value)[0] != e.Value.Text() }) {
		// This keeps the tags' own lines.
		entry.Wrap(func(tags *tree.Node) *tree.Node { return tree.From([]any{tree.MapOf(tree.Field("tags", tags))}, nil) })
		return
	}
	items := make([]any, len(terms))
	for i, term := range terms {
		items[i] = term
	}
	entry.Set(items)
}

// termField returns the field of a term that a selector's key stands for, or "" for a tag.
func termField(selector, key string) string {
	if key == "aws-ids" || key == "aws::ids" {
		return "id"
	}
	if selector == "amiSelector" {
		return map[string]string{"aws::name": "name", "aws::owners": "owner"}[key]
	}
	return ""
}

func splitValues(node *tree.Node) []string {
	text := node.Text()
	if number, ok := numberText(node); ok {
		text = number
	}
	// A comma within a placeholder separates nothing.
	masked := placeholder.ReplaceAllStringFunc(text, func(found string) string { return strings.Repeat("x", len(found)) })
	var values []string
	start := 0
	for part := range strings.SplitSeq(masked, ",") {
		if value := strings.TrimSpace(text[start : start+len(part)]); value != "" {
			values = append(values, value)
		}
		start += len(part) + 1
	}
	return values
}

func combine(terms []*tree.Node, source *tree.Entry, field string, values []string) []*tree.Node {
	var combined []*tree.Node
	for _, term := range terms {
		for _, value := range values {
			next, node := term.Clone(), tree.From(value, source.Value.Origin)
			if field != "" {
				next.Set(field, node)
			} else if tags := next.Get("tags"); tags != nil {
				tags.Set(source.Key, node)
			} else {
				next.Set("tags", tree.MapOf(tree.Field(source.Key, node)))
			}
			combined = append(combined, next)
		}
	}
	return combined
}
