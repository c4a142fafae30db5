// Package disruption removes and replaces nodes voluntarily: when they are empty, have drifted, are
// about to expire, or cost more than their pods need.
//
// A move goes through these steps:
//
//	chosen -> tainted -> replacements launched -> replacements Ready -> checked live -> deleted -> judged
//
// What to do is decided by pure functions of a view (a snapshot and a time) and a memory: choose picks
// new moves, review says whether one may go ahead, and judge compares its outcome with its prediction.
// The driver carries their answers out against a world.
//
// Memory is never needed for safety. Nothing is deleted without a live check by the process that
// deletes it, and a new leader undoes the taints of moves that it does not know.
package disruption
