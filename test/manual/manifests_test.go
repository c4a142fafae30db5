package manual

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"joiner.dev/joiner/sandbox/sandboxtest"
)

// joiner simulate applies the CRDs' validation to Joiner's kinds, and decodes those of Kubernetes strictly.
func TestManifestsAreValid(t *testing.T) {
	for _, b := range blocks(t, userPages(t), "yaml") {
		cmd := exec.CommandContext(t.Context(), sandboxtest.Binary(t, "joiner"), "simulate", "-f", "-", "-o", "json")
		var problem strings.Builder
		cmd.Stdin, cmd.Stderr = strings.NewReader(b.text), &problem
		var result struct{ Skipped map[string]int }
		out, err := cmd.Output()
		if err == nil {
			err = json.Unmarshal(out, &result)
		}
		if err != nil {
			t.Errorf("%s: %v: %s", b.page, err, &problem)
		} else if len(result.Skipped) > 0 {
			t.Errorf("%s has kinds that were not checked: %v", b.page, result.Skipped)
		}
	}
}
