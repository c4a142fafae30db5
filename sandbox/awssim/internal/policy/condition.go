package policy

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

type comparison func(wanted, actual string) bool

type condition struct {
	key, written string
	wanted       []string
	compare      comparison

	null, negated, ifExists, forAll, forAny bool
}

var comparisons = func() map[string]comparison {
	all := map[string]comparison{
		"StringEquals":           func(wanted, actual string) bool { return wanted == actual },
		"StringEqualsIgnoreCase": strings.EqualFold,
		"StringLike":             Match,
		"Bool":                   strings.EqualFold,
		"ArnEquals":              matchARN,
		"ArnLike":                matchARN,
		"IpAddress":              matchAddress,
	}
	for suffix, signs := range map[string][]int{
		"Equals": {0}, "LessThan": {-1}, "LessThanEquals": {-1, 0}, "GreaterThan": {1}, "GreaterThanEquals": {0, 1},
	} {
		ordered := func(wanted, actual string) bool {
			w, wantedOK := number(wanted)
			a, actualOK := number(actual)
			return wantedOK && actualOK && slices.Contains(signs, cmp.Compare(a, w))
		}
		all["Numeric"+suffix], all["Date"+suffix] = ordered, ordered
	}
	return all
}()

func newCondition(operator, key string, wanted []string) (condition, error) {
	c := condition{key: strings.ToLower(key), written: key, wanted: wanted, null: operator == "Null"}
	name, forAll := strings.CutPrefix(operator, "ForAllValues:")
	name, forAny := strings.CutPrefix(name, "ForAnyValue:")
	name, c.ifExists = strings.CutSuffix(name, "IfExists")
	c.forAll, c.forAny, c.negated = forAll, forAny, strings.Contains(name, "Not")
	c.compare = comparisons[strings.Replace(name, "Not", "", 1)]
	if c.compare == nil && !c.null {
		return c, fmt.Errorf("%q is not a condition operator", operator)
	}
	return c, nil
}

func (c condition) holds(d *Document, context Context) bool {
	actual := context[c.key]
	if c.null {
		return slices.Contains(c.wanted, strconv.FormatBool(len(actual) == 0))
	}
	if len(actual) == 0 {
		return c.ifExists || c.forAll || c.negated && !c.forAny
	}
	passes := func(value string) bool {
		return c.negated != slices.ContainsFunc(c.wanted, func(wanted string) bool {
			wanted, ok := d.expand(wanted, context)
			return ok && c.compare(wanted, value)
		})
	}
	if c.forAll || c.negated && !c.forAny {
		return !slices.ContainsFunc(actual, func(value string) bool { return !passes(value) })
	}
	return slices.ContainsFunc(actual, passes)
}

// matchARN compares the six parts of an ARN one by one.
func matchARN(wanted, actual string) bool {
	return wanted == "*" || slices.EqualFunc(strings.SplitN(wanted, ":", 6), strings.SplitN(actual, ":", 6), Match)
}

func matchAddress(wanted, actual string) bool {
	prefix, prefixErr := netip.ParsePrefix(wanted)
	address, addressErr := netip.ParseAddr(actual)
	return wanted == actual || prefixErr == nil && addressErr == nil && prefix.Contains(address)
}

// number reads a number, or a date as seconds since the epoch.
func number(text string) (float64, bool) {
	if date, err := time.Parse(time.RFC3339, text); err == nil {
		return float64(date.Unix()), true
	}
	value, err := strconv.ParseFloat(text, 64)
	return value, err == nil
}
