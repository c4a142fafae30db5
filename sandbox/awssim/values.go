package awssim

import (
	"maps"
	"slices"
)

func itself(text string) string { return text }

func sortedKeys[T any](table map[string]T) []string {
	keys := slices.AppendSeq(make([]string, 0, len(table)), maps.Keys(table))
	slices.Sort(keys)
	return keys
}

// each never returns nil, because AWS sends empty lists.
func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func texts[T ~string](items []T) []string {
	return each(items, func(item T) string { return string(item) })
}

// optional leaves an empty string off the wire.
func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// valueOr reads an optional parameter.
func valueOr[T any](pointer *T, fallback T) T {
	if pointer == nil {
		return fallback
	}
	return *pointer
}

// orZero reads an optional structure.
func orZero[T any](pointer *T) T {
	var zero T
	return valueOr(pointer, zero)
}

// listed applies a list that narrows a result only when it is given.
func listed[T comparable](list []T, value T) bool {
	return len(list) == 0 || slices.Contains(list, value)
}

func count(conditions ...bool) int {
	return len(slices.DeleteFunc(conditions, func(holds bool) bool { return !holds }))
}

func anyIn[T any](table map[string]T, test func(T) bool) bool {
	for _, item := range table {
		if test(item) {
			return true
		}
	}
	return false
}

// merged copies maps into a new one; later ones win.
func merged(all ...map[string]string) map[string]string {
	result := map[string]string{}
	for _, one := range all {
		maps.Copy(result, one)
	}
	return result
}
