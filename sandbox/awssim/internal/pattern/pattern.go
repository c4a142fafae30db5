// Package pattern matches events against EventBridge's event patterns.
package pattern

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"joiner.dev/joiner/sandbox/awssim/internal/policy"
)

// Pattern tests a decoded JSON value. A field that the event lacks is passed as not present.
type Pattern func(value any, present bool) bool

// Parse compiles a pattern. Of the content filters it knows prefix, suffix, wildcard, equals-ignore-case,
// anything-but and exists, and refuses the others.
func Parse(text string) (Pattern, error) {
	var object map[string]any
	if err := json.Unmarshal([]byte(text), &object); err != nil {
		return nil, errors.New("the filter is not a JSON object")
	}
	return compileObject(object)
}

func compileObject(object map[string]any) (Pattern, error) {
	if len(object) == 0 {
		return nil, errors.New("empty objects are not allowed")
	}
	fields := map[string]Pattern{}
	for name, rule := range object {
		var err error
		switch rule := rule.(type) {
		case map[string]any:
			fields[name], err = compileObject(rule)
		case []any:
			fields[name], err = compileChoices(rule, name == "$or")
		default:
			err = errors.New("must be an object or an array")
		}
		if err != nil {
			return nil, fmt.Errorf("%q: %w", name, err)
		}
	}
	return anyElement(func(value any, _ bool) bool {
		event, _ := value.(map[string]any)
		for name, matches := range fields {
			member, present := event[name]
			if name == "$or" {
				member, present = value, true
			}
			if !matches(member, present) {
				return false
			}
		}
		return true
	}), nil
}

func compileChoices(rules []any, objects bool) (Pattern, error) {
	if len(rules) == 0 {
		return nil, errors.New("empty arrays are not allowed")
	}
	choices := make([]Pattern, len(rules))
	for i, rule := range rules {
		var err error
		switch object, isObject := rule.(map[string]any); {
		case objects:
			choices[i], err = compileObject(object)
		case isObject:
			choices[i], err = compileFilter(object)
		default:
			if _, nested := rule.([]any); nested {
				return nil, errors.New("arrays cannot be nested")
			}
			choices[i] = func(value any, present bool) bool { return present && value == rule }
		}
		if err != nil {
			return nil, err
		}
	}
	return anyElement(func(value any, present bool) bool {
		return slices.ContainsFunc(choices, func(matches Pattern) bool { return matches(value, present) })
	}), nil
}

var textFilters = map[string]func(value, argument string) bool{
	"prefix":             strings.HasPrefix,
	"suffix":             strings.HasSuffix,
	"equals-ignore-case": strings.EqualFold,
	"wildcard":           func(value, argument string) bool { return policy.Match(argument, value) },
}

func compileFilter(filter map[string]any) (Pattern, error) {
	if len(filter) != 1 {
		return nil, errors.New("a filter has exactly one key")
	}
	if wanted, ok := filter["exists"].(bool); ok {
		return func(_ any, present bool) bool { return present == wanted }, nil
	}
	if argument, ok := filter["anything-but"]; ok {
		list, isList := argument.([]any)
		if !isList {
			list = []any{argument}
		}
		excluded, err := compileChoices(list, false)
		return func(value any, present bool) bool { return present && !excluded(value, present) }, err
	}
	for name, test := range textFilters {
		if argument, ok := filter[name].(string); ok {
			return func(value any, _ bool) bool {
				text, isText := value.(string)
				return isText && test(text, argument)
			}, nil
		}
	}
	return nil, fmt.Errorf("the filter %v is invalid or not simulated", filter)
}

// anyElement lets an array in the event match when one of its elements does.
func anyElement(matches Pattern) Pattern {
	return func(value any, present bool) bool {
		if list, ok := value.([]any); ok {
			return slices.ContainsFunc(list, func(element any) bool { return matches(element, true) })
		}
		return matches(value, present)
	}
}
