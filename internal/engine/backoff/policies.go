package backoff

import "time"

// Kind is a kind of thing that can be held back. The values are stored on pools.
type Kind string

// The kinds, with what a key's name and an entry's version are.
const (
	// Class holds back the launches of an EC2NodeClass. The version is its model.Version.
	Class Kind = "Class"
	// PoolLaunch, PoolRegistration and PoolNodes hold back a pool's launches, and PoolPriority ranks it below the others.
	// The version is model.Pool's.
	PoolLaunch       Kind = "PoolLaunch"
	PoolRegistration Kind = "PoolRegistration"
	PoolNodes        Kind = "PoolNodes"
	PoolPriority     Kind = "PoolPriority"
	// PoolExpiry spaces the removals of a pool's nodes that are long past their expireAfter.
	PoolExpiry Kind = "PoolExpiry"
	// PodLaunch and PodMisfit hold back the launches for a pod. The version is that of the pool that launched last.
	PodLaunch Kind = "PodLaunch"
	PodMisfit Kind = "PodMisfit"
	// PoolReplacement holds back the moves of a pool that need a new node, and NodeMove all the moves of a node.
	// The version is the pool's generation.
	PoolReplacement Kind = "PoolReplacement"
	NodeMove        Kind = "NodeMove"
	// NodeConsolidation keeps a node from consolidation. The version is the number of its pods.
	NodeConsolidation Kind = "NodeConsolidation"
	// WorkloadConsolidation keeps a workload's nodes from consolidation. The version is the number of its replicas.
	WorkloadConsolidation Kind = "WorkloadConsolidation"
	// WorkloadEmptiness keeps a workload's nodes from counting as empty, until it has fewer replicas than the version.
	WorkloadEmptiness Kind = "WorkloadEmptiness"
	// WorkloadSuccessor keeps a workload's pods from being moved. The version stands for their revision.
	WorkloadSuccessor Kind = "WorkloadSuccessor"
	// NodeNeeded keeps a nearly empty node from being tried for a cordon.
	NodeNeeded Kind = "NodeNeeded"
	// DaemonRoom keeps the nodes launched since its last failure from being replaced for the DaemonSet of that name.
	DaemonRoom Kind = "DaemonRoom"
	// Task holds back the task with that key.
	Task Kind = "Task"
)

// Policy says how long failures hold something back: First, doubling up to Max.
type Policy struct {
	First, Max time.Duration
	// Free is how many failures come before the first delay.
	Free int
	// Remember is how long after a back-off has ended its count is kept; a day by default.
	Remember time.Duration
}

const remember = 24 * time.Hour

// Delay is the back-off after that many failures in a row.
func (p Policy) Delay(failures int) time.Duration {
	if failures <= p.Free {
		return 0
	}
	return min(p.First<<min(failures-p.Free-1, 12), p.Max)
}

// What follows a launch that fails.
var (
	// LaunchRetry paces the attempts of one claim.
	LaunchRetry = Policy{First: time.Second, Max: 40 * time.Second}
	// ClassFault sends pods to the pools of other classes.
	ClassFault = Policy{First: 30 * time.Second, Max: 5 * time.Minute, Remember: 10 * time.Minute}
	// LaunchFailure costs nothing, so its pause only keeps a pool off a hot loop.
	LaunchFailure = Policy{Free: 5, First: 15 * time.Second, Max: 15 * time.Second}
	// RegistrationFailure was an instance that had to be paid for.
	RegistrationFailure = Policy{First: time.Minute, Max: 32 * time.Minute}
	// NodeFailure follows a node that joined and was of no use. One may be a bad machine.
	NodeFailure = Policy{Free: 1, First: 2 * time.Minute, Max: 32 * time.Minute, Remember: 2 * time.Hour}
	// PodLaunches allows many nodes, since a pod whose nodes were taken by others, or vanished, is not at fault.
	PodLaunches = Policy{Free: 7, First: time.Minute, Max: 4096 * time.Minute}
	// PodMisfits follows nodes that were launched for a pod and turned out to be no use to it.
	PodMisfits = Policy{Free: 2, First: time.Hour, Max: 4096 * time.Hour}
	// ReplacementFailure follows a move whose new nodes did not arrive.
	ReplacementFailure = Policy{First: 10 * time.Second, Max: 30 * time.Minute}
)

// What follows a move that fails.
var (
	MoveAbandoned = Policy{First: 15 * time.Second, Max: 30 * time.Minute}
	NoReplacement = Policy{First: 30 * time.Second, Max: 5 * time.Minute}
	// NoSuccessorPool is short, because in a rename the pool for a node's pods is about to appear.
	NoSuccessorPool = Policy{First: 5 * time.Second, Max: 5 * time.Minute}
	// MoveUndone follows a consolidation whose pods the scheduler placed so as to need more nodes.
	MoveUndone = Policy{First: 30 * time.Minute, Max: 24 * time.Hour}
	// WorkloadUndone holds the pods of such moves. Once may be bad luck, but twice is likely to recur for as long as nothing is scaled.
	WorkloadUndone = Policy{Free: 1, First: 6 * time.Hour, Max: 24 * time.Hour}
	// PodsReturned follows the removal of an empty node whose pods, though they cost nothing to evict, needed another.
	PodsReturned = Policy{First: 365 * 24 * time.Hour, Max: 365 * 24 * time.Hour}
	// SuccessorFailure is long, because each attempt may buy a node and disturbs the workload.
	SuccessorFailure = Policy{First: 30 * time.Minute, Max: 24 * time.Hour}
	NodeStillNeeded  = Policy{First: 30 * time.Second, Max: 30 * time.Second, Remember: time.Second}
	OverdueExpiry    = Policy{First: time.Minute, Max: time.Minute, Remember: time.Second}
	// DaemonReplacement follows the first replacement of a node on which a DaemonSet had no room.
	DaemonReplacement = Policy{First: 24 * time.Hour, Max: 4096 * 24 * time.Hour, Remember: 30 * 24 * time.Hour}
	// MoveObserved lets an observer go on to report the moves that would follow.
	MoveObserved = Policy{First: 5 * time.Minute, Max: 5 * time.Minute}
)

// What follows a write that fails.
var (
	TaskRetry     = Policy{First: time.Second, Max: 40 * time.Second, Remember: time.Minute}
	EvictionRetry = Policy{First: 100 * time.Millisecond, Max: 10 * time.Second}
)

// UnavailableOffering is how long an offering of which EC2 has run out is left out of plans and launches.
const UnavailableOffering = 3 * time.Minute
