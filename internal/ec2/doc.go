// Package ec2 is the controller's whole dealing with AWS: what a node class selects and can launch,
// prices, launches, instances, and notices about them.
//
// A Cloud talks to an account. OfflineInstanceTypes gives the same instance types from a catalog,
// with no credentials.
package ec2
