// Package image tests the controller's released image under a real kubelet and containerd.
package image
