package controlplane

import (
	"strconv"
	"strings"

	"joiner.dev/joiner/sandbox/process"
)

const (
	clientQPS, clientBurst = 1000, 2000
	// The etcd that conda-forge packages is too old for streaming lists.
	noStreamingLists = "--feature-gates=WatchListClient=false"
)

// idleControllers cost start-up time and watches, and nothing in a sandbox gives them work.
var idleControllers = []string{
	"certificatesigningrequest-approving-controller",
	"certificatesigningrequest-cleaner-controller",
	"certificatesigningrequest-signing-controller",
	"endpoints-controller",
	"endpointslice-controller",
	"endpointslice-mirroring-controller",
	"horizontal-pod-autoscaler-controller",
	"legacy-serviceaccount-token-cleaner-controller",
	"ttl-controller",
	"validatingadmissionpolicy-status-controller",
}

func (c *ControlPlane) etcdFlags() []string {
	client, peer := "http://"+c.ports[etcdPort].Address(), "http://"+c.ports[etcdPeerPort].Address()
	return []string{
		"--data-dir=" + c.path("etcd"),
		"--listen-client-urls=" + client, "--advertise-client-urls=" + client,
		"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
		"--unsafe-no-fsync",
		"--snapshot-count=10000",
		"--logger=zap", "--log-level=warn",
	}
}

func (c *ControlPlane) apiServerFlags() []string {
	flags := []string{
		"--etcd-servers=http://" + c.ports[etcdPort].Address(),
		"--bind-address=" + process.Loopback, "--advertise-address=" + process.Loopback,
		"--secure-port=" + c.ports[apiServerPort].String(),
		"--tls-cert-file=" + c.path(servingCertFile), "--tls-private-key-file=" + c.path(servingKeyFile),
		"--client-ca-file=" + c.path(caFile),
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=" + c.options.ServiceCIDR,
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction,ExtendedResourceToleration",
		"--allow-privileged",
		"--service-account-issuer=" + c.options.Issuer,
		"--service-account-key-file=" + c.path(signingKeyFile), "--service-account-signing-key-file=" + c.path(signingKeyFile),
		// Nodes have no address of this kind, so `kubectl logs` and `exec` fail without dialling a made-up one.
		"--kubelet-preferred-address-types=ExternalDNS",
		"--enable-priority-and-fairness=false",
		"--profiling=false",
	}
	if c.options.TokenWebhook != "" {
		flags = append(flags,
			"--authentication-token-webhook-config-file="+c.path(webhookFile),
			"--authentication-token-webhook-version=v1",
			"--authentication-token-webhook-cache-ttl=1s")
	}
	if c.options.Audit {
		flags = append(flags, "--audit-policy-file="+c.path(auditPolicyFile), "--audit-log-path="+c.logPath("audit"), "--audit-log-maxsize=10000")
	}
	return flags
}

func (c *ControlPlane) schedulerFlags() []string {
	return []string{"--config=" + c.path(schedulerConfigFile), "--secure-port=0", noStreamingLists}
}

func (c *ControlPlane) controllerManagerFlags() []string {
	return []string{
		"--kubeconfig=" + c.path(systemConfigFile),
		"--secure-port=0", "--leader-elect=false", noStreamingLists,
		"--kube-api-qps=" + strconv.Itoa(clientQPS), "--kube-api-burst=" + strconv.Itoa(clientBurst),
		"--controllers=*,-" + strings.Join(idleControllers, ",-"),
		"--service-account-private-key-file=" + c.path(signingKeyFile),
		"--root-ca-file=" + c.path(caFile),
		"--flex-volume-plugin-dir=" + c.path("flex"),
		"--node-monitor-grace-period=50s",
	}
}
