package disruption

import "time"

// restRatio is how many times longer than it last computed the loop rests, which bounds its share of
// a core however large and restless the cluster. Moves under way and nodes that are about to expire
// are attended to sooner.
const (
	restRatio       = 20
	urgentRestRatio = 2
	maxRest         = time.Minute
	// expiryShare is the part of a due node's remaining life that one rest may take.
	expiryShare = 4
)

// rest is how long the loop ignores changes after a round that computed for worked.
func (d *driver) rest(worked time.Duration) time.Duration {
	rest, least := restRatio*worked, urgentRestRatio*worked
	switch {
	case len(d.memory.moves) > 0:
		rest = least
	case !d.pressing.IsZero():
		rest = min(rest, max(least, d.pressing.Sub(d.world.now())))
	}
	return min(max(movePoll, rest), maxRest)
}
