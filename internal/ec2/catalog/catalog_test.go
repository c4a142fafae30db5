package catalog

import (
	"strings"
	"testing"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/go-cmp/cmp"

	"joiner.dev/joiner/internal/instancetype"
)

func TestRecordsKeepEveryFact(t *testing.T) {
	for _, want := range instancetype.Builtin().Types {
		got, usable := FromEC2(ToEC2(&want))
		got.OnDemandPrice, got.Zones = want.OnDemandPrice, want.Zones
		if !usable || !cmp.Equal(want, got) {
			t.Fatalf("%s (usable: %t): %s", want.Name, usable, cmp.Diff(want, got))
		}
	}
}

const oneType = `{"region": "eu-west-1", "zones": [{"name": "eu-west-1a", "id": "euw1-az1"}], "instanceTypes": [
{"name": "z9.large", "onDemandPrice": 0.5, "zones": ["eu-west-1a"], "info": {
  "VCpuInfo": {"DefaultVCpus": 2}, "MemoryInfo": {"SizeInMiB": 4096}, "ProcessorInfo": {"SupportedArchitectures": ["arm64"]},
  "NetworkInfo": {"Ipv4AddressesPerInterface": 10, "NetworkCards": [{"MaximumNetworkInterfaces": 3, "BaselineBandwidthInGbps": 0.937}]}}}]}`

func TestReadsATypeThatTheTableLacks(t *testing.T) {
	read, err := Read(strings.NewReader("\ufeff" + oneType))
	if err != nil {
		t.Fatal(err)
	}
	want := []instancetype.Type{{
		Name: "z9.large", Architecture: "arm64", VCPUs: 2, MemoryMiB: 4096, NetworkCards: []int{3}, IPv4PerInterface: 10,
		BandwidthMbps: 937, OnDemandPrice: 0.5, Zones: []string{"eu-west-1a"},
	}}
	if diff := cmp.Diff(want, read.Types); diff != "" {
		t.Error(diff)
	}
}

func TestATypeThatTheTableLacksStillHasBranchInterfaces(t *testing.T) {
	for _, name := range []string{"m9g.large", "c8in.large", "g7.2xlarge", "p5e.48xlarge"} {
		if got, _ := FromEC2(ec2types.InstanceTypeInfo{InstanceType: ec2types.InstanceType(name)}); got.BranchInterfaces == 0 {
			t.Errorf("%s has none", name)
		}
	}
}

func TestReadNamesTheFault(t *testing.T) {
	edit := func(old, replacement string) string { return strings.Replace(oneType, old, replacement, 1) }
	for text, want := range map[string]string{
		"":                               "not JSON",
		"[]":                             `"instanceTypes"`,
		edit(`0.5,`, `0.5,,`):            "line 2",
		edit(`0.5`, `"0.5"`):             "line 2: instanceTypes.onDemandPrice must be a number",
		edit(`0.5`, `-1`):                "negative",
		edit(`"VCpuInfo"`, `"Other"`):    "z9.large needs VCpuInfo",
		edit(`["eu-west-1a"]`, `["1z"]`): "offered in 1z",
		edit(`"z9.large"`, `""`):         `instanceTypes[0] has no "name"`,
	} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
