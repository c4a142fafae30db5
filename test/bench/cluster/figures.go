package main

import (
	"fmt"
	"io"
	"math"
)

// noTarget marks a figure that is only for information.
var noTarget = math.Inf(1)

// figure is a measurement and the most that it may be.
type figure struct {
	name, format string
	value, most  float64
}

const (
	dollars = "$%.2f"
	count   = "%.0f"
	seconds = "%.0f s"
	mib     = "%.0f MiB"
	percent = "%.1f%%"
	rate    = "%.1f"
)

// printFigures returns how many figures miss their targets, which are shown only if judged.
func printFigures(out io.Writer, figures []figure, judged bool) (missed int) {
	fmt.Fprintln(out)
	for _, f := range figures {
		verdict := ""
		if judged && f.most != noTarget {
			verdict = "  at most " + fmt.Sprintf(f.format, f.most)
			if f.value > f.most {
				verdict += "  MISSED"
				missed++
			}
		}
		fmt.Fprintf(out, "%-44s %10s%s\n", f.name, fmt.Sprintf(f.format, f.value), verdict)
	}
	return missed
}
