package main

import (
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"joiner.dev/joiner/internal/settings"
)

func writeSettings(p *page) error {
	p.paragraph("Each setting is an environment variable of the controller, and a flag of `joiner run`. In Terraform, [give it in lower case](operating.md#changing-settings) in `settings`. " +
		"`cluster_name`, `feature_gates`, `interruption_queue`, `mode`, `price_table` and `pricing` are attributes of their own.")
	p.table("Setting", "Type", "Default", "Meaning")
	flags := pflag.NewFlagSet("settings", pflag.ContinueOnError)
	flags.SortFlags = false
	settings.Bind(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		initial := code(flag.DefValue)
		if _, gates := flag.Value.(*settings.Gates); gates {
			initial = "[See below](#feature-gates)"
		}
		p.row(code(strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))), flag.Value.Type(), initial, strings.ToUpper(flag.Usage[:1])+flag.Usage[1:])
	})

	p.paragraph("## Feature gates")
	p.table("Gate", "Default", "While it is on")
	for _, gate := range settings.GateCatalog() {
		p.row(code(gate.Name), code(strconv.FormatBool(gate.Default)), gate.Effect)
	}
	return nil
}
