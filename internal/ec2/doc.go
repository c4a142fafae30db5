// Package ec2 makes the controller's calls to AWS. It is made of parts with one job each, and each part declares the
// few SDK operations that it uses. Cloud only wires the parts together.
//
// A node comes about in three steps. Images, Subnets and their like resolve an EC2NodeClass's selectors into its status.
// Offerings turns that status into the instance types that the engine plans with. Launcher then turns a NodeClaim into
// launch templates and one CreateFleet call. What EC2 cannot launch goes into UnavailableOfferings, which the next plan avoids.
//
// Errors carry a Kind, which says what the caller should do next.
package ec2
