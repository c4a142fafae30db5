package disruption

import "time"

// Work is counted in visits to a pod or a node. The weights follow BenchmarkConsolidate, where a search takes about
// 85 microseconds for each pod, and a pass over the methods about two.
const (
	passWork        = 1
	replacementWork = 10
	searchWork      = 40
	workDuration    = 2 * time.Microsecond
	// poolSize is how many pods a pool's offerings count as.
	poolSize = 25
	// maxChoiceWork, about a quarter of a second, ends a step that keeps finding moves, since pending pods and drains wait for it.
	maxChoiceWork = 125_000
	// maxProjectionWork is about five seconds.
	maxProjectionWork = 2_500_000
)

// restRatio is how many times longer than they last worked the methods rest, which bounds their share of
// a core however large and restless the cluster. Moves under way and nodes that are about to expire
// are attended to sooner.
const (
	restRatio       = 20
	urgentRestRatio = 2
	maxRest         = time.Minute
	// expiryShare is the part of a due node's remaining life that one rest may take.
	expiryShare = 4
)

func (s *step) count(weight int) { s.work += weight * (s.Size() + poolSize*len(s.Pools)) }

// rest sets how long the methods ignore changes.
func (s *step) rest(last *chooser) {
	s.memory.restUntil = s.Now.Add(restAfter(s.work, len(s.memory.moves) > 0, last.urgentBy, s.Now))
	s.WakeAt(s.Now.Add(idlePoll))
}

func restAfter(work int, moving bool, urgentBy, now time.Time) time.Duration {
	worked := time.Duration(work) * workDuration
	rest, least := restRatio*worked, urgentRestRatio*worked
	switch {
	case moving:
		rest = least
	case !urgentBy.IsZero():
		rest = min(rest, max(least, urgentBy.Sub(now)))
	}
	return min(max(movePoll, rest), maxRest)
}
