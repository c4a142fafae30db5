package awssim

import (
	"cmp"
	"encoding/base64"
	"slices"
	"sort"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// pageSizes are a list call's documented bounds. A standard size of zero means everything at once.
type pageSizes struct{ least, standard, most int }

// page returns the items after a token, which must be sorted by key. The token holds the last key and not a
// position, so a list that changes between pages skips nothing.
func page[T any](r *request, items []T, key func(T) string, token *string, size *int32, sizes pageSizes) ([]T, *string, error) {
	limit := cmp.Or(sizes.standard, len(items))
	if size != nil {
		if limit = int(*size); limit < sizes.least || limit > sizes.most {
			return nil, nil, r.invalid("The page size %d is not between %d and %d.", limit, sizes.least, sizes.most)
		}
	}
	limit = min(limit, cmp.Or(r.config.PageSize, limit))
	if aws.ToString(token) != "" {
		text, err := base64.RawURLEncoding.DecodeString(*token)
		last, ours := strings.CutPrefix(string(text), r.name+"/")
		if err != nil || !ours {
			return nil, nil, badRequest(cmp.Or(r.service.invalidTokenCode, r.service.invalidCode), "The pagination token is not valid.")
		}
		items = items[sort.Search(len(items), func(i int) bool { return key(items[i]) > last }):]
	}
	if len(items) <= limit {
		return items, nil, nil
	}
	return items[:limit], new(base64.RawURLEncoding.EncodeToString([]byte(r.name + "/" + key(items[limit-1])))), nil
}

// pageOf pages the values of a table that pass keep, which may be nil, in the order of their keys.
func pageOf[T any](r *request, table map[string]T, keep func(T) bool, token *string, size *int32, sizes pageSizes) ([]T, *string, error) {
	var keys []string
	for key, value := range table {
		if keep == nil || keep(value) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	keys, next, err := page(r, keys, itself, token, size, sizes)
	return each(keys, func(key string) T { return table[key] }), next, err
}
