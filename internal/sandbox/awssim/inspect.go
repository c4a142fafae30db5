package awssim

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const callsKept = 50_000

// Call is one entry of the call log. EventBridge's deliveries are in it as sqs:SendMessage by events.amazonaws.com.
type Call struct {
	Time   time.Time
	Action string
	// Principal is the caller's ARN; for a role, arn:PARTITION:sts::ACCOUNT:assumed-role/NAME/SESSION.
	Principal string
	// Error is the error's code and Message its text; both are empty after a success.
	Error   string
	Message string
	// Authorized lists the IAM actions that policies granted for this call, such as iam:PassRole for a launch.
	Authorized []string
	Fault      FaultKind
}

type callLog struct {
	calls  []Call
	counts map[string]int
}

func (s *Sim) record(call Call, err error) {
	call.Time = s.now()
	if err != nil {
		call.Error, call.Message = asAPIError(err).code, asAPIError(err).message
	}
	if len(s.calls) == callsKept {
		s.calls = s.calls[1:]
	}
	s.calls = append(s.calls, call)
	if s.counts == nil {
		s.counts = map[string]int{}
	}
	s.counts[call.Action]++
}

// Calls lists the last 50,000 calls in the order in which they ended.
func (s *Sim) Calls() []Call {
	defer s.lock()()
	return slices.Clone(s.calls)
}

// CallCounts counts all calls by action.
func (s *Sim) CallCounts() map[string]int {
	defer s.lock()()
	return maps.Clone(s.counts)
}

// ResetCalls empties the log and the counts.
func (s *Sim) ResetCalls() {
	defer s.lock()()
	s.callLog = callLog{}
}

// Resource is an entry of the inventory.
type Resource struct {
	// Type is the service and kind, such as iam:role or ec2:instance.
	Type string `json:"type"`
	// ID is the resource's name, or its id if it has none.
	ID string `json:"id"`
}

// Inventory lists everything that API calls made and did not remove, sorted. Terminated instances are not in it.
func (s *Sim) Inventory() []Resource {
	defer s.lock()()
	var all []Resource
	add := func(resourceType, id string) { all = append(all, Resource{resourceType, id}) }
	s.listIAM(add)
	s.listEKS(add)
	s.listEC2(add)
	for name := range s.queues {
		add("sqs:queue", name)
	}
	for name := range s.rules {
		add("events:rule", name)
	}
	for name := range s.parameters {
		if !isPublicParameter(name) {
			add("ssm:parameter", name)
		}
	}
	slices.SortFunc(all, func(a, b Resource) int { return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.ID, b.ID)) })
	return all
}
