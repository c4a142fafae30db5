package ec2

// The tests that use the simulated AWS are in a package of their own, and share these.
var (
	ClassOf = classOf
	ByName  = byName
)
