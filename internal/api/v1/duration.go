package v1

import "time"

// Duration is a span such as "1h30m", or Never. It is kept as text, so an object that is read and
// written back has the spelling that its author chose. The empty string means unset.
type Duration string

// Never is the span that does not end.
const Never Duration = "Never"

// Value returns the span. It reports false when there is none to wait for: the duration is unset,
// Never, or too long for a time.Duration (292 years).
func (d Duration) Value() (time.Duration, bool) {
	span, err := time.ParseDuration(string(d))
	return span, err == nil
}

// Equal reports whether two durations mean the same, however they are spelt.
func (d Duration) Equal(other Duration) bool {
	a, aFinite := d.Value()
	b, bFinite := other.Value()
	return a == b && aFinite == bFinite
}
