package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/awssim/awssimtest"
)

// The simulator serves the built-in table, so a refresh through the real SDK must give it back.
func TestRefreshRebuildsTheTable(t *testing.T) {
	account := awssimtest.Start(t, awssim.Config{})
	path := filepath.Join(t.TempDir(), "table.csv")
	var want, notes strings.Builder
	if err := instancetype.Builtin().WriteTable(&want); err != nil {
		t.Fatal(err)
	}
	expectTable := func() {
		t.Helper()
		got, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if string(got) != want.String() || notes.Len() > 0 {
			t.Errorf("%s%.2000s", &notes, cmp.Diff(want.String(), string(got)))
		}
	}
	if err := refresh(t.Context(), account.Config, instancetype.Builtin().Date, path, &notes); err != nil {
		t.Fatal(err)
	}
	expectTable()

	if err := account.Inject(awssim.Fault{Action: "pricing:GetProducts", Kind: awssim.Deny, Skip: 1}); err != nil {
		t.Fatal(err)
	}
	if err := refresh(t.Context(), account.Config, instancetype.Builtin().Date, path, &notes); err == nil {
		t.Error("a refresh with part of the prices succeeded")
	}
	expectTable()
}
