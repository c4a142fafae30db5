package sandboxtest

import "testing"

// SkipIfShort skips a test that needs a server or a built program when `go test` has -short, as in `make test-unit`.
// Start, Shared, StartAPIServer and Binary call it.
func SkipIfShort(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("-short leaves out tests that need a server or a built program")
	}
}
