package interruption

import (
	"fmt"
	"slices"
	"testing"

	"joiner.dev/joiner/internal/engine/repair"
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
	const unparsable repair.Kind = ""
	for body, want := range map[string]repair.Kind{
		spotWarning("i-1"): repair.SpotInterrupted,
		ec2Event("EC2 Capacity Reservation Instance Interruption Warning", `{"instance-id":"i-1"}`): repair.ReservationInterrupted,
		ec2Event("EC2 Instance Rebalance Recommendation", `{"instance-id":"i-1"}`):                  repair.Rebalance,
		stateOf("i-1", "stopping"):            repair.Stopped,
		stateOf("i-1", "stopped"):             repair.Stopped,
		stateOf("i-1", "shutting-down"):       repair.Terminated,
		stateOf("i-1", "terminated"):          repair.Terminated,
		healthEvent("EC2", "scheduledChange"): repair.ScheduledChange,

		stateOf("i-1", "running"):             noOp,
		healthEvent("RDS", "scheduledChange"): noOp,
		healthEvent("EC2", "issue"):           noOp,
		ec2Event("Something New", `7`):        noOp,
		`{"version":"1","source":"aws.ec2","detail-type":"EC2 Spot Instance Interruption Warning","detail":{"instance-id":"i-1"}}`: noOp,
		`{"version":"0","source":"my.app","detail-type":"EC2 Spot Instance Interruption Warning","detail":{"instance-id":"i-1"}}`:  noOp,
		`null`: noOp,

		``:                            unparsable,
		`[]`:                          unparsable,
		spotWarning("i-1")[:40]:       unparsable,
		spotWarning(""):               unparsable,
		ec2Event(stateChange, `"on"`): unparsable,
	} {
		got, err := parse(body)
		instances := map[repair.Kind][]string{repair.ScheduledChange: {"i-1", "i-2"}, noOp: nil, unparsable: nil}
		wantInstances, special := instances[want]
		if !special {
			wantInstances = []string{"i-1"}
		}
		if got.kind != want || (err != nil) != (want == unparsable) || !slices.Equal(got.instances, wantInstances) {
			t.Errorf("%s\ngave %+v and %v, want %q", body, got, err, want)
		}
	}
}
