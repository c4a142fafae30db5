package solver

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// appendText keeps the parts of a key apart whatever they contain.
func appendText(key []byte, text string) []byte {
	return append(append(strconv.AppendInt(key, int64(len(text)), 10), ':'), text...)
}

func appendTolerations(key []byte, tolerations []corev1.Toleration) []byte {
	for i := range tolerations {
		t := &tolerations[i]
		key = appendText(appendText(appendText(appendText(key, t.Key), string(t.Operator)), t.Value), string(t.Effect))
	}
	return key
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
