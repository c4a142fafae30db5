package bom

import "testing"

func TestDecode(t *testing.T) {
	for text, want := range map[string]string{
		"":                  "",
		"a":                 "a",
		"\uFEFF":            "",
		"\uFEFFé":           "é",
		"\xFF\xFE\xE9\x00":  "é",
		"\xFE\xFF\x00\xE9":  "é",
		"not UTF-8: \xE9":   "not UTF-8: \xE9",
		"\uFEFFstill: \xE9": "still: \xE9",
	} {
		if got := Decode(text); got != want {
			t.Errorf("Decode(%q) = %q, want %q", text, got, want)
		}
	}
}
