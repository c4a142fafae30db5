// Package spelling suggests what a wrong name was meant to be.
package spelling

import (
	"fmt"
	"slices"
	"strings"

	"joiner.dev/joiner/internal/manifest"
)

var separators = strings.NewReplacer("_", "", "-", "")

func bare(word string) string { return separators.Replace(strings.ToLower(word)) }

// Misspelt returns the candidate that differs from word only in case, in separators and in a letter or two.
func Misspelt(word string, candidates []string) (string, bool) {
	bared := make([]string, len(candidates))
	for i, candidate := range candidates {
		bared[i] = bare(candidate)
	}
	if closest, ok := manifest.Closest(bare(word), bared); ok {
		return candidates[slices.Index(bared, closest)], true
	}
	return "", false
}

// Advice is a sentence for a word that is none of the choices. It names the nearest, or all of them if none is near.
func Advice(word string, choices []string) string {
	if meant, ok := Misspelt(word, choices); ok {
		return fmt.Sprintf("Did you mean %q?", meant)
	}
	// A word may be a part of the right one, as size is of volume_size, or the other way round.
	related := slices.DeleteFunc(slices.Clone(choices), func(choice string) bool {
		a, b := bare(word), bare(choice)
		return min(len(a), len(b)) < 3 || !strings.Contains(a, b) && !strings.Contains(b, a)
	})
	if len(related) == 1 {
		return fmt.Sprintf("Did you mean %q?", related[0])
	}
	return "Choose from " + strings.Join(choices, ", ") + "."
}

// UnknownField is the message for a key that an object does not have.
func UnknownField(object, key string, fields []string) string {
	return fmt.Sprintf("%s has no field %q. %s", object, key, Advice(key, fields))
}
