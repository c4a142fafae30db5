// Package solver makes Joiner's decisions: which nodes to launch for pending pods, and which nodes
// to remove or replace. It is pure. A snapshot goes in and a plan with reasons comes out, with no
// client, clock or randomness in between, so the same snapshot always gives the same plan.
package solver
