package model

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "joiner.dev/joiner/internal/api/v1"
)

// Outcome is news that no object shows: how an action or a launch ended. Each is in one snapshot only.
type Outcome struct {
	Kind OutcomeKind
	// Task is the key of the task that failed.
	Task string
	// Node names the node of an eviction or an instance, and Pod the pod of an eviction.
	Node string
	Pod  types.UID
	// Claim is the claim that was being launched.
	Claim *v1.NodeClaim
	// Scope says how far the cause of a failed launch reaches.
	Scope Scope
	// Reason is in camel case, as in a condition. Message is empty for a refused eviction that deserves no event.
	Reason, Message string
}

// OutcomeKind classifies an Outcome.
type OutcomeKind string

// The outcomes of actions. A task that succeeds has none.
const (
	TaskFailed OutcomeKind = "TaskFailed"
	// ClaimNotCreated is TaskFailed for a task that got as far as creating its claims.
	ClaimNotCreated OutcomeKind = "ClaimNotCreated"
	EvictionRefused OutcomeKind = "EvictionRefused"
	InstanceEnded   OutcomeKind = "InstanceEnded"
)

// The outcomes of launches.
const (
	Registered OutcomeKind = "Registered"
	// NoCapacity is a launch given up at once, whose pods the next plan sends to other offerings.
	NoCapacity OutcomeKind = "NoCapacity"
	// LaunchRefused is a launch that EC2 turned down for its configuration. The claim tries again.
	LaunchRefused OutcomeKind = "LaunchRefused"
	// LaunchDelayed is a launch that failed for a cause that usually passes. The claim tries again.
	LaunchDelayed OutcomeKind = "LaunchDelayed"
	// NeverRegistered is an instance that was paid for and never joined.
	NeverRegistered OutcomeKind = "NeverRegistered"
	// NodeFailed is a node that joined, and never came into service or soon left it.
	NodeFailed OutcomeKind = "NodeFailed"
)

// Scope is what a failed launch says something about.
type Scope int

// The scopes.
const (
	// PoolScope is a fault that may be one pool's alone, such as a policy that forbids some instance types.
	PoolScope Scope = iota
	// ClassScope is a fault that every pool of the class would meet, such as an image that cannot boot.
	ClassScope
	// ClassScopeIfLasting is ClassScope for a fault that EC2 also reports of new objects, for a short while.
	ClassScopeIfLasting
)

// StatusCheck is an EC2 status check that an instance fails, or an event that is scheduled for it.
type StatusCheck struct {
	// Category is instance_status, system_status or event_status.
	Category string
	Since    time.Time
}
