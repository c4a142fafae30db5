package provider

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// clusterTimeouts are the defaults, in minutes.
var clusterTimeouts = map[string]int{"create": 10, "read": 2, "update": 10, "delete": 30}

func clusterTimeoutsAttribute(ctx context.Context) schema.Attribute {
	describe := func(operation string) string {
		return fmt.Sprintf("How long to %s the resource. Default: `%dm`.", operation, clusterTimeouts[operation])
	}
	return timeouts.Attributes(ctx, timeouts.Opts{
		Create: true, CreateDescription: describe("create"),
		Read: true, ReadDescription: describe("read"),
		Update: true, UpdateDescription: describe("update"),
		Delete: true, DeleteDescription: describe("delete"),
	})
}

// timeAllowed returns an operation's timeout. The schema has already validated it.
func timeAllowed(object tftypes.Value, operation string) time.Duration {
	if allowed, err := time.ParseDuration(stringAttribute(rawAttribute(object, "timeouts"), operation)); err == nil {
		return allowed
	}
	return time.Duration(clusterTimeouts[operation]) * time.Minute
}

func drainTimeoutAttribute(description string) schema.StringAttribute {
	return schema.StringAttribute{
		Optional:            true,
		MarkdownDescription: description + " A removal uses the value that was last applied, so apply a change to it first.",
		Validators: []validator.String{stringCheck{"must be a duration", func(text string) string {
			if timeout, err := time.ParseDuration(text); err != nil || timeout < 0 {
				return fmt.Sprintf(`%q is not a duration of zero or more. Write one like "90s" or "1h30m".`, text)
			}
			return ""
		}}},
	}
}

// drainTimeout returns the one that the user has set.
func drainTimeout(state tftypes.Value) (timeout time.Duration, set bool) {
	timeout, err := time.ParseDuration(stringAttribute(state, "drain_timeout"))
	return timeout, err == nil
}
