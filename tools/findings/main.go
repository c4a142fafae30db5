// Command findings rewrites the tables of findings at the end of the upgrades guide, from the rules themselves.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/provider/guard"
)

const marker = "<!-- go generate writes the rest of this page from internal/compat and provider/guard. -->\n"

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: findings GUIDE")
	}
	page, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	prose, _, found := strings.Cut(string(page), marker)
	if !found {
		log.Fatalf("%s lacks the line %s", os.Args[1], marker)
	}
	if err := os.WriteFile(os.Args[1], []byte(prose+marker+tables()), 0o644); err != nil {
		log.Fatal(err)
	}
}

func tables() string {
	var out strings.Builder
	table := func(title string, columns ...string) {
		fmt.Fprintf(&out, "\n### %s\n\n| Id | Severity | %s |\n|---|---|%s\n", title, strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
	}
	row := func(id string, severity compat.Severity, cells ...string) {
		fmt.Fprintf(&out, "| `%s` | %s | %s |\n", id, severity, strings.Join(cells, " | "))
	}
	table("The guard", "Problem", "Remedy")
	for _, entry := range guard.Catalog() {
		row(entry.ID, entry.Severity, entry.When, entry.Remedy)
	}
	table("Releases", "Reported by", "Problem", "Remedy")
	for _, entry := range compat.Catalog() {
		row(entry.ID, entry.Severity, entry.When, entry.What, entry.Remedy)
	}
	table("Changing Karpenter's release", "Applies to", "Problem", "Remedy")
	for _, entry := range compat.KarpenterCatalog() {
		row(entry.ID, entry.Severity, entry.When, entry.What, entry.Remedy)
	}
	return out.String()
}
