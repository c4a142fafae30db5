package model

// ConsolidationRequest says what a consolidation search may touch.
type ConsolidationRequest struct {
	// Candidates names the nodes that may be removed. Blockers and timers are the caller's concern.
	Candidates []string
	// Allowance is how many nodes each pool's budgets let go now. A pool that is missing has none.
	Allowance map[string]int
	// MinSavingPerEviction is what a move must save, in dollars an hour, for each unit of eviction
	// cost; an ordinary pod is one unit. See DefaultMinSavingPerEviction.
	MinSavingPerEviction float64
	// Surcharges say, by candidate, what more a move must save while the pods of its pool come and go.
	Surcharges map[string]Surcharge
	// SpotToSpot lets spot nodes be replaced by other spot nodes.
	SpotToSpot bool
	// Stageable names the candidates that may be merged a node at a time, where the allowance is too
	// small to take them together. Such a merge begins only when there is no other move.
	Stageable []string
}

// Surcharge is added to what a move must save.
type Surcharge struct {
	// PerEviction is in dollars an hour, like MinSavingPerEviction.
	PerEviction float64
	// PerLaunch is a share of the price of the move's new nodes.
	PerLaunch float64
}

// DefaultMinSavingPerEviction asks about 3.6 dollars a month of each eviction.
const DefaultMinSavingPerEviction = 0.005

// OutageCost is how many evictions it counts as to take a workload down until its only pod has started again.
const OutageCost = 100

// Consolidation is the outcome of a search.
type Consolidation struct {
	// Moves can all run at once: each was planned on the state that the earlier ones leave.
	Moves []Move
	// Deferred are nodes that the end state removes but that must wait, mostly for their budget.
	// Give them the RetiringTaintKey before the moves start, so that no pod is evicted twice.
	Deferred []string
	// Kept has a reason for every candidate that no move removes.
	Kept map[string]Reason
}

// Move removes nodes after launching others.
type Move struct {
	Remove []string
	// Plan places the movable pods of the removed nodes. It leaves none unschedulable.
	Plan Plan
	// HourlySaving is the removed nodes' price less the new nodes'. A replacement may make it negative.
	HourlySaving float64
	// Evictions counts the pods that move.
	Evictions int
	// Later is set for the first stage of a merge. It names the nodes whose pods the new node has room
	// for too, and LaterSaving is their price. Keep the new node until they have gone.
	Later       []string
	LaterSaving float64
}
