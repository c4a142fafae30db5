package infra

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// AWS's limits on the length of names.
const (
	maxRoleName  = 64
	MaxQueueName = 80
	// MaxRulePrefix leaves room for the longest suffix in a rule's 64 characters.
	MaxRulePrefix = 46
)

// NodeRoleName is the default name of a cluster's node role, the one that Karpenter's manifests expect.
func NodeRoleName(cluster string) string { return fit("KarpenterNodeRole-"+cluster, maxRoleName) }

// ControllerRoleName is the default name of a cluster's controller role.
func ControllerRoleName(cluster string) string { return fit("JoinerController-"+cluster, maxRoleName) }

// QueueName is the default name of a cluster's queue.
func QueueName(cluster string) string { return fit("Joiner-"+cluster, MaxQueueName) }

// RulePrefix is the default start of the names of a queue's rules.
func RulePrefix(queue string) string { return fit(queue, MaxRulePrefix) }

// NameInARN returns the name of an IAM object, without its path.
func NameInARN(arn string) string { return arn[strings.LastIndex(arn, "/")+1:] }

const digestLength = 8

// fit shortens a name to the limit, and keeps names apart that differ only in what was cut.
// Users' state depends on the result: it must never change.
func fit(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	return name[:limit-digestLength-1] + "-" + digest(name)
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])[:digestLength]
}
