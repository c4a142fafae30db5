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

const defaultDrainTimeout = 5 * time.Minute

func drainTimeoutAttribute() schema.StringAttribute {
	return schema.StringAttribute{
		Optional: true,
		MarkdownDescription: "On destroy, how long the drain may go without a pod leaving before the remaining nodes are terminated, " +
			"past disruption budgets and `do-not-disrupt`. Apply a change before the destroy that needs it. " +
			"Default: `5m`, or half of the delete timeout if that is less.",
		Validators: []validator.String{stringCheck{"must be a duration", func(text string) string {
			if timeout, err := time.ParseDuration(text); err != nil || timeout < 0 {
				return fmt.Sprintf(`%q is not a duration of zero or more. Write one like "90s" or "1h30m".`, text)
			}
			return ""
		}}},
	}
}

func drainTimeout(state tftypes.Value) time.Duration {
	if timeout, err := time.ParseDuration(stringAttribute(state, "drain_timeout")); err == nil {
		return timeout
	}
	return min(defaultDrainTimeout, timeAllowed(state, "delete")/2)
}
