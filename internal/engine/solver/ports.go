package solver

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// hostPort is a port on a node. An empty address means every address.
type hostPort struct {
	protocol corev1.Protocol
	address  string
	port     int32
}

// hostPorts lists the ports of the containers that run for the pod's whole life, as kube-scheduler does.
func hostPorts(pod *corev1.Pod) []hostPort {
	var ports []hostPort
	add := func(container *corev1.Container) {
		for _, declared := range container.Ports {
			port := hostPort{protocol: declared.Protocol, address: declared.HostIP, port: declared.HostPort}
			if port.port == 0 && pod.Spec.HostNetwork {
				port.port = declared.ContainerPort
			}
			if port.port == 0 {
				continue
			}
			if port.protocol == "" {
				port.protocol = corev1.ProtocolTCP
			}
			if address, err := netip.ParseAddr(port.address); err == nil && address.IsUnspecified() {
				port.address = ""
			}
			ports = append(ports, port)
		}
	}
	for i := range pod.Spec.InitContainers {
		if policy := pod.Spec.InitContainers[i].RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			add(&pod.Spec.InitContainers[i])
		}
	}
	for i := range pod.Spec.Containers {
		add(&pod.Spec.Containers[i])
	}
	return ports
}

func portsClash(a, b []hostPort) bool {
	return slices.ContainsFunc(a, func(x hostPort) bool {
		return slices.ContainsFunc(b, func(y hostPort) bool {
			return x.port == y.port && x.protocol == y.protocol && (x.address == y.address || x.address == "" || y.address == "")
		})
	})
}
