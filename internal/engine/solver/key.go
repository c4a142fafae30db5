package solver

import (
	"slices"
	"strconv"
)

// appendText keeps the parts of a key apart whatever they contain.
func appendText(key []byte, text string) []byte {
	return append(append(strconv.AppendInt(key, int64(len(text)), 10), ':'), text...)
}

// appendMessage appends an API object's wire form, which is the same for equal objects.
func appendMessage(key []byte, message interface {
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
}) []byte {
	size := message.Size()
	key = append(strconv.AppendInt(key, int64(size), 10), ':')
	key = slices.Grow(key, size)[:len(key)+size]
	_, _ = message.MarshalToSizedBuffer(key[len(key)-size:]) // Cannot fail on a buffer of the right size.
	return key
}

// appendLabels appends the values of the named labels, and tells a missing label from an empty one.
func appendLabels(key []byte, labels map[string]string, names []string) []byte {
	for _, name := range names {
		value, present := labels[name]
		key = strconv.AppendBool(appendText(key, value), present)
	}
	return key
}
