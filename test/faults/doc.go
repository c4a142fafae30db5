// Package faults holds the seeded runs that break things: one drives the controller through faults
// under changing load, and one kills Terraform. The package itself records a run and judges it, by
// what etcd and the simulated AWS hold and never by what the controller says.
package faults
