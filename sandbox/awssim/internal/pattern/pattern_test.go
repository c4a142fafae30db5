package pattern

import (
	"encoding/json"
	"testing"
)

func TestMatching(t *testing.T) {
	var event any
	if err := json.Unmarshal([]byte(`{"source": "aws.ec2", "resources": ["a", "b"], "detail": {"state": "running", "entities": [{"id": 1}]}}`), &event); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{
		`{"source": ["aws.health", "aws.ec2"]}`:                      true,
		`{"source": ["aws.ec2"], "detail": {"state": ["stopped"]}}`:  false,
		`{"resources": ["b"]}`:                                       true,
		`{"detail": {"entities": {"id": [1]}}}`:                      true,
		`{"detail": {"state": [{"anything-but": ["running"]}]}}`:     false,
		`{"detail": {"state": [{"anything-but": {"prefix": "s"}}]}}`: true,
		`{"detail": {"absent": [{"exists": false}]}}`:                true,
		`{"absent": [null]}`:                                         false,
		`{"$or": [{"source": ["x"]}, {"resources": ["a"]}]}`:         true,
	} {
		matches, err := Parse(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if got := matches(event, true); got != want {
			t.Errorf("%s: got %t, want %t", text, got, want)
		}
	}
}

func TestInvalidPatterns(t *testing.T) {
	for _, text := range []string{``, `{}`, `[]`, `{"source": "aws.ec2"}`, `{"source": []}`, `{"source": [["a"]]}`, `{"source": [{"near": "a"}]}`} {
		if _, err := Parse(text); err == nil {
			t.Errorf("accepted %s", text)
		}
	}
}
