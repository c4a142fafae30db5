// Package repair finds the nodes that have failed or are about to: those that Kubernetes has long seen as unhealthy,
// those that never came into service, those that fail EC2's status checks, and those named in AWS's notices. The first
// kind is left to package disruption, which replaces them within the budgets. The others are removed here, under none.
//
// A node's faults are found afresh in every step. Removals stop while too much of a pool is unhealthy, in a zone that
// the cluster is shifted away from, and for a node that holds a local volume or is annotated do-not-repair.
package repair

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

const (
	// statusCheckToleration lets an instance come back from a reboot.
	statusCheckToleration = 2 * time.Minute
	// statusCheckMaxAge is how long a reading of the status checks may remove a node. An older one may have cleared.
	statusCheckMaxAge = 15 * time.Second
	// maxUnhealthyPercent of a pool, rounded up, may be unhealthy before removals stop. Beyond it the
	// cause is likely shared, and new nodes would fail the same way.
	maxUnhealthyPercent = 20
)

// tolerations say how long each Node condition may be bad. All but Ready come from a monitoring agent.
var tolerations = map[corev1.NodeConditionType]time.Duration{
	corev1.NodeReady:           30 * time.Minute,
	"AcceleratedHardwareReady": 10 * time.Minute,
	"StorageReady":             30 * time.Minute,
	"NetworkingReady":          30 * time.Minute,
	"KernelReady":              30 * time.Minute,
	"ContainerRuntimeReady":    30 * time.Minute,
}

// fault is one way in which a node is unhealthy.
type fault struct {
	kind Kind
	// due is when it warrants removal.
	due  time.Time
	text string
}

// health counts the nodes of a pool, or of the whole cluster.
type health struct{ all, unhealthy int }

// Step removes the nodes whose faults are due, or lists them in c.Unhealthy.
func Step(c *cycle.Cycle) {
	removeFailedLaunches(c)
	fresh := c.Now.Sub(c.StatusChecksAt) <= statusCheckMaxAge
	faults := map[*model.Node][]fault{}
	var unhealthy []*model.Node
	for i := range c.Nodes {
		node := &c.Nodes[i]
		if !counts(c, node) {
			continue
		}
		if found := faultsOf(c, node); len(found) > 0 {
			faults[node], unhealthy = found, append(unhealthy, node)
		}
		if fresh && node.Claim.DeletionTimestamp == nil && slices.ContainsFunc(c.StatusChecks[node.Name], isScheduledEvent) {
			remove(c, node, fault{EventStatus, c.Now, announcements[EventStatus].Message}, "")
		}
	}
	blockers := map[string]string{}
	for _, node := range unhealthy {
		// Faults that may not remove a node still count towards the share of unhealthy ones.
		i := slices.IndexFunc(faults[node], func(f fault) bool {
			return (f.kind == Unhealthy && c.Settings.NodeRepair || f.kind != Unhealthy && fresh) && c.Due(f.due)
		})
		if i < 0 {
			continue
		}
		pool := eligibility.PoolName(node)
		if _, known := blockers[pool]; !known {
			blockers[pool] = tooManyUnhealthy(c, pool, faults)
		}
		remove(c, node, faults[node][i], blockers[pool])
	}
}

// counts leaves out a node that is still booting, which vouches for nothing, and one that is terminating, which looks
// unhealthy on its way out and says nothing about the rest.
func counts(c *cycle.Cycle, node *model.Node) bool {
	return node.Claim != nil && node.Claim.Status.ProviderID != "" && !node.Is(v1.ConditionInstanceTerminating) &&
		(node.Node != nil || len(c.StatusChecks[node.Name]) > 0)
}

func isScheduledEvent(check model.StatusCheck) bool { return Kind(check.Category) == EventStatus }

func faultsOf(c *cycle.Cycle, node *model.Node) []fault {
	var faults []fault
	for _, check := range c.StatusChecks[node.Name] {
		if kind := Kind(check.Category); !isScheduledEvent(check) {
			faults = append(faults, fault{kind, check.Since.Add(statusCheckToleration), announcements[kind].Message})
		}
	}
	if node.Node == nil {
		return faults
	}
	for _, condition := range node.Node.Status.Conditions {
		bad := condition.Status == corev1.ConditionFalse || condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionUnknown
		if toleration, watched := tolerations[condition.Type]; bad && watched {
			since := cmp.Or(condition.LastTransitionTime.Time, node.Node.CreationTimestamp.Time)
			faults = append(faults, fault{Unhealthy, since.Add(toleration), fmt.Sprintf("%s has been %s since %s", condition.Type, condition.Status, since.UTC().Format(time.RFC3339))})
		}
	}
	return faults
}

// tooManyUnhealthy says why none of the pool's nodes may go, or returns "". A node with no pool is judged against the
// whole cluster.
func tooManyUnhealthy(c *cycle.Cycle, pool string, faults map[*model.Node][]fault) string {
	var h health
	for i := range c.Nodes {
		if node := &c.Nodes[i]; (pool == "" || eligibility.PoolName(node) == pool) && counts(c, node) {
			h.all++
			h.unhealthy += min(1, len(faults[node]))
		}
	}
	if h.unhealthy <= (h.all*maxUnhealthyPercent+99)/100 {
		return ""
	}
	group := "the cluster"
	if pool != "" {
		group = "pool " + pool
	}
	return fmt.Sprintf("%d of the %d nodes of %s are unhealthy, which is more than %d%%; look for a shared cause, or delete the claim to replace the node now", h.unhealthy, h.all, group, maxUnhealthyPercent)
}

func remove(c *cycle.Cycle, node *model.Node, cause fault, blocker string) {
	deleted := node.Claim.DeletionTimestamp != nil
	if deadline := model.AnnotatedTime(node.Claim, v1.AnnotationTerminationTimestamp); deleted && !deadline.IsZero() && !deadline.After(c.Now) {
		return
	}
	switch blocker = cmp.Or(blocker, protectionFrom(c, node, cause.kind)); {
	case blocker != "":
		c.Announce(node, blocked(cause.text, blocker))
	case cause.kind == Unhealthy && !deleted && node.Is(v1.ConditionInitialized) && c.Pool(eligibility.PoolName(node)) != nil:
		if c.Unhealthy == nil {
			c.Unhealthy = map[string]string{}
		}
		c.Unhealthy[node.Name] = cause.text
	case cause.kind == Unhealthy:
		task := removal(node, Unhealthy, cause.text, action.SetDeadline{Claim: node.Claim, Annotation: v1.AnnotationTerminationTimestamp, At: c.Now})
		task.Events = node.Events(model.Event{Warning: true, Reason: "NodeRepair", Message: "Replacing the node: " + cause.text + killedAtOnce})
		c.DeleteWith(node, task)
	default:
		response := Respond(node, Notice{Kind: cause.kind, At: c.Now}, nil, c.Settings)
		if c.DeleteWith(node, response.Task) {
			c.Events = append(c.Events, response.Events...)
		}
	}
}

// protectionFrom says what keeps the node from being removed for a fault of that kind, or returns "".
func protectionFrom(c *cycle.Cycle, node *model.Node, kind Kind) string {
	deleted := node.Claim.DeletionTimestamp != nil
	switch volume := c.LocalVolume(node); {
	case c.Shifted(node):
		return "a zonal shift is active away from " + node.Claim.Labels[corev1.LabelTopologyZone]
	case volume != nil && !deleted:
		return volume.Message
	case kind == EventStatus || deleted:
	case node.Claim.Annotations[v1.AnnotationDoNotRepair] == "true" && node.Node == nil, node.Node != nil && node.Node.Annotations[v1.AnnotationDoNotRepair] == "true":
		return "it is annotated " + v1.AnnotationDoNotRepair + "=true"
	case kind == Unhealthy:
		return c.Paused
	}
	return ""
}

func blocked(cause, blocker string) model.Event {
	return model.Event{Warning: true, Reason: "NodeRepairBlocked", Key: "held", Every: 15 * time.Minute, Message: cause + ", but " + blocker}
}
