package instancetype

import (
	"strings"
	"testing"
)

func TestTableIsAsTheGeneratorWritesIt(t *testing.T) {
	var text strings.Builder
	if err := Builtin().WriteTable(&text); err != nil {
		t.Fatal(err)
	}
	if text.String() != table {
		t.Error("table.csv changes when it is read and written again")
	}
}
