package ec2

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/utils/clock"

	"joiner.dev/joiner/internal/ec2/internal/discover"
)

// Categories of a StatusCheck.
const (
	CategoryInstance = "instance_status"
	CategorySystem   = "system_status"
	CategoryEvent    = "event_status"
)

// StatusCheck is a failing check of an instance, or maintenance that is scheduled for it.
type StatusCheck struct {
	InstanceID string
	Category   string
	// Since is when the check began to fail. It is now when EC2 does not say, and for events.
	Since time.Time
}

// InstanceStatus reads EC2's status checks and scheduled events.
type InstanceStatus struct {
	api   ec2.DescribeInstanceStatusAPIClient
	clock clock.PassiveClock
}

// StatusChecks returns what is wrong with any running instance of the region, ours or not.
func (s *InstanceStatus) StatusChecks(ctx context.Context) ([]StatusCheck, error) {
	var checks []StatusCheck
	now := s.clock.Now()
	pager := ec2.NewDescribeInstanceStatusPaginator(s.api, &ec2.DescribeInstanceStatusInput{MaxResults: new(int32(1000))})
	err := discover.Pages(ctx, pager, func(page *ec2.DescribeInstanceStatusOutput) {
		for _, status := range page.InstanceStatuses {
			id := value(status.InstanceId)
			add := func(category string, summary ec2types.InstanceStatusSummary) {
				for _, detail := range summary.Details {
					if detail.Status == ec2types.StatusTypeFailed {
						checks = append(checks, StatusCheck{id, category, *cmp.Or(detail.ImpairedSince, &now)})
					}
				}
			}
			add(CategoryInstance, value(status.InstanceStatus))
			add(CategorySystem, value(status.SystemStatus))
			for _, event := range status.Events {
				// EC2 keeps past events listed for a week, and marks them only in their description.
				description := value(event.Description)
				over := strings.HasPrefix(description, "[Completed]") || strings.HasPrefix(description, "[Canceled]")
				if !over && slices.Contains([]ec2types.EventCode{"instance-reboot", "system-reboot", "system-maintenance", "instance-retirement", "instance-stop"}, event.Code) {
					checks = append(checks, StatusCheck{id, CategoryEvent, now})
				}
			}
		}
	})
	if err != nil {
		return nil, called("ec2:DescribeInstanceStatus", err)
	}
	return checks, nil
}
