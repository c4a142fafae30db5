package faults

import (
	"errors"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/podrunner"
)

// faults each come once in a run, in the seed's order. Most outlast their turn, and so overlap the next.
var faults = []func(*storm, *rand.Rand){
	(*storm).killLeader,
	(*storm).killController,
	(*storm).restartAPIServer,
	(*storm).cutWatches,
	(*storm).throttle,
	(*storm).timeOut,
	(*storm).loseLaunchReplies,
	(*storm).exhaustCapacity,
	(*storm).withholdJoins,
	(*storm).repeatMessages,
	(*storm).expireCredentials,
}

// storm is a run of the controller.
type storm struct {
	*load
	rules Rules
}

// midWork changes the load, and returns just after one of the writes to claims that follow. Clocks
// alone would seldom find the moments between two steps of a launch or a removal.
func (s *storm) midWork(dice *rand.Rand) {
	if dice.IntN(2) == 0 {
		s.change(dice)
	} else {
		s.newJob(2 + dice.Int32N(2))
	}
	deadline := time.Now().Add(5 * time.Second)
	ambush(func() int { return s.recorder.Writes(ClaimKeys) }, 1+dice.IntN(12), func() bool { return time.Now().After(deadline) })
}

func (s *storm) awaitLeader() (leader podrunner.Process) {
	s.eventually("a leader", func() (err error) {
		leader, err = s.Controllers.Leader(s.t.Context())
		return err
	})
	return leader
}

// kill chooses again if the controller has just ended by itself, as one does that loses its lease.
func (s *storm) kill(dice *rand.Rand, choose func() podrunner.Process) {
	s.eventually("a kill to land", func() error {
		pod := choose().Pod
		s.midWork(dice)
		s.logf("fault: %s is killed", pod)
		return s.Controllers.Kill(pod)
	})
}

func (s *storm) killLeader(dice *rand.Rand) { s.kill(dice, s.awaitLeader) }

func (s *storm) killController(dice *rand.Rand) {
	s.kill(dice, func() podrunner.Process {
		if processes := s.Controllers.Processes(); len(processes) > 0 {
			return pick(dice, processes...)
		}
		return s.awaitLeader()
	})
}

func (s *storm) restartAPIServer(dice *rand.Rand) {
	s.midWork(dice)
	s.logf("fault: the API server restarts")
	s.must(s.RestartAPIServer(s.t.Context()))
}

// cutWatches cuts the writes that are under way too, whose outcome the controller then cannot know.
func (s *storm) cutWatches(dice *rand.Rand) {
	s.midWork(dice)
	outage := time.Duration(dice.IntN(4)) * time.Second
	s.logf("fault: connections are cut for %s", outage)
	s.SetReachable(false)
	time.Sleep(outage)
	s.SetReachable(true)
}

func (s *storm) inject(fault awssim.Fault) {
	s.logf("fault: %s for %d calls of %s", fault.Kind, fault.Count, fault.Action)
	s.must(s.AWS.Inject(fault))
}

func (s *storm) throttle(dice *rand.Rand) {
	s.inject(awssim.Fault{Kind: awssim.Throttle, Action: "ec2:*", Count: 5 + dice.IntN(15), Probability: 0.7})
	s.change(dice)
}

func (s *storm) timeOut(dice *rand.Rand) {
	action := pick(dice, "ec2:CreateFleet", "ec2:TerminateInstances", "ec2:DescribeInstances", "ec2:*", "sqs:*")
	s.inject(awssim.Fault{Kind: awssim.Timeout, Action: action, Count: 1 + dice.IntN(5), Seconds: 2})
	s.change(dice)
}

// loseLaunchReplies sometimes loses more than the five tries that the SDK makes by itself.
func (s *storm) loseLaunchReplies(dice *rand.Rand) {
	s.inject(awssim.Fault{Kind: awssim.LoseReply, Action: "ec2:CreateFleet", Count: 1 + dice.IntN(7)})
	s.newJob(2 + dice.Int32N(2))
}

func (s *storm) exhaustCapacity(dice *rand.Rand) {
	failure := awssim.LaunchFailure{CapacityType: pick(dice, "spot", "spot", "spot", "*"), Count: 1 + dice.IntN(3)}
	s.logf("fault: no %s capacity for %d launches", failure.CapacityType, failure.Count)
	s.must(s.AWS.FailLaunches(failure))
	s.newJob(1 + dice.Int32N(2))
}

// withholdJoins makes instances join late, and one never. The run deletes that one's claim, as the controller
// would a quarter of an hour later.
func (s *storm) withholdJoins(dice *rand.Rand) {
	s.Nodes.WithholdJoins(true)
	s.newJob(1 + dice.Int32N(2))
	s.eventually("an instance that waits to join", func() error {
		var claims v1.NodeClaimList
		if err := s.kube.List(s.t.Context(), &claims); err != nil {
			return err
		}
		for _, claim := range claims.Items {
			if InstanceOf(&claim) != "" && claim.DeletionTimestamp == nil && !condition.IsTrue(&claim, v1.ConditionRegistered) {
				s.logf("fault: %s never joins", claim.Name)
				return s.kube.Delete(s.t.Context(), &claim, client.Preconditions{ResourceVersion: &claim.ResourceVersion})
			}
		}
		return errors.New("there is none")
	})
	duration := time.Duration(8+dice.IntN(20)) * time.Second
	s.logf("fault: no instance joins for %s", duration)
	time.AfterFunc(duration, func() { s.Nodes.WithholdJoins(false) })
}

// repeatMessages warns of the end of the spot pool's oldest and newest instances. Each notice is sent
// twice, and comes again later because it cannot be deleted. EC2 never acts on them: the controller must.
func (s *storm) repeatMessages(dice *rand.Rand) {
	s.inject(awssim.Fault{Kind: awssim.Fail, Action: "sqs:DeleteMessage", Code: "OverLimit", Count: 2 + dice.IntN(6)})
	s.midWork(dice)
	var instances []awssim.Instance
	s.eventually("an instance to warn", func() error {
		instances = slices.DeleteFunc(s.AWS.Instances(), func(i awssim.Instance) bool {
			return i.Tags[v1.LabelNodePool] != spotPool || i.State == "shutting-down"
		})
		if len(instances) == 0 {
			return errors.New("the spot pool has none")
		}
		return nil
	})
	for _, instance := range slices.Repeat([]awssim.Instance{instances[0], instances[len(instances)-1]}, 2) {
		s.rules.Warned.Insert(instance.ID)
		var err error
		if instance.CapacityType == v1.CapacityTypeSpot {
			err = s.AWS.InterruptSpot(awssim.Interruption{InstanceID: instance.ID, NoticeSeconds: time.Hour.Seconds()})
		} else {
			err = s.AWS.ScheduleMaintenance(awssim.Maintenance{InstanceID: instance.ID})
		}
		s.logf("fault: a notice about the %s instance %s (error: %v)", instance.CapacityType, instance.ID, err)
	}
}

// leadersWork matches calls that a controller makes only as the leader.
var leadersWork = regexp.MustCompile(`^sqs:|^ec2:(CreateFleet|CreateTags|TerminateInstances|DescribeInstances)$`)

// expireCredentials waits for the same process to recover, since a restart would hide that it cannot.
func (s *storm) expireCredentials(*rand.Rand) {
	var leader podrunner.Process
	expired := sets.New[string]()
	s.newJob(1)
	s.eventually("the leader to renew its credentials", func() error {
		if !slices.ContainsFunc(s.Controllers.Processes(), func(p podrunner.Process) bool { return p.PID == leader.PID }) {
			leader = s.awaitLeader()
			s.logf("fault: credentials expire")
			s.AWS.ExpireCredentials()
			for _, call := range s.AWS.Calls() {
				expired.Insert(call.Principal)
			}
		}
		if !slices.ContainsFunc(s.AWS.Calls(), func(call awssim.Call) bool {
			return leadersWork.MatchString(call.Action) && !expired.Has(call.Principal)
		}) {
			return errors.New("it has made no call in a new session")
		}
		return nil
	})
}
