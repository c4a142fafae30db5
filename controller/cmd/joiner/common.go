package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// endOnInterrupt lets an interrupt end the process at once, for a command that has nothing to wind down and
// that reads or plans without watching its context.
func endOnInterrupt() { signal.Reset(os.Interrupt, syscall.SIGTERM) }

func checkChoice(flag, value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("--%s is %q, but must be %s", flag, value, strings.Join(allowed, " or "))
}

// writeReport writes a report in the format that --output names: table or json.
func writeReport(out io.Writer, format string, report interface{ WriteTable(io.Writer) error }) error {
	if format == "table" {
		return report.WriteTable(out)
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}
