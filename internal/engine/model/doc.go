// Package model is the engine's vocabulary: a Snapshot of a cluster, the Plans and Moves that the solver makes from
// one, and the Events and Outcomes that pass between the engine and whoever runs it.
//
// A snapshot holds Kubernetes objects as they are, joined where a decision needs that: a Node is a NodeClaim with its
// Kubernetes Node and its pods, and a Pool is a NodePool with the instance types that its EC2NodeClass can launch.
package model
