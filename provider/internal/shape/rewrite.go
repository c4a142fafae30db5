package shape

import (
	"maps"
	"slices"
)

// Rewrite is a value that the API server stored differently from how it was sent, as a mutating webhook makes it do.
// No apply can remove the difference, so it must not show as one. Its JSON form is kept in Terraform's private state.
type Rewrite struct {
	Path   []string `json:"path"`
	Sent   any      `json:"sent"`
	Stored any      `json:"stored"`
}

// Rewrites compares an applied object with the API server's answer.
func Rewrites(sent, stored map[string]any) []Rewrite { return rewrites(nil, sent, stored) }

func rewrites(path []string, sent, stored any) []Rewrite {
	fields, isMap := sent.(map[string]any)
	if !isMap {
		if sameJSON(sent, stored) {
			return nil
		}
		return []Rewrite{{path, sent, stored}}
	}
	var found []Rewrite
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		found = append(found, rewrites(append(slices.Clone(path), key), fields[key], lookUp(stored, []string{key}))...)
	}
	return found
}

// Undo puts back in live what was sent, wherever live still holds what was stored.
func Undo(live map[string]any, rewrites []Rewrite) {
	for _, rewrite := range rewrites {
		if len(rewrite.Path) > 0 && sameJSON(lookUp(live, rewrite.Path), rewrite.Stored) {
			put(live, rewrite.Path, rewrite.Sent)
		}
	}
}
