package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/spf13/cobra"

	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/location"
)

func newPricesCommand() *cobra.Command {
	var region string
	var spot bool
	command := &cobra.Command{
		Use:   "prices [--region REGION]",
		Short: "Write a region's present prices as a price table",
		Long: `Reads a region's on-demand, spot and EBS prices from AWS, and writes them as JSON on standard output. The other commands
take that file as --price-table. It needs AWS credentials that allow pricing:GetProducts and ec2:DescribeSpotPriceHistory.

A table that names its region must be complete, since a type that it lacks is taken not to be sold there. One without a
region replaces only the prices that it has:

  {"date": "2026-07-06", "onDemand": {"m5.large": 0.096}, "spot": {"m5.large": {"us-east-1a": 0.035}},
   "volumes": {"gp3": {"gib": 0.08, "iops": 0.005, "throughput": 0.04}}}`,
		Example: `  joiner prices --region eu-west-1 > prices.json
  joiner simulate -f cluster/ --price-table prices.json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			sdk, err := awsConfig(command.Context(), region)
			if err != nil {
				return err
			}
			prices, err := ec2.ReadPrices(command.Context(), sdk)
			if err != nil {
				return err
			}
			table := prices.PricingAPI
			if table.Region = sdk.Region; spot {
				table.Spot = prices.SpotHistory.Spot
			}
			return json.NewEncoder(command.OutOrStdout()).Encode(table.File())
		},
	}
	command.Flags().StringVar(&region, "region", "", "the region (default: that of the AWS configuration)")
	command.Flags().BoolVar(&spot, "spot", true, "include spot prices; leave them out of a table for the controller, which reads them from EC2")
	return command
}

var errNoCredentials = errors.New("no AWS credentials were found; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")

// awsConfig returns the standard configuration, if it has credentials. It leaves out instance metadata, for which any
// machine outside EC2 would wait in vain.
func awsConfig(ctx context.Context, region string) (awssdk.Config, error) {
	if region != "" && !location.IsRegion(region) {
		return awssdk.Config{}, fmt.Errorf("--region is %q, but must be a region such as eu-west-1", region)
	}
	sdk, err := config.LoadDefaultConfig(ctx, config.WithEC2IMDSClientEnableState(imds.ClientDisabled))
	if err != nil {
		return sdk, fmt.Errorf("loading the AWS configuration: %w", err)
	}
	if _, err := sdk.Credentials.Retrieve(ctx); err != nil {
		return sdk, errNoCredentials
	}
	if sdk.Region = cmp.Or(region, sdk.Region); sdk.Region == "" {
		return sdk, errors.New("the AWS configuration has no region; give --region")
	}
	return sdk, nil
}
