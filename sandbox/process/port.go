package process

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// Loopback is the only address that anything in a sandbox listens on.
const Loopback = "127.0.0.1"

// Ports come from below the range that the kernel gives to outgoing connections, so that a server can be
// restarted without losing its port.
const firstPort, portCount = 20000, 12000

// Port is a TCP port set aside for a child process. It holds the UDP port of the same number,
// which is how sandboxes in other processes know to leave it alone.
type Port struct {
	Number int
	claim  net.PacketConn
}

// ReservePorts sets aside n free ports.
func ReservePorts(n int) ([]Port, error) {
	var ports []Port
	var lastErr error
	for attempt := 0; len(ports) < n; attempt++ {
		if attempt == 1000 {
			ReleasePorts(ports)
			return nil, fmt.Errorf("found no free loopback port: %w", lastErr)
		}
		port := Port{Number: firstPort + rand.IntN(portCount)}
		if port.claim, lastErr = net.ListenPacket("udp4", port.Address()); lastErr != nil {
			continue
		}
		if lastErr = port.checkUnused(); lastErr != nil {
			_ = port.claim.Close()
			continue
		}
		ports = append(ports, port)
	}
	return ports, nil
}

func (p Port) checkUnused() error {
	listener, err := net.Listen("tcp4", p.Address())
	if err != nil {
		return err
	}
	return listener.Close()
}

// ReleasePorts gives ports back.
func ReleasePorts(ports []Port) {
	for _, port := range ports {
		_ = port.claim.Close()
	}
}

// String returns the port's number.
func (p Port) String() string { return strconv.Itoa(p.Number) }

// Address returns host:port.
func (p Port) Address() string { return net.JoinHostPort(Loopback, p.String()) }
