package awssim

import (
	"cmp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"joiner.dev/joiner/sandbox/awssim/internal/policy"
)

const maxFilterValues = 200

var ec2Pages = pageSizes{5, 0, 1000}

// fields are the filters that a describe call takes, besides those on tags.
type fields[T any] map[string]func(T) []string

func one[T ~string](value T) []string { return []string{string(value)} }

// compileFilters ANDs filters, and ORs the values of each, which take wildcards.
func compileFilters[T any](r *request, filters []types.Filter, known fields[T]) (func(T) bool, error) {
	readers, values := make([]func(T) []string, len(filters)), 0
	_, hasTags := any(*new(T)).(ec2Resource)
	tags := func(item T) map[string]string { return any(item).(ec2Resource).base().tags }
	for i, filter := range filters {
		name := aws.ToString(filter.Name)
		switch key, onTag := strings.CutPrefix(name, "tag:"); {
		case hasTags && onTag:
			readers[i] = func(item T) []string {
				if value, ok := tags(item)[key]; ok {
					return one(value)
				}
				return nil
			}
		case hasTags && name == "tag-key":
			readers[i] = func(item T) []string { return sortedKeys(tags(item)) }
		case known[name] != nil:
			readers[i] = known[name]
		default:
			return nil, r.invalid("The filter '%s' is invalid, or not simulated", name)
		}
		if values += len(filter.Values); values > maxFilterValues {
			return nil, badRequest("FilterLimitExceeded", "The maximum number of filter values specified on a single call is %d", maxFilterValues)
		}
	}
	return func(item T) bool {
		for i, filter := range filters {
			if !slices.ContainsFunc(readers[i](item), func(actual string) bool {
				return slices.ContainsFunc(filter.Values, func(wanted string) bool { return policy.Match(wanted, actual) })
			}) {
				return false
			}
		}
		return true
	}, nil
}

// query holds the parameters that describe calls share.
type query struct {
	ids     []string
	filters []types.Filter
	token   *string
	size    *int32
	dryRun  *bool
}

func (r *request) authorizeDescribe(dryRun *bool) error {
	return cmp.Or(r.authorize(anyResource), endDryRun(dryRun))
}

// describe answers a query on a table. keep, which may be nil, applies the call's own parameters.
func describe[T ec2Resource](r *request, k kind, table map[string]T, known fields[T], q query, keep func(T) bool) ([]T, *string, error) {
	passes, err := compileFilters(r, q.filters, known)
	if err := cmp.Or(r.authorizeDescribe(q.dryRun), err); err != nil {
		return nil, nil, err
	}
	wanted := func(item T) bool { return !item.base().hidden && (keep == nil || keep(item)) && passes(item) }
	if len(q.ids) == 0 {
		sizes := ec2Pages
		if k == templateKind {
			sizes = pageSizes{1, 200, 200}
		}
		if k == reservationKind {
			sizes.least = 1
		}
		return pageOf(r, table, wanted, q.token, q.size, sizes)
	}
	if q.size != nil && k != templateKind && k != reservationKind {
		return nil, nil, badRequest("InvalidParameterCombination", "A list of ids cannot be used with the parameter maxResults")
	}
	items, err := findAll(k, table, q.ids)
	return slices.DeleteFunc(items, func(item T) bool { return !wanted(item) }), nil, err
}
