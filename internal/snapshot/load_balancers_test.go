package snapshot

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

func TestLoadBalancersWithInstanceTargets(t *testing.T) {
	const none = -1
	node := labels.Set{"tier": "web", corev1.LabelNodeExcludeBalancers: "karpenter"}
	for name, test := range map[string]struct {
		service, binding string
		want             time.Duration
	}{
		"a Service":                 {service: "spec: {type: LoadBalancer}", want: 5 * time.Minute},
		"a node port alone":         {service: "spec: {type: NodePort}", want: none},
		"pods as targets":           {service: "{metadata: {annotations: {@nlb-target-type: ip}}, spec: {type: LoadBalancer}}", want: none},
		"another controller's":      {service: "spec: {type: LoadBalancer, loadBalancerClass: tailscale}", want: none},
		"other nodes":               {service: "{metadata: {annotations: {@target-node-labels: tier=edge}}, spec: {type: LoadBalancer}}", want: none},
		"a delay of its own":        {service: `{metadata: {annotations: {@target-group-attributes: "a=b, deregistration_delay.timeout_seconds=30"}}, spec: {type: LoadBalancer}}`, want: 30 * time.Second},
		"a Classic one's":           {service: `{metadata: {annotations: {@connection-draining-timeout: "60"}}, spec: {type: LoadBalancer}}`, want: time.Minute},
		"an Ingress's binding":      {binding: "spec: {targetType: instance}", want: 5 * time.Minute},
		"a binding of pods":         {binding: "spec: {targetType: ip}", want: none},
		"a binding for other nodes": {binding: "spec: {nodeSelector: {matchLabels: {tier: edge}}}", want: none},
		"a binding that the node has just left": {
			binding: "spec: {nodeSelector: {matchExpressions: [{key: node.kubernetes.io/exclude-from-external-load-balancers, operator: DoesNotExist}]}}", want: 5 * time.Minute},
	} {
		var service corev1.Service
		bindings := make([]TargetGroupBinding, 1)
		if err := errors.Join(yaml.Unmarshal([]byte(strings.ReplaceAll(test.service, "@", serviceAnnotation)), &service), yaml.Unmarshal([]byte(test.binding), &bindings[0])); err != nil {
			t.Fatal(err)
		}
		got := time.Duration(none)
		for _, balancer := range LoadBalancers([]*corev1.Service{&service}, bindings[:min(1, len(test.binding))]) {
			if balancer.Nodes.Matches(node) {
				got = balancer.Delay
			}
		}
		if got != test.want {
			t.Errorf("%s: the delay is %s, want %s", name, got, test.want)
		}
	}
}
