// Package awslayer tests the provider's and the controller's AWS code together, with no Kubernetes: that the
// controller's role is as narrow as it can be, and that both halves also work against moto.
package awslayer
