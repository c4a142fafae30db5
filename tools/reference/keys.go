package main

const keyPrefix = "joiner.dev/"

// userKeys and ownKeys describe every key under keyPrefix. A test compares them with the source.
var userKeys = []struct{ name, on, initial, meaning string }{
	{"disruption-time-zone", "NodePool", "UTC", "The IANA time zone of the pool's schedules and windows."},
	{"disruption-windows", "NodePool", "Any time", "The only times at which moves happen, as in `0 9 * * mon-fri for 8h; 0 2 * * sat for 2h`. Repairs do not wait for them."},
	{"disruptions-per-hour", "NodePool", "No limit", "The most nodes that are removed in any 60 minutes. Repairs do not wait for it."},
	{"short-lived-pod", "NodePool", "`5m`", "A job's pod that ends sooner than this does not restart `consolidateAfter`."},
	{"destination-after", "NodePool", "`0s`", "How long a node's pods must have been unchanged before consolidation moves others there."},
	{"terminate-first", "NodePool", "`false`", "Lets a drifted or unhealthy node go before its replacement exists, when a static pool's limit or a full reservation leaves no room for one more."},
	{"labels-in-place", "NodePool", "`false`", "Applies edits of the template's labels to running nodes, instead of replacing them. A node is still replaced if one of its pods selects or spreads on an edited label."},
	{"successor-first", "NodePool, pod", "`last`", "On a pool, `all` starts a successor first for every pod that can have one, and not only for a workload's last. On a pod, `false` says that it must never run beside its successor."},
	{"max-finishing-nodes", "NodePool", "`10%`", "The number or percentage of nodes that may be cordoned until their protected jobs end."},
	{"deregistration-delay", "NodePool", "The Service's, or 300 seconds", "How long a load balancer's instance target lives on after its drain begins, such as `45s`."},
	{"preferred-spread-nodes", "NodePool", "`3`", "Over how many nodes Joiner spreads replicas that only prefer to be apart. In Terraform this is `preferred_spread_nodes`."},
	{"on-demand-after", "NodePool", "`0s`", "How long a pending pod waits for spot capacity before it gets an on-demand node."},
	{"spot-to-spot-types", "NodePool", "`15`", "How many cheaper types there must be before one spot node is swapped for another. With few, the pool ends up on the types that are most often reclaimed."},
	{"retire-any-time", "NodePool", "`false`", "Lets the nodes of a retiring or deleted pool go outside its windows and past its hourly limit, and one at a time while a scheduled budget is zero."},
	{"deletion-protection", "NodePool", "`false`", "Keeps Terraform from removing the pool while it runs workloads. In Terraform this is `deletion_protection`."},
	{"drain-timeout", "NodePool, EC2NodeClass", "None", "How long a retirement may stall before it is forced, which kills protected pods. In Terraform this is `drain_timeout`."},
	{"image-soak", "EC2NodeClass", "`72h` for an alias, otherwise `0s`", "How old a new image must be before the class takes it."},
	{"ignore-security-groups", "EC2NodeClass", "None", "The ids of security groups that other tools attach, with commas between them, or `*`. They cause no drift."},
	{"pod-network", "EC2NodeClass", "Read from the VPC CNI", "How pods get addresses: `secondary-ips`, `prefix-delegation`, `ipv6`, or `other` for a CNI that takes no VPC addresses. The options `custom-networking`, `pod-security-groups` and `max-eni=N` may follow, after commas."},
}

var ownKeys = []struct{ name, on, meaning string }{
	{"avoid-", "Taint of a Node", "With a number from 1 to 8, steers new pods away from a node that should go."},
	{"retiring", "Taint of a Node; annotation of a pool or class", "The node will soon be removed, so evicted pods avoid it. The pool or class has been removed from Terraform, and is deleted once nothing uses it."},
	{"finishing", "Annotation of a Node", "Joiner has cordoned the node until its protected jobs end."},
	{"pod-deletion-cost", "Annotation of a pod", "Repeats the deletion cost that Joiner set, to tell it from one of yours."},
	{"nominated-node", "Annotation of a pod", "Repeats the node to which Joiner nominated the pod."},
	{"detached", "Label of a pod", "Stands in for `pod-template-hash` while the pod waits for its successor."},
	{"detached-from", "Annotation of a pod", "The ReplicaSet that such a pod came from, so that it can be put back."},
	{"cluster-paused", "Annotation of a pool", "Set by `joiner pause`. One pool that has it pauses them all."},
	{"retry-rollout", "Annotation of a pool", "Set by `joiner retry`. A rollout that halted before this time is tried again."},
	{"memory", "Annotation of a pool", "Back-offs, eviction counts, the rollout and the trend of demand, kept for the next leader."},
	{"recent-disruptions", "Annotation of a pool", "The removals that count against the hourly limit."},
	{"retirement", "Finalizer of a pool", "Holds a deleted pool until its nodes have gone within its budgets."},
	{"images", "Annotation of a class", "The record of the images that the class has taken."},
	{"rejected-image", "Annotation of a class", "The last image on which a rollout halted."},
	{"observed-nodes", "Annotation of a class", "The real sizes of its nodes, kept for 60 days. Delete it to have them learned again."},
	{"observed-pod-network", "Annotation of a class", "The mode that the controller last read from the VPC CNI."},
	{"manages-instance-profile", "Annotation of a class", "The class has had a `role`, so the controller may have made an instance profile for it."},
	{"split-from", "Annotation of a class", "The class that a takeover copied this one from."},
	{"launch", "Annotation of a claim; AWS tag", "The client token of the launch, by which a restarted controller finds the instance."},
	{"launch-cause", "Annotation of a claim", "Why the node was launched, for the history."},
	{"end-cause", "Annotation of a claim", "Why the node is being removed, for the history."},
	{"adopted-instance", "Annotation of a claim", "The running instance that the claim takes over instead of launching one."},
	{"max-price", "Annotation of a claim", "The hourly price above which it is not launched."},
	{"devices", "Annotation of a claim", "The device drivers and resources that must appear before the node is initialized."},
	{"volume-drivers", "Annotation of a claim", "The CSI drivers that should register before a pod is bound to the node."},
	{"nominate-pods", "Annotation of a claim", "The node is registered only after its pods have been nominated."},
	{"reclaim-time", "Annotation of a claim", "When EC2 will take the instance back."},
	{"node-settings", "Annotation of a claim", "Which settings of the class sized the node."},
	{"nodepool-fields", "Annotation of a claim", "The pool's fields at the launch, to find and name drift."},
	{"ec2nodeclass-fields", "Annotation of a claim", "The class's fields at the launch, to find and name drift."},
	{"cluster-ca", "Annotation of a claim", "Digests of the certificate authorities that the node trusts."},
	{"template-metadata", "Annotation of a claim", "Which of its labels and annotations came from the pool."},
	{"tags", "Annotation of a claim", "The class's tags as they were last put on the instance."},
	{"history", "Label of a ConfigMap", "The ConfigMap is part of the node history."},
	{"check", "AWS tag; label and taint of a Node", "`joiner check --launch` made the object, and will remove it."},
	{"owner", "AWS tag", "The region, cluster and resource that the provider made the object for."},
	{"claim", "AWS tag", "Which of two Terraform resources with the same owner wrote last, and so may delete the object."},
	{"role-id", "AWS tag; annotation of the controller's pods", "The unique id of the role that the object was made for, so that a replaced role is noticed."},
	{"role-arn", "Annotation of the controller's pods", "Their role, so that they are rolled when it changes."},
	{"configuration", "Annotation of the controller's Deployment", "The configuration that the provider last applied."},
	{"release", "Annotation of a CRD", "The release of Joiner that it comes from."},
	{"adoptable", "Annotation of the provider's objects", "No Terraform state is known to hold the object."},
	{"terraform-owner", "Annotation of the provider's objects", "One resource has taken the object over from another, which must leave it alone."},
	{"handed-over", "Annotation of the provider's objects", "Terraform has left the object to another tool, through `hand_over`."},
	{"takeover", "Annotation of a CRD; label of a Secret", "The id of a takeover that is under way, or that saved the Secret."},
	{"saved", "Label of a Secret", "Which copy a takeover keeps there: `objects` or `installation`."},
	{"fence", "Label of Karpenter's lease", "A takeover holds the lease, so that Karpenter cannot lead."},
	{"stopped-replicas", "Annotation of Karpenter's Deployment", "Its replicas before a takeover stopped it."},
	{"borrowed-from-karpenter", "Annotation of a service account", "Its labels and annotations before Joiner began to use it."},
}

func writeKeys(p *page) error {
	p.paragraph("These are Joiner's own keys. Karpenter's, such as [`karpenter.sh/do-not-disrupt`](disruption.md#keeping-a-node), work as well.")
	p.paragraph("## Keys that you set")
	p.paragraph("All are annotations. On a pool they go in its own metadata, and not in its template. A disruption annotation that cannot be read stops the pool's voluntary disruption, with an event that names it.")
	p.table("Annotation", "On", "Default", "Meaning")
	for _, key := range userKeys {
		p.row(code(keyPrefix+key.name), key.on, key.initial, key.meaning)
	}
	p.paragraph("## Keys that Joiner sets")
	p.table("Key", "Where", "Meaning")
	for _, key := range ownKeys {
		p.row(code(keyPrefix+key.name), key.on, key.meaning)
	}
	return nil
}
