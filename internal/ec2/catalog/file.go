package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"joiner.dev/joiner/internal/bom"
	"joiner.dev/joiner/internal/instancetype"
)

type file struct {
	Region        string              `json:"region"`
	Zones         []instancetype.Zone `json:"zones"`
	InstanceTypes []struct {
		Name          string                    `json:"name"`
		OnDemandPrice float64                   `json:"onDemandPrice"`
		Zones         []string                  `json:"zones"`
		Info          ec2types.InstanceTypeInfo `json:"info"`
	} `json:"instanceTypes"`
}

// ReadFile reads a catalog from a JSON file; see Read.
func ReadFile(path string) (*instancetype.Catalog, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the catalog: %w", err)
	}
	defer opened.Close()
	catalog, err := Read(opened)
	if err != nil {
		return nil, fmt.Errorf("catalog %s: %w", path, err)
	}
	return catalog, nil
}

// Read reads a JSON object with "region", "zones" (each a "name" and an "id") and "instanceTypes"
// (each a "name", an "onDemandPrice", its "zones", and its DescribeInstanceTypes record as "info").
// Types that cannot be nodes are left out.
func Read(r io.Reader) (*instancetype.Catalog, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	data = bom.Decode(data)
	var parsed file
	if err := json.Unmarshal(data, &parsed); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("line %d is not JSON: %w", lineAt(data, syntax.Offset), err)
		}
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			return nil, fmt.Errorf("line %d: %s must be %s, and is a JSON %s", lineAt(data, wrong.Offset), wrong.Field, describeKind(wrong.Type.Kind()), wrong.Value)
		}
	}
	if parsed.Region == "" || len(parsed.Zones) == 0 || len(parsed.InstanceTypes) == 0 {
		return nil, errors.New(`expected an object with "region", "zones" and "instanceTypes", none of them empty`)
	}
	catalog := &instancetype.Catalog{Region: parsed.Region, Zones: parsed.Zones}
	seen := map[string]bool{}
	for i, entry := range parsed.InstanceTypes {
		switch {
		case entry.Name == "":
			return nil, fmt.Errorf(`instanceTypes[%d] has no "name"`, i)
		case seen[entry.Name]:
			return nil, fmt.Errorf("%s is listed twice; remove one", entry.Name)
		case entry.OnDemandPrice < 0:
			return nil, fmt.Errorf("%s has a negative onDemandPrice", entry.Name)
		}
		seen[entry.Name] = true
		entry.Info.InstanceType = ec2types.InstanceType(entry.Name)
		t, usable := FromEC2(entry.Info)
		if t.VCPUs <= 0 || t.MemoryMiB <= 0 || entry.Info.ProcessorInfo == nil || entry.Info.NetworkInfo == nil {
			return nil, fmt.Errorf(`the "info" of %s needs VCpuInfo, MemoryInfo, ProcessorInfo and NetworkInfo, as DescribeInstanceTypes returns them`, entry.Name)
		}
		for _, zone := range entry.Zones {
			if !slices.ContainsFunc(parsed.Zones, func(z instancetype.Zone) bool { return z.Name == zone }) {
				return nil, fmt.Errorf(`%s is offered in %s, which is not among the catalog's "zones"`, entry.Name, zone)
			}
		}
		if usable {
			t.OnDemandPrice, t.Zones = entry.OnDemandPrice, entry.Zones
			catalog.Types = append(catalog.Types, t)
		}
	}
	catalog.Sort()
	return catalog, nil
}

func lineAt(data []byte, offset int64) int {
	return 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n"))
}

func describeKind(kind reflect.Kind) string {
	switch kind {
	case reflect.Int32, reflect.Int64:
		return "a whole number with no decimal point"
	case reflect.Float64:
		return "a number"
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "text in quotes"
	case reflect.Slice:
		return "a list"
	}
	return "an object"
}
