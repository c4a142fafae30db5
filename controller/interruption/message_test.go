package interruption

import (
	"fmt"
	"slices"
	"testing"
)

func ec2Event(detailType, detail string) string {
	return fmt.Sprintf(`{"version":"0","source":"aws.ec2","time":"2026-01-05T11:59:50Z","detail-type":%q,"detail":%s}`, detailType, detail)
}

func spotWarning(id string) string {
	return ec2Event("EC2 Spot Instance Interruption Warning", fmt.Sprintf(`{"instance-id":%q,"instance-action":"terminate"}`, id))
}

func stateOf(id, state string) string {
	return ec2Event(stateChange, fmt.Sprintf(`{"instance-id":%q,"state":%q}`, id, state))
}

func healthEvent(service, category string) string {
	return fmt.Sprintf(`{"version":"0","source":"aws.health","detail-type":"AWS Health Event",
		"detail":{"service":%q,"eventTypeCategory":%q,"affectedEntities":[{"entityValue":"i-1"},{"entityValue":"i-2"}]}}`, service, category)
}

func TestParse(t *testing.T) {
	const unparsable kind = ""
	for body, want := range map[string]kind{
		spotWarning("i-1"): kindSpotInterrupted,
		ec2Event("EC2 Capacity Reservation Instance Interruption Warning", `{"instance-id":"i-1"}`): kindReservationInterrupted,
		ec2Event("EC2 Instance Rebalance Recommendation", `{"instance-id":"i-1"}`):                  kindRebalance,
		stateOf("i-1", "stopping"):            kindStopped,
		stateOf("i-1", "stopped"):             kindStopped,
		stateOf("i-1", "shutting-down"):       kindTerminated,
		stateOf("i-1", "terminated"):          kindTerminated,
		healthEvent("EC2", "scheduledChange"): kindScheduledChange,

		stateOf("i-1", "running"):             kindNoOp,
		healthEvent("RDS", "scheduledChange"): kindNoOp,
		healthEvent("EC2", "issue"):           kindNoOp,
		ec2Event("Something New", `7`):        kindNoOp,
		`{"version":"1","source":"aws.ec2","detail-type":"EC2 Spot Instance Interruption Warning","detail":{"instance-id":"i-1"}}`: kindNoOp,
		`{"version":"0","source":"my.app","detail-type":"EC2 Spot Instance Interruption Warning","detail":{"instance-id":"i-1"}}`:  kindNoOp,
		`null`: kindNoOp,

		``:                            unparsable,
		`[]`:                          unparsable,
		spotWarning("i-1")[:40]:       unparsable,
		spotWarning(""):               unparsable,
		ec2Event(stateChange, `"on"`): unparsable,
	} {
		got, err := parse(body)
		instances := map[kind][]string{kindScheduledChange: {"i-1", "i-2"}, kindNoOp: nil, unparsable: nil}
		wantInstances, special := instances[want]
		if !special {
			wantInstances = []string{"i-1"}
		}
		if got.kind != want || (err != nil) != (want == unparsable) || !slices.Equal(got.instances, wantInstances) {
			t.Errorf("%s\ngave %+v and %v, want %q", body, got, err, want)
		}
	}
}
