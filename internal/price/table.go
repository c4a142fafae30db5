package price

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"joiner.dev/joiner/internal/bom"
)

// Table holds the prices of one source.
type Table struct {
	// Date is when the prices were true.
	Date time.Time
	// OnDemand is by instance type, and Spot by instance type and zone. Both are for an hour.
	OnDemand map[string]float64
	Spot     map[string]map[string]float64
}

// ParseTable reads a JSON object with "date" (2026-07-06) and one or both of "onDemand" and "spot".
func ParseTable(text string) (*Table, error) {
	const example = `{"date": "2026-07-06", "onDemand": {"m5.large": 0.096}, "spot": {"m5.large": {"us-east-1a": 0.035}}}`
	var parsed struct {
		Date     string                        `json:"date"`
		OnDemand map[string]float64            `json:"onDemand"`
		Spot     map[string]map[string]float64 `json:"spot"`
	}
	decoder := json.NewDecoder(strings.NewReader(bom.Decode(text)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&parsed); err != nil {
		return nil, fmt.Errorf("the price table must be JSON such as %s: %w", example, err)
	}
	if decoder.More() {
		return nil, errors.New("the price table has text after its closing brace; give one JSON object")
	}
	date, err := time.Parse(time.DateOnly, parsed.Date)
	if err != nil {
		return nil, fmt.Errorf(`the price table's "date" is %q; write the day that the prices were read, such as 2026-07-06`, parsed.Date)
	}
	if len(parsed.OnDemand)+len(parsed.Spot) == 0 {
		return nil, fmt.Errorf("the price table has no prices; write it as %s", example)
	}
	for name, price := range parsed.OnDemand {
		if price <= 0 {
			return nil, fmt.Errorf("the price table's on-demand price of %s is %v; it must be above 0", name, price)
		}
	}
	for name, zones := range parsed.Spot {
		for zone, price := range zones {
			if price <= 0 {
				return nil, fmt.Errorf("the price table's spot price of %s in %s is %v; it must be above 0", name, zone, price)
			}
		}
	}
	return &Table{Date: date, OnDemand: parsed.OnDemand, Spot: parsed.Spot}, nil
}
