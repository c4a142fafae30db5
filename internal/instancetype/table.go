package instancetype

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A table is CSV: a line with the region, the date and the zones, a line of column names, and a line
// for each type. Lists are separated by spaces, zero values are empty, and zone names omit the region.

type column struct {
	name  string
	field any
}

func columns(t *Type) []column {
	return []column{
		{"name", &t.Name}, {"price", &t.OnDemandPrice}, {"zones", &t.Zones},
		{"architecture", &t.Architecture}, {"vcpus", &t.VCPUs}, {"cores", &t.Cores}, {"memory_mib", &t.MemoryMiB},
		{"cpu_manufacturer", &t.CPUManufacturer}, {"clock_mhz", &t.ClockMHz}, {"hypervisor", &t.Hypervisor},
		{"metal", &t.BareMetal}, {"burstable", &t.Burstable}, {"current", &t.CurrentGeneration}, {"free_tier", &t.FreeTier},
		{"nested_virtualization", &t.NestedVirtualization}, {"enclaves", &t.Enclaves},
		{"usage", &t.UsageClasses}, {"placement", &t.PlacementStrategies},
		{"ebs_optimized", &t.EBSOptimized}, {"ebs_mbps", &t.EBSMaxMbps},
		{"ebs_attachments", &t.EBSAttachments}, {"ebs_attachments_shared", &t.EBSAttachmentsShared},
		{"storage_gb", &t.StorageGB}, {"storage_disks", &t.StorageDisks}, {"storage_nvme", &t.StorageNVMe},
		{"network_cards", &t.NetworkCards}, {"default_card", &t.DefaultNetworkCard},
		{"ipv4_per_interface", &t.IPv4PerInterface}, {"ipv6_per_interface", &t.IPv6PerInterface},
		{"efa", &t.EFAInterfaces}, {"encryption_in_transit", &t.EncryptionInTransit},
		{"bandwidth_mbps", &t.BandwidthMbps},
		{"gpu", &t.GPU.Name}, {"gpu_manufacturer", &t.GPU.Manufacturer}, {"gpus", &t.GPU.Count}, {"gpu_mib", &t.GPU.MemoryMiB},
		{"neuron", &t.Neuron.Name}, {"neurons", &t.Neuron.Count}, {"neuron_cores", &t.Neuron.Cores},
	}
}

func columnNames() []string {
	var names []string
	for _, column := range columns(&Type{}) {
		names = append(names, column.name)
	}
	return names
}

// readTable reads what WriteTable wrote.
func readTable(r io.Reader) (*Catalog, error) {
	reader := csv.NewReader(r)
	reader.FieldsPerRecord = -1
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, err
	}
	if len(rows) < 2 || len(rows[0]) != 3 || !slices.Equal(rows[1], columnNames()) {
		return nil, errors.New("the table must start with its region, date and zones, then the column names")
	}
	catalog := &Catalog{Region: rows[0][0], Types: make([]Type, len(rows)-2)}
	if catalog.Date, err = time.Parse(time.DateOnly, rows[0][1]); err != nil {
		return nil, fmt.Errorf("line 1: %w", err)
	}
	zoneNames := map[string]string{}
	for _, zone := range strings.Fields(rows[0][2]) {
		name, id, _ := strings.Cut(zone, "=")
		catalog.Zones = append(catalog.Zones, Zone{Name: name, ID: id})
		zoneNames[strings.TrimPrefix(name, catalog.Region)] = name
	}
	for i, row := range rows[2:] {
		t := &catalog.Types[i]
		if len(row) != len(rows[1]) {
			return nil, fmt.Errorf("line %d has %d columns, not %d", i+3, len(row), len(rows[1]))
		}
		for j, column := range columns(t) {
			if err := parseCell(row[j], column.field); err != nil {
				return nil, fmt.Errorf("line %d, column %s: %w", i+3, column.name, err)
			}
		}
		t.BranchInterfaces = BranchInterfaces(t.Name)
		for j, short := range t.Zones {
			t.Zones[j] = zoneNames[short]
			if t.Zones[j] == "" {
				return nil, fmt.Errorf("line %d: zone %q is not on line 1", i+3, short)
			}
		}
	}
	catalog.Sort()
	return catalog, nil
}

// WriteTable writes the catalog in the form of the built-in table.
func (c *Catalog) WriteTable(w io.Writer) error {
	var zones []string
	for _, zone := range c.Zones {
		zones = append(zones, zone.Name+"="+zone.ID)
	}
	rows := [][]string{{c.Region, c.Date.Format(time.DateOnly), strings.Join(zones, " ")}, columnNames()}
	for _, t := range c.Types {
		t.Zones = slices.Clone(t.Zones)
		for i, zone := range t.Zones {
			t.Zones[i] = strings.TrimPrefix(zone, c.Region)
		}
		var row []string
		for _, column := range columns(&t) {
			row = append(row, formatCell(column.field))
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func parseCell(text string, field any) (err error) {
	if text == "" {
		return nil
	}
	switch field := field.(type) {
	case *string:
		*field = text
	case *bool:
		*field, err = strconv.ParseBool(text)
	case *int:
		*field, err = strconv.Atoi(text)
	case *float64:
		*field, err = strconv.ParseFloat(text, 64)
	case *[]string:
		*field = strings.Fields(text)
	case *[]int:
		for _, word := range strings.Fields(text) {
			number, err := strconv.Atoi(word)
			if err != nil {
				return err
			}
			*field = append(*field, number)
		}
	}
	return err
}

func formatCell(field any) string {
	switch field := field.(type) {
	case *string:
		return *field
	case *bool:
		if *field {
			return "1"
		}
	case *int:
		if *field != 0 {
			return strconv.Itoa(*field)
		}
	case *float64:
		if *field != 0 {
			return strconv.FormatFloat(*field, 'f', -1, 64)
		}
	case *[]string:
		return strings.Join(*field, " ")
	case *[]int:
		return strings.Trim(fmt.Sprint(*field), "[]")
	}
	return ""
}
