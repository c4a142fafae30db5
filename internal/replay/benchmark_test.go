package replay

import (
	"flag"
	"runtime/debug"
	"testing"
	"time"

	"joiner.dev/joiner/internal/instancetype"
)

var timelinePath = flag.String("timeline", "", "the timeline that BenchmarkTwoHours plays")

// BenchmarkTwoHours is for profiling a replay, such as that of make bench-day ARGS='-print -minutes 1440'.
func BenchmarkTwoHours(b *testing.B) {
	if *timelinePath == "" {
		b.Skip("give a timeline with -timeline")
	}
	timeline, err := Load([]string{*timelinePath}, nil)
	if err != nil {
		b.Fatal(err)
	}
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	options := options()
	options.Catalog, options.Duration = instancetype.Builtin(), 2*time.Hour
	for b.Loop() {
		if _, err := timeline.Play(options); err != nil {
			b.Fatal(err)
		}
	}
}
