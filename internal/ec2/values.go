package ec2

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"joiner.dev/joiner/internal/ec2/internal/discover"
)

func value[T any](pointer *T) (v T) {
	if pointer != nil {
		v = *pointer
	}
	return v
}

// optional is nil for the zero value, which the SDK then leaves out of the request.
func optional[T comparable](v T) *T {
	if v == *new(T) {
		return nil
	}
	return &v
}

// encode is for plain data, which always has a JSON form.
func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func digest(values ...any) string {
	sum := sha256.Sum256([]byte(encode(values)))
	return hex.EncodeToString(sum[:16])
}

// termFilters turns a selector term into filters. Pairs of a name and an empty value are left out.
// Filters serve for ids too, because an id parameter fails the call when the thing does not exist.
func termFilters(tags map[string]string, pairs ...string) []ec2types.Filter {
	var filters []ec2types.Filter
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			filters = append(filters, discover.Filter(pair[0], pair[1]))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if tags[key] == "*" {
			filters = append(filters, discover.Filter("tag-key", key))
		} else {
			filters = append(filters, discover.Filter("tag:"+key, tags[key]))
		}
	}
	return filters
}
