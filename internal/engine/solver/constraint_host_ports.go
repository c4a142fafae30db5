package solver

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/model"
)

// No two pods on a node may use the same host port, the pods of DaemonSets included.

// hostPort is a port on a node. An empty address means every address.
type hostPort struct {
	protocol corev1.Protocol
	address  string
	port     int32
}

func appendHostPortsKey(key []byte, ports []hostPort) []byte {
	for _, port := range ports {
		key = binary.AppendVarint(appendText(appendText(key, string(port.protocol)), port.address), int64(port.port))
	}
	return key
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

// hostPortsRoom takes a set that has host ports, whose pods therefore clash with each other.
func (ps *podSet) hostPortsRoom(n *node, want int) int {
	if portsClash(ps.ports, n.ports) || slices.ContainsFunc(n.assigned, func(a podCount) bool { return portsClash(ps.ports, a.podSet.ports) }) {
		return 0
	}
	return min(want, 1)
}

func (f *filter) hasPortsFreeOn(o *offer) bool { return !portsClash(f.ports, o.overhead.ports) }

func (d *diagnosis) hostPortsReason() *model.Reason {
	if d.narrow(d.podSet.onNew.hasPortsFreeOn) {
		return nil
	}
	var names []string
	for _, port := range d.podSet.ports {
		name := fmt.Sprint(port.port)
		if port.protocol != corev1.ProtocolTCP {
			name += "/" + string(port.protocol)
		}
		names = append(names, name)
	}
	return d.because(model.ReasonHostPort, "runs a DaemonSet on a host port that the pod needs (%s); change one of the two", abridge(names))
}
