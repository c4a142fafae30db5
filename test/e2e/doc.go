// Package e2e tests the controller as users run it: installed by Terraform, in a sandbox with a real
// API server and scheduler. It holds only tests.
//
// Most tests share one sandbox and run at once, each with a namespace, pools and a taint of its own.
// A test that stops controllers, or faults all of AWS, starts a sandbox for itself.
package e2e
