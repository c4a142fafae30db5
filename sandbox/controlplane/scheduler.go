package controlplane

import "fmt"

// schedulerConfig is the default profile, but for the strategy by which NodeResourcesFit scores nodes.
// kube-scheduler ignores its connection flags once it has such a file.
func (c *ControlPlane) schedulerConfig() []byte {
	return fmt.Appendf(nil, `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: %d, burst: %d}
leaderElection: {leaderElect: false}
profiles:
- pluginConfig:
  - name: NodeResourcesFit
    args:
      scoringStrategy: {type: %q}
`, c.path(systemConfigFile), clientQPS, clientBurst, c.options.Scoring)
}
