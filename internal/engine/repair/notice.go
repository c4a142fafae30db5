package repair

import (
	"time"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// noticePeriod is how long after a spot or reservation warning EC2 takes the instance.
const noticePeriod = 2 * time.Minute

// Kind is what is wrong with a node. The values are metric labels that dashboards know.
type Kind string

// The kinds of AWS's notices, of EC2's status checks, and of a Node's own conditions.
const (
	SpotInterrupted        Kind = "spot_interrupted"
	ReservationInterrupted Kind = "capacity_reservation_interrupted"
	Stopped                Kind = "instance_stopped"
	Terminated             Kind = "instance_terminated"
	ScheduledChange        Kind = "scheduled_change"
	Rebalance              Kind = "rebalance_recommendation"

	InstanceStatus Kind = "instance_status"
	SystemStatus   Kind = "system_status"
	EventStatus    Kind = "event_status"

	Unhealthy Kind = "unhealthy"
)

var announcements = map[Kind]model.Event{
	SpotInterrupted:        {Warning: true, Reason: "SpotInterrupted", Message: "EC2 is taking this spot instance back"},
	ReservationInterrupted: {Warning: true, Reason: "CapacityReservationInstanceInterrupted", Message: "The owner of this instance's capacity reservation is taking it back"},
	Rebalance:              {Reason: "SpotRebalanceRecommendation", Message: "EC2 says that this spot instance is at raised risk of interruption"},
	Stopped:                {Warning: true, Reason: "InstanceStopping", Message: "The instance is stopping"},
	Terminated:             {Warning: true, Reason: "InstanceTerminating", Message: "The instance is terminating"},
	ScheduledChange:        {Warning: true, Reason: "InstanceUnhealthy", Message: "AWS has scheduled maintenance for the instance"},
	EventStatus:            {Warning: true, Reason: "InstanceUnhealthy", Message: "AWS has scheduled maintenance for the instance"},
	InstanceStatus:         {Warning: true, Reason: "InstanceUnhealthy", Message: "The instance fails its EC2 instance status check"},
	SystemStatus:           {Warning: true, Reason: "InstanceUnhealthy", Message: "The instance fails its EC2 system status check"},
}

const (
	killedAtOnce = ". Its pods are deleted at once, even those that do-not-disrupt or a PodDisruptionBudget protects"
	killedByEC2  = ". EC2 takes the instance two minutes after its notice, which kills any pod that has not left, protected or not"
)

// consequences end the event of a removal that do-not-disrupt and PodDisruptionBudgets cannot delay.
var consequences = map[Kind]string{
	SpotInterrupted:        killedByEC2,
	ReservationInterrupted: killedByEC2,
	InstanceStatus:         killedAtOnce,
	SystemStatus:           killedAtOnce,
}

var causes = map[Kind]model.CauseCode{
	SpotInterrupted:        model.CauseSpotInterrupted,
	ReservationInterrupted: model.CauseReservationEnded,
	Rebalance:              model.CauseRebalance,
	Stopped:                model.CauseInstanceStopped,
	Terminated:             model.CauseInstanceTerminated,
	ScheduledChange:        model.CauseScheduledMaintenance,
	EventStatus:            model.CauseScheduledMaintenance,
	InstanceStatus:         model.CauseStatusCheckFailed,
	SystemStatus:           model.CauseStatusCheckFailed,
	Unhealthy:              model.CauseUnhealthy,
}

// Notice is something that AWS has said about an instance, and when.
type Notice struct {
	Kind Kind
	At   time.Time
}

// Uncertain reports whether the notice may come to nothing, while removing a node would be sure to lose its data.
func (n Notice) Uncertain() bool { return n.Kind == Rebalance || n.Kind == ScheduledChange }

// Response is what to do about a notice, in the order of its fields.
type Response struct {
	Events []model.Event
	// AvoidOffering rules out the node's offering, or the replacement would be launched into it.
	AvoidOffering bool
	Task          action.Task
}

// Respond decides on a notice about a node that has a claim. It stands apart from Step, because a notice may leave its
// queue only once it has been acted on. Responding twice, or in another order, ends the same way. volume is set if the
// node holds a local volume, and matters only for a notice that is Uncertain.
func Respond(node *model.Node, notice Notice, volume *eligibility.Blocker, settings cycle.Settings) Response {
	claim, kind := node.Claim, notice.Kind
	if kind == Terminated && claim.DeletionTimestamp != nil && (node.Node == nil || node.Is(v1.ConditionDrained) || node.Is(v1.ConditionInstanceTerminating)) {
		return Response{} // the echo of our own termination
	}
	response := Response{Events: node.Events(announcements[kind])}
	if kind == Rebalance && !settings.DrainOnRebalance {
		return response
	}
	if notice.Uncertain() && volume != nil && claim.DeletionTimestamp == nil {
		response.Events = append(response.Events, node.Events(blocked(announcements[kind].Message, volume.Message))...)
		return response
	}
	var deadline []action.Action
	switch kind {
	case SpotInterrupted, ReservationInterrupted, Rebalance:
		response.AvoidOffering = true
		deadline = append(deadline, action.SetDeadline{Claim: claim, Annotation: model.AnnotationReclaimTime, At: notice.At.Add(noticePeriod)})
	case Stopped, Terminated:
		deadline = append(deadline, action.SetDeadline{Claim: claim, Annotation: model.AnnotationReclaimTime, At: notice.At})
	case InstanceStatus, SystemStatus:
		deadline = append(deadline, action.SetDeadline{Claim: claim, Annotation: v1.AnnotationTerminationTimestamp, At: notice.At})
	}
	response.Task = removal(node, kind, announcements[kind].Message+", as of "+notice.At.UTC().Format(time.RFC3339), deadline...)
	return response
}

// removal deletes the claim after the actions, unless it is deleted already.
func removal(node *model.Node, kind Kind, why string, actions ...action.Action) action.Task {
	if node.Claim.DeletionTimestamp != nil {
		return action.Task{Actions: actions}
	}
	return action.Task{
		Actions: append(actions, action.DeleteClaim(node.Claim, string(kind), model.Because(causes[kind], "%s", why))),
		Events:  node.Events(model.Event{Warning: true, Reason: "TerminatingOnInterruption", Message: "Draining and terminating the node: " + string(kind) + consequences[kind]}),
	}
}
