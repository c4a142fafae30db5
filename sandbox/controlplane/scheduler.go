package controlplane

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// SetScoring restarts kube-scheduler with the strategy and weights, unless it has them. Calls must not overlap.
func (c *ControlPlane) SetScoring(strategy string, weights map[string]int32) error {
	if strategy == c.options.Scoring && maps.Equal(weights, c.options.ScoringWeights) {
		return nil
	}
	c.options.Scoring, c.options.ScoringWeights = strategy, weights
	if err := c.write(schedulerConfigFile, c.schedulerConfig()); err != nil {
		return err
	}
	return c.launch("kube-scheduler", c.schedulerFlags())
}

// schedulerConfig is the default profile, but for the strategy by which NodeResourcesFit scores nodes.
// kube-scheduler ignores its connection flags once it has such a file.
func (c *ControlPlane) schedulerConfig() []byte {
	var resources []string
	for _, name := range slices.Sorted(maps.Keys(c.options.ScoringWeights)) {
		resources = append(resources, fmt.Sprintf("{name: %q, weight: %d}", name, c.options.ScoringWeights[name]))
	}
	return fmt.Appendf(nil, `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: %d, burst: %d}
leaderElection: {leaderElect: false}
profiles:
- pluginConfig:
  - name: NodeResourcesFit
    args:
      scoringStrategy: {type: %q, resources: [%s]}
`, c.path(systemConfigFile), clientQPS, clientBurst, c.options.Scoring, strings.Join(resources, ", "))
}
