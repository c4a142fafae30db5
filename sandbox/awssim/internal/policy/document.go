// Package policy parses and evaluates documents in IAM's policy language.
package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// Kind says where a document is attached, which decides the elements that it must and must not have.
type Kind int

// The kinds of document.
const (
	Identity Kind = iota // names resources and no principal
	Trust                // names principals and no resource
	Resource             // names both
)

// Document is a valid policy.
type Document struct {
	// Text is the document as it was written.
	Text       string
	statements []statement
	variables  bool
}

type statement struct {
	Sid                     string
	Effect                  string
	Principal, NotPrincipal principals
	Action, NotAction       values
	Resource, NotResource   values
	Condition               map[string]map[string]values

	conditions []condition
}

// values is a scalar or a list of scalars.
type values []string

func (v *values) UnmarshalJSON(data []byte) error {
	list := []json.RawMessage{data}
	if data[0] == '[' {
		list = nil
		if err := json.Unmarshal(data, &list); err != nil {
			return err
		}
	}
	*v = values{}
	for _, raw := range list {
		text := string(raw)
		switch raw[0] {
		case '{', '[', 'n':
			return fmt.Errorf("%s is not a string, number or boolean", raw)
		case '"':
			if err := json.Unmarshal(raw, &text); err != nil {
				return err
			}
		}
		*v = append(*v, text)
	}
	return nil
}

// principals maps AWS, Service or Federated to names.
type principals map[string]values

func (p *principals) UnmarshalJSON(data []byte) error {
	if string(data) == `"*"` {
		*p = principals{"AWS": {"*"}}
		return nil
	}
	return json.Unmarshal(data, (*map[string]values)(p))
}

var (
	sidPattern    = regexp.MustCompile(`^[A-Za-z0-9]*$`)
	actionPattern = regexp.MustCompile(`^(\*|[A-Za-z0-9-]+:[A-Za-z0-9*?]+)$`)
)

// Parse checks text against the grammar of its kind.
func Parse(text string, kind Kind) (*Document, error) {
	var outer struct {
		Version, ID string
		Statement   json.RawMessage
	}
	if err := strictJSON([]byte(text), &outer); err != nil {
		return nil, err
	}
	if outer.Version != "" && outer.Version != "2012-10-17" && outer.Version != "2008-10-17" {
		return nil, fmt.Errorf("%q is not a version of the policy language", outer.Version)
	}
	if !bytes.HasPrefix(outer.Statement, []byte("[")) {
		outer.Statement = fmt.Appendf(nil, "[%s]", outer.Statement)
	}
	d := &Document{Text: text, variables: outer.Version == "2012-10-17"}
	if err := strictJSON(outer.Statement, &d.statements); err != nil {
		return nil, err
	}
	if len(d.statements) == 0 {
		return nil, errors.New("the policy has no statement")
	}
	sids := map[string]bool{}
	for i := range d.statements {
		s := &d.statements[i]
		if kind != Resource && (!sidPattern.MatchString(s.Sid) || sids[s.Sid]) {
			return nil, fmt.Errorf("statement id %q must be alphanumeric and unique", s.Sid)
		}
		sids[s.Sid] = s.Sid != ""
		if err := s.compile(kind); err != nil {
			return nil, fmt.Errorf("statement %d: %w", i+1, err)
		}
	}
	return d, nil
}

func strictJSON(data []byte, target any) error {
	if !json.Valid(data) {
		return errors.New("the policy is not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(target); err != nil {
		return fmt.Errorf("syntax errors in policy: %w", err)
	}
	return nil
}

func (s *statement) compile(kind Kind) error {
	hasPrincipal, hasResource := len(s.Principal)+len(s.NotPrincipal) > 0, len(s.Resource)+len(s.NotResource) > 0
	switch {
	case s.Effect != "Allow" && s.Effect != "Deny":
		return fmt.Errorf("effect %q is neither Allow nor Deny", s.Effect)
	case (len(s.Action) == 0) == (len(s.NotAction) == 0):
		return errors.New("exactly one of Action and NotAction is required")
	case len(s.Resource) > 0 && len(s.NotResource) > 0:
		return errors.New("only one of Resource and NotResource is allowed")
	case kind == Identity && hasPrincipal:
		return errors.New("an identity policy must not name a principal")
	case kind == Identity && !hasResource:
		return errors.New("the statement must contain resources")
	case kind != Identity && !hasPrincipal:
		return errors.New("missing required field Principal")
	case kind == Trust && hasResource:
		return errors.New("has prohibited field Resource")
	}
	for _, actions := range []values{s.Action, s.NotAction} {
		for i, action := range actions {
			if !actionPattern.MatchString(action) {
				return fmt.Errorf("action %q must be prefixed by a service", action)
			}
			actions[i] = strings.ToLower(action)
		}
	}
	for _, resources := range []values{s.Resource, s.NotResource} {
		for _, resource := range resources {
			if resource != "*" && (!strings.HasPrefix(resource, "arn:") || strings.Count(resource, ":") < 5 && !strings.HasSuffix(resource, "*")) {
				return fmt.Errorf("resource %q must be in ARN format or \"*\"", resource)
			}
		}
	}
	for operator, tests := range s.Condition {
		for key, wanted := range tests {
			c, err := newCondition(operator, key, wanted)
			if err != nil {
				return err
			}
			s.conditions = append(s.conditions, c)
		}
	}
	return nil
}

// Size is the length that IAM holds against its limits, which leaves out white space.
func (d *Document) Size() int {
	size := 0
	for _, r := range d.Text {
		if !unicode.IsSpace(r) {
			size++
		}
	}
	return size
}

// Principals lists the principals of one type that the document names.
func (d *Document) Principals(principalType string) []string {
	var names []string
	for _, s := range d.statements {
		names = append(names, s.Principal[principalType]...)
	}
	return names
}
