package infra

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	awspolicy "github.com/hashicorp/awspolicyequivalence"
)

// IAM's limits on the size of documents, white space aside.
const (
	maxManagedPolicy  = 6144
	maxInlinePolicies = 10240
)

// statement is a policy statement that Joiner writes. Encoding it as JSON keeps users' names as text.
type statement struct {
	Sid       string
	Effect    string
	Principal any `json:",omitempty"`
	Action    values
	Resource  values    `json:",omitempty"`
	Condition condition `json:",omitempty"`
}

// condition maps an operator to its keys.
type condition map[string]map[string]values

// values is a list in a policy, where a list of one may be written as a string.
type values []string

func (v values) MarshalJSON() ([]byte, error) {
	if len(v) == 1 {
		return json.Marshal(v[0])
	}
	return json.Marshal([]string(v))
}

func (v *values) UnmarshalJSON(data []byte) error {
	var one string
	if json.Unmarshal(data, &one) == nil {
		*v = values{one}
		return nil
	}
	return json.Unmarshal(data, (*[]string)(v))
}

func encode(statements ...statement) []json.RawMessage {
	encoded := make([]json.RawMessage, len(statements))
	for i, s := range statements {
		encoded[i], _ = json.Marshal(s) // Strings, slices and maps of them always encode.
	}
	return encoded
}

func document(statements []json.RawMessage) string {
	texts := make([]string, len(statements))
	for i, s := range statements {
		texts[i] = string(s)
	}
	return `{"Version":"2012-10-17","Statement":[` + strings.Join(texts, ",") + `]}`
}

// CheckPolicy returns what is wrong with a policy document that a user wrote.
func CheckPolicy(text string) error {
	statements, err := parsePolicy(text)
	if err != nil {
		return err
	}
	for i, raw := range statements {
		var s struct {
			Sid, Effect       string
			Action, NotAction values
		}
		switch err := json.Unmarshal(raw, &s); {
		case err != nil:
			return fmt.Errorf("statement %d is malformed: %w", i+1, err)
		case s.Effect != "Allow" && s.Effect != "Deny":
			return fmt.Errorf(`statement %d needs an Effect of "Allow" or "Deny"`, i+1)
		case len(s.Action)+len(s.NotAction) == 0:
			return fmt.Errorf("statement %d needs an Action or a NotAction", i+1)
		case strings.HasPrefix(s.Sid, sidPrefix):
			return fmt.Errorf("statement %d has a Sid that starts with %q, which marks Joiner's own statements; rename it", i+1, sidPrefix)
		case utf8.RuneCountInString(document(statements[i:i+1])) > maxManagedPolicy:
			return fmt.Errorf("statement %d alone is over IAM's limit of %d characters for a policy; split it", i+1, maxManagedPolicy)
		}
	}
	return nil
}

// sidPrefix starts the Sid of every statement that Joiner writes.
const sidPrefix = "Joiner"

// parsePolicy returns a document's statements without white space. Empty text has none.
func parsePolicy(text string) ([]json.RawMessage, error) {
	if text == "" {
		return nil, nil
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(text)); err != nil {
		return nil, fmt.Errorf("the policy is not JSON (use jsonencode or an aws_iam_policy_document): %w", err)
	}
	var policy struct{ Statement json.RawMessage }
	if json.Unmarshal(compact.Bytes(), &policy) == nil {
		if bytes.HasPrefix(policy.Statement, []byte("{")) {
			return []json.RawMessage{policy.Statement}, nil
		}
		var statements []json.RawMessage
		if json.Unmarshal(policy.Statement, &statements) == nil && len(statements) > 0 {
			return statements, nil
		}
	}
	return nil, errors.New(`the policy has no statements; it should look like {"Version": "2012-10-17", "Statement": [...]}`)
}

// withAdditional appends a user's document to our statements.
func withAdditional(ours []statement, additional string) ([]json.RawMessage, error) {
	theirs, err := parsePolicy(additional)
	return append(encode(ours...), theirs...), err
}

// splitPolicies undoes withAdditional for an import: it returns our statements by Sid, and a document of the rest.
func splitPolicies(documents ...string) (ours map[string]statement, additional string) {
	ours = map[string]statement{}
	var theirs []json.RawMessage
	for _, text := range documents {
		statements, _ := parsePolicy(text) // What cannot be read is reported as drift.
		for _, raw := range statements {
			var s statement
			if json.Unmarshal(raw, &s) == nil && strings.HasPrefix(s.Sid, sidPrefix) {
				ours[s.Sid] = s
			} else {
				theirs = append(theirs, raw)
			}
		}
	}
	if len(theirs) > 0 {
		additional = document(theirs)
	}
	return ours, additional
}

// pack puts statements, in order, into as many managed policies as their size needs.
func pack(statements []json.RawMessage) []string {
	var documents []string
	for len(statements) > 0 {
		n := 1
		for n < len(statements) && utf8.RuneCountInString(document(statements[:n+1])) <= maxManagedPolicy {
			n++
		}
		documents, statements = append(documents, document(statements[:n])), statements[n:]
	}
	return documents
}

// samePolicy compares by meaning, because AWS reformats what it stores.
func samePolicy(a, b string) bool {
	if a == b || a == "" || b == "" {
		return a == b
	}
	same, err := awspolicy.PoliciesAreEquivalent(a, b)
	return err == nil && same
}

// fromIAM decodes a document as IAM returns it.
func fromIAM(encoded *string) string {
	if encoded == nil {
		return ""
	}
	text, err := url.PathUnescape(*encoded)
	if err != nil {
		return *encoded
	}
	return text
}
