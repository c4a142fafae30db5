// Package image tests the image that the provider pushes, under a real kubelet and containerd.
package image
