package guard

import (
	"fmt"
	"regexp"
	"slices"

	"joiner.dev/joiner/internal/compat"
)

// maxKubeletSkew is how many minor versions Kubernetes lets a kubelet trail its API server.
const maxKubeletSkew = 3

// kubeletInName finds the version in the names of EKS's, Bottlerocket's and Ubuntu's images, and in copies named alike.
var kubeletInName = regexp.MustCompile(`(?i)(?:eks|k8s).*?[-_](1\.\d\d)(?:[-_/]|$)`)

// kubelet returns the version that an image was built for, if its name tells.
func (i Image) kubelet() (compat.Kubernetes, bool) {
	match := kubeletInName.FindStringSubmatch(i.Name)
	if match == nil {
		return compat.Kubernetes{}, false
	}
	version, err := compat.ParseKubernetes(match[1])
	return version, err == nil
}

// problem returns why the class could not launch sound nodes on the target version, or "".
func (c Class) problem(live, target compat.Kubernetes) string {
	images, looked := c.Images[target]
	if !looked {
		return ""
	}
	subject := fmt.Sprintf("The terms of the node class %s (%s)", c.Name, c.Selector)
	if len(images) == 0 {
		return fmt.Sprintf("%s match no image for Kubernetes %s, so it could launch no node.", subject, target)
	}
	for _, now := range c.Images[live] {
		if !slices.ContainsFunc(images, func(image Image) bool { return image.Architecture == now.Architecture }) {
			return fmt.Sprintf("%s match no %s image for Kubernetes %s.", subject, now.Architecture, target)
		}
	}
	for _, image := range images {
		switch kubelet, known := image.kubelet(); {
		case !known:
		case kubelet.Compare(target) > 0:
			return fmt.Sprintf("%s select %s, whose kubelet is newer than a %s API server.", subject, image.Name, target)
		case kubelet.Compare(shifted(target, -maxKubeletSkew)) < 0:
			return fmt.Sprintf("%s select %s, whose kubelet is more than %d minor versions behind %s.", subject, image.Name, maxKubeletSkew, target)
		}
	}
	return ""
}

// MayReplaceNodes reports whether the cluster is to move to its pin, and some class's images may follow it.
func (s Situation) MayReplaceNodes() bool {
	target := s.Target()
	if _, refusal := s.rollback(target); target == s.Live || target.Compare(s.Live) < 0 && refusal != "" {
		return false
	}
	return len(s.Unchecked) > 0 || slices.ContainsFunc(s.Classes, func(c Class) bool {
		images, looked := c.Images[target]
		return !looked || !slices.Equal(images, c.Images[s.Live])
	})
}

// behind returns an image that does not follow the cluster to the target version.
func (c Class) behind(target compat.Kubernetes) (Image, bool) {
	for _, image := range c.Images[target] {
		if kubelet, known := image.kubelet(); known && kubelet.Compare(target) < 0 {
			return image, true
		}
	}
	return Image{}, false
}

// unverified returns an image that the class launches on both versions, and whose kubelet's version is not known.
func (c Class) unverified(live, target compat.Kubernetes) (Image, bool) {
	for _, image := range c.Images[target] {
		if _, known := image.kubelet(); !known && slices.Contains(c.Images[live], image) {
			return image, true
		}
	}
	return Image{}, false
}
