package manual

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var fenced = regexp.MustCompile("(?ms)^( *)```(\\w*)\n(.*?)^ *```$")

// A block is fenced code.
type block struct{ page, language, text string }

func userPages(t *testing.T) map[string]string {
	return read(t, ".md", "README.md", "CHANGELOG.md", "docs/index.md", "docs/guides", "examples", "modules")
}

// blocks returns the code in any of the languages, or with none all code, and fails if there is none.
func blocks(t *testing.T, pages map[string]string, languages ...string) []block {
	t.Helper()
	var all []block
	for _, name := range slices.Sorted(maps.Keys(pages)) {
		for _, match := range fenced.FindAllStringSubmatch(pages[name], -1) {
			if len(languages) == 0 || slices.Contains(languages, match[2]) {
				all = append(all, block{name, match[2], strings.ReplaceAll("\n"+match[3], "\n"+match[1], "\n")[1:]})
			}
		}
	}
	if len(all) == 0 {
		t.Fatalf("found no code in %q", languages)
	}
	return all
}

// A block marked sh or hcl would escape the tests of examples.
func TestBlocksHaveAKnownLanguage(t *testing.T) {
	for _, b := range blocks(t, userPages(t)) {
		if !slices.Contains([]string{"shell", "console", "yaml", "terraform", "promql", "text"}, b.language) {
			t.Errorf("%s has a block in the language %q", b.page, b.language)
		}
	}
}
