package main

import (
	"strings"
	"testing"
)

func TestOnlyJudgedFiguresOverTheirTargetsAreMissed(t *testing.T) {
	figures := []figure{{"met", dollars, 79, 79}, {"over", count, 201, 200}, {"free", seconds, 1e6, noTarget}}
	var out strings.Builder
	if missed := printFigures(&out, figures, true); missed != 1 || !strings.Contains(out.String(), "201  at most 200  MISSED") {
		t.Errorf("%d missed in:%s", missed, &out)
	}
	if missed := printFigures(&out, figures, false); missed != 0 {
		t.Errorf("%d figures missed targets that do not apply", missed)
	}
}
