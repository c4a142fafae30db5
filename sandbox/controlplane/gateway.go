package controlplane

import (
	"io"
	"net"
	"sync"

	"joiner.dev/joiner/sandbox/process"
)

// gateway is the cluster's endpoint: like the load balancer in front of EKS, it passes TCP through.
// The control plane and the kubelets go round it, so its faults hit only the cluster's users.
type gateway struct {
	listener net.Listener
	target   string

	mu          sync.Mutex
	unreachable bool
	connections map[net.Conn]struct{}
}

func startGateway(target string) (*gateway, error) {
	listener, err := net.Listen("tcp4", process.Loopback+":0")
	if err != nil {
		return nil, err
	}
	g := &gateway{listener: listener, target: target, connections: map[net.Conn]struct{}{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go g.forward(client)
		}
	}()
	return g, nil
}

func (g *gateway) forward(client net.Conn) {
	defer client.Close()
	if !g.admit(client) {
		return
	}
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.connections, client)
	}()
	server, err := net.Dial("tcp4", g.target)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func (g *gateway) admit(client net.Conn) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.unreachable {
		g.connections[client] = struct{}{}
	}
	return !g.unreachable
}

// SetReachable opens or shuts the cluster's endpoint. While it is shut, every connection is dropped at once.
func (g *gateway) SetReachable(reachable bool) {
	g.mu.Lock()
	g.unreachable = !reachable
	g.mu.Unlock()
	if !reachable {
		g.CutConnections()
	}
}

// CutConnections drops every open connection to the cluster's endpoint, and so every watch.
func (g *gateway) CutConnections() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for connection := range g.connections {
		_ = connection.Close()
	}
}

func (g *gateway) close() {
	_ = g.listener.Close()
	g.SetReachable(false)
}
