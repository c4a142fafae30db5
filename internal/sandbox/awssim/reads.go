package awssim

import "regexp"

var readAction = regexp.MustCompile(`:(Describe|Get|List|AssumeRole)`)

// Reads reports whether the call is of a kind that changes nothing in the account.
func (c Call) Reads() bool { return readAction.MatchString(c.Action) }
