// Command refresh rewrites the built-in table of instance types from an AWS account. It reads the
// usual AWS settings, and needs ec2:DescribeInstanceTypes, ec2:DescribeInstanceTypeOfferings,
// ec2:DescribeAvailabilityZones and pricing:GetProducts.
//
// No API gives a type's branch interfaces, so new types are listed. Theirs come from the VPC resource
// controller that test/judges pins, with `make test-judges ARGS=-update`.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"joiner.dev/joiner/internal/ec2/internal/discover"
	"joiner.dev/joiner/internal/instancetype"
)

func main() {
	log.SetFlags(0)
	output := flag.String("o", "", "file to write (required)")
	region := flag.String("region", instancetype.Builtin().Region, "region to read")
	flag.Parse()
	if *output == "" {
		log.Fatal("give the file to write with -o")
	}
	ctx := context.Background()
	sdk, err := config.LoadDefaultConfig(ctx, config.WithRegion(*region))
	if err == nil {
		err = refresh(ctx, sdk, time.Now(), *output, os.Stderr)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// refresh leaves the file alone unless every call succeeds.
func refresh(ctx context.Context, sdk aws.Config, now time.Time, path string, notes io.Writer) error {
	client := ec2.NewFromConfig(sdk)
	table, err := discover.Types(ctx, client, sdk.Region)
	if err != nil {
		return err
	}
	prices, err := discover.OnDemandPrices(ctx, discover.NewPricingClient(sdk), sdk.Region)
	if err != nil {
		return err
	}
	zones, err := client.DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{})
	if err != nil {
		return err
	}
	for _, zone := range zones.AvailabilityZones {
		table.Zones = append(table.Zones, instancetype.Zone{Name: aws.ToString(zone.ZoneName), ID: aws.ToString(zone.ZoneId)})
	}
	slices.SortFunc(table.Zones, func(a, b instancetype.Zone) int { return strings.Compare(a.Name, b.Name) })
	table.Date = now.UTC()
	for i := range table.Types {
		t := &table.Types[i]
		t.OnDemandPrice = prices[t.Name]
		t.Zones = slices.DeleteFunc(t.Zones, func(name string) bool {
			return !slices.ContainsFunc(table.Zones, func(zone instancetype.Zone) bool { return zone.Name == name })
		})
		if _, known := instancetype.Builtin().Lookup(t.Name); !known {
			fmt.Fprintf(notes, "%s is new: update the VPC resource controller in test/judges, for its branch interfaces\n", t.Name)
		}
	}
	var text bytes.Buffer
	if err := table.WriteTable(&text); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}
