package attribute

// Bookkeeping lists the annotations that Joiner keeps for itself on pools and classes. An import and a conversion leave
// them out, whoever wrote them last, since every apply would otherwise put back the value of that moment.
var Bookkeeping = []string{
	"joiner.dev/memory",
	"joiner.dev/recent-disruptions",
	"joiner.dev/cluster-paused",
	"joiner.dev/retry-rollout",
	"joiner.dev/images",
	"joiner.dev/rejected-image",
	"joiner.dev/observed-nodes",
	"joiner.dev/observed-pod-network",
	"joiner.dev/manages-instance-profile",
	"joiner.dev/retiring",
	"joiner.dev/adoptable",
	"joiner.dev/terraform-owner",
	"joiner.dev/handed-over",
}
