package main

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"math"
)

// The plot has no background, so its colours are mid-tones that show on both white and black.
const grey = "#767d86"

var colours = []string{"#2f81f7", "#d9730d", "#2da44e", "#bf5ae0"}

const plotLeft, plotWidth = 50.0, 650.0

type curve struct {
	name, style string
	samples     []sample
	value       func(sample) float64
}

// plot draws cost and, below it, evictions since the first sample. The floor is that of the first series.
func plot(all []series) []byte {
	var costs, evictions []curve
	minutes := 1.0
	for i, s := range all {
		style := fmt.Sprintf(`stroke="%s"`, colours[i%len(colours)])
		costs = append(costs, curve{cmp.Or(s.name, "Autoscaler"), style, s.samples, func(at sample) float64 { return at.Cost }})
		evictions = append(evictions, curve{s.name, style, s.samples, func(at sample) float64 { return float64(at.Evictions - s.samples[0].Evictions) }})
		minutes = max(minutes, float64(s.samples[len(s.samples)-1].Second)/60)
	}
	costs = append(costs, curve{"Floor", `stroke="` + grey + `" stroke-dasharray="5 3"`, all[0].samples, func(at sample) float64 { return at.Floor }})

	svg := &bytes.Buffer{}
	fmt.Fprintf(svg, `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="480" viewBox="0 0 720 480" font-family="sans-serif" font-size="13" fill="%s">`+"\n", grey)
	svg.WriteString("<title>Cost and evictions through the day</title>\n")
	x := plotLeft
	for _, c := range costs {
		fmt.Fprintf(svg, `<path d="M%.0f 14h24" stroke-width="2" %s/>`+"\n", x, c.style)
		label(svg, x+30, 18, "start", c.name)
		x += 50 + 7.5*float64(len(c.name))
	}
	panel(svg, "Cost, dollars an hour", 58, 220, minutes, costs)
	panel(svg, "Evictions so far, pods", 330, 105, minutes, evictions)
	label(svg, plotLeft+plotWidth/2, 473, "middle", "Minutes after the warm-up")
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

// panel draws curves over axes that start at zero.
func panel(svg *bytes.Buffer, title string, top, height, minutes float64, curves []curve) {
	peak := 0.0
	for _, c := range curves {
		for _, s := range c.samples {
			peak = max(peak, c.value(s))
		}
	}
	step := tickStep(peak / (height / 35))
	peak = step * max(math.Ceil(peak/step), 1)
	x := func(minute float64) float64 { return plotLeft + plotWidth*minute/minutes }
	y := func(value float64) float64 { return top + height*(1-value/peak) }

	label(svg, plotLeft, top-10, "start", title)
	for value := 0.0; value <= peak; value += step {
		fmt.Fprintf(svg, `<path d="M%.0f %.1fh%.0f" stroke="%s" stroke-opacity="0.3"/>`+"\n", plotLeft, y(value), plotWidth, grey)
		label(svg, plotLeft-8, y(value)+4, "end", fmt.Sprint(value))
	}
	for minute := 0.0; minute <= minutes; minute += tickStep(minutes / 12) {
		fmt.Fprintf(svg, `<path d="M%.1f %.0fv4" stroke="%s"/>`+"\n", x(minute), y(0), grey)
		label(svg, x(minute), y(0)+18, "middle", fmt.Sprint(minute))
	}
	for _, c := range curves {
		fmt.Fprintf(svg, `<polyline fill="none" stroke-width="2" stroke-linejoin="round" %s points="`, c.style)
		for _, s := range c.samples {
			fmt.Fprintf(svg, "%.1f,%.1f ", x(float64(s.Second)/60), y(c.value(s)))
		}
		svg.WriteString("\"/>\n")
	}
}

func label(svg *bytes.Buffer, x, y float64, anchor, text string) {
	fmt.Fprintf(svg, `<text x="%.0f" y="%.0f" text-anchor="%s">%s</text>`+"\n", x, y, anchor, html.EscapeString(text))
}

// tickStep returns the first of 1, 2, 5, 10, 20 and so on that is at least least.
func tickStep(least float64) float64 {
	for power := 1.0; ; power *= 10 {
		for _, step := range []float64{power, 2 * power, 5 * power} {
			if step >= least {
				return step
			}
		}
	}
}
