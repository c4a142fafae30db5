package policy

import (
	"regexp"
	"slices"
	"strings"
)

// Decision is a verdict. When several documents apply, the greatest wins.
type Decision int

// The decisions.
const (
	ImplicitDeny Decision = iota
	Allow
	ExplicitDeny
)

// Context holds a request's condition keys.
type Context map[string][]string

// Set gives a key its values. Keys ignore case, and a key without values is absent.
func (c Context) Set(key string, values ...string) Context {
	if len(values) > 0 {
		c[strings.ToLower(key)] = values
	}
	return c
}

// SetTags sets prefix/key for each tag.
func (c Context) SetTags(prefix string, tags map[string]string) Context {
	for key, value := range tags {
		c.Set(prefix+"/"+key, value)
	}
	return c
}

// Request is one action on one resource.
type Request struct {
	Action, Resource string
	// PrincipalType is AWS, Service or Federated, and Principals are the names that the caller answers to.
	// Identity policies ignore both.
	PrincipalType string
	Principals    []string
	Context       Context
}

// Evaluate decides a request by the documents together. Nil documents say nothing.
func Evaluate(request Request, documents ...*Document) Decision {
	request.Action = strings.ToLower(request.Action)
	decision := ImplicitDeny
	for _, d := range documents {
		if d == nil {
			continue
		}
		for i := range d.statements {
			if s := &d.statements[i]; d.applies(s, request) {
				if s.Effect == "Deny" {
					return ExplicitDeny
				}
				decision = Allow
			}
		}
	}
	return decision
}

// MissingKeys lists the condition keys that statements about the request's action and resource test in vain.
func MissingKeys(request Request, documents ...*Document) []string {
	request.Action = strings.ToLower(request.Action)
	var keys []string
	for _, d := range documents {
		for i := range d.statements {
			if s := &d.statements[i]; d.covers(s, request) {
				for _, c := range s.conditions {
					if len(request.Context[c.key]) == 0 {
						keys = append(keys, c.written)
					}
				}
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (d *Document) covers(s *statement, r Request) bool {
	action := func(pattern string) bool { return Match(pattern, r.Action) }
	resource := func(pattern string) bool {
		pattern, ok := d.expand(pattern, r.Context)
		return ok && Match(pattern, r.Resource)
	}
	return (len(s.Action) == 0 || slices.ContainsFunc(s.Action, action)) && !slices.ContainsFunc(s.NotAction, action) &&
		(len(s.Resource) == 0 || slices.ContainsFunc(s.Resource, resource)) && !slices.ContainsFunc(s.NotResource, resource)
}

func (d *Document) applies(s *statement, r Request) bool {
	if !d.covers(s, r) || len(s.Principal) > 0 && !s.Principal.include(r) || s.NotPrincipal.include(r) {
		return false
	}
	return !slices.ContainsFunc(s.conditions, func(c condition) bool { return !c.holds(d, r.Context) })
}

func (p principals) include(r Request) bool {
	return slices.Contains(p["AWS"], "*") ||
		slices.ContainsFunc(p[r.PrincipalType], func(name string) bool { return slices.Contains(r.Principals, name) })
}

var variablePattern = regexp.MustCompile(`\$\{[^}]*\}`)

// expand replaces policy variables. A value that names a missing key matches nothing.
func (d *Document) expand(text string, context Context) (expanded string, ok bool) {
	if !d.variables || !strings.Contains(text, "${") {
		return text, true
	}
	ok = true
	expanded = variablePattern.ReplaceAllStringFunc(text, func(variable string) string {
		key := strings.ToLower(variable[2 : len(variable)-1])
		if key == "$" {
			return key
		}
		if len(context[key]) != 1 {
			ok = false
			return ""
		}
		return context[key][0]
	})
	return expanded, ok
}

// Match tells whether text fits a pattern in which * is any run of characters and ? is any one.
func Match(pattern, text string) bool {
	p, t, star, mark := 0, 0, -1, 0
	for t < len(text) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, mark = p, t
			p++
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == text[t]):
			p++
			t++
		case star >= 0:
			mark++
			p, t = star+1, mark
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}
