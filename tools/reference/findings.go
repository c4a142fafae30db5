package main

import (
	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/provider/guard"
)

func writeFindings(p *page) error {
	p.paragraph("A finding is a problem that a plan reports about an [upgrade](upgrades.md#which-plans-fail). Its id is stable. The severity shown is the worst that it gets.")

	p.paragraph("## The guard")
	p.table("Id", "Severity", "Problem", "Remedy")
	for _, entry := range guard.Catalog() {
		p.row(code(entry.ID), string(entry.Severity), entry.When, entry.Remedy)
	}

	p.paragraph("## Releases")
	p.table("Id", "Severity", "Reported by", "Problem", "Remedy")
	for _, entry := range compat.Catalog() {
		p.row(code(entry.ID), string(entry.Severity), entry.When, entry.What, entry.Remedy)
	}

	p.paragraph("## Changing Karpenter's release")
	p.paragraph(`"Upgrade to 1.1" means any upgrade from below 1.1 to that release or a later one.`)
	p.table("Id", "Severity", "Applies to", "Problem", "Remedy")
	for _, entry := range compat.KarpenterCatalog() {
		p.row(code(entry.ID), string(entry.Severity), entry.When, entry.What, entry.Remedy)
	}
	return nil
}
