package snapshot

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/internal/engine/model"
)

// The prefixes of the annotations that the AWS Load Balancer Controller and the cloud controller manager read on a Service.
const (
	serviceAnnotation = "service.beta.kubernetes.io/aws-load-balancer-"
	ingressAnnotation = "alb.ingress.kubernetes.io/"
)

// defaultDeregistrationDelay is that of a target group, and the default draining time of a Classic Load Balancer.
const defaultDeregistrationDelay = 300 * time.Second

// TargetGroupBinding is the part of the AWS Load Balancer Controller's object that says which nodes are targets.
type TargetGroupBinding struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		TargetType   string                `json:"targetType"`
		NodeSelector *metav1.LabelSelector `json:"nodeSelector"`
		ServiceRef   struct {
			Name string `json:"name"`
		} `json:"serviceRef"`
	} `json:"spec"`
}

// LoadBalancers returns those whose targets are instances.
func LoadBalancers(services []*corev1.Service, bindings []TargetGroupBinding) []model.LoadBalancer {
	var found []model.LoadBalancer
	annotations := map[string]map[string]string{}
	for _, service := range services {
		name, own := service.Namespace+"/"+service.Name, service.Annotations
		annotations[name] = own
		class := ptr.Deref(service.Spec.LoadBalancerClass, "service.k8s.aws/nlb")
		if service.Spec.Type != corev1.ServiceTypeLoadBalancer || class != "service.k8s.aws/nlb" || !ptr.Deref(service.Spec.AllocateLoadBalancerNodePorts, true) ||
			own[serviceAnnotation+"nlb-target-type"] == "ip" || own[serviceAnnotation+"type"] == "nlb-ip" {
			continue
		}
		nodes, err := labels.Parse(own[serviceAnnotation+"target-node-labels"])
		if err != nil {
			nodes = labels.Everything()
		}
		found = append(found, model.LoadBalancer{Name: "the load balancer of Service " + name, Nodes: nodes, Delay: deregistrationDelay(own)})
	}
	for _, binding := range bindings {
		if binding.Spec.TargetType == "ip" {
			continue
		}
		nodes, err := metav1.LabelSelectorAsSelector(cmp.Or(binding.Spec.NodeSelector, &metav1.LabelSelector{}))
		if err != nil {
			nodes = labels.Everything()
		} else if requirements, _ := nodes.Requirements(); len(requirements) > 0 {
			// By now the drain has given the node this label, which the controller's own selectors exclude.
			nodes = labels.NewSelector().Add(slices.DeleteFunc(slices.Clone(requirements), func(r labels.Requirement) bool { return r.Key() == corev1.LabelNodeExcludeBalancers })...)
		}
		found = append(found, model.LoadBalancer{
			Name: "TargetGroupBinding " + binding.Namespace + "/" + binding.Name, Nodes: nodes,
			Delay: deregistrationDelay(annotations[binding.Namespace+"/"+binding.Spec.ServiceRef.Name]),
		})
	}
	return found
}

func deregistrationDelay(annotations map[string]string) time.Duration {
	text := annotations[serviceAnnotation+"connection-draining-timeout"]
	for attribute := range strings.SplitSeq(annotations[serviceAnnotation+"target-group-attributes"]+","+annotations[ingressAnnotation+"target-group-attributes"], ",") {
		if key, value, _ := strings.Cut(attribute, "="); strings.TrimSpace(key) == "deregistration_delay.timeout_seconds" {
			text = value
		}
	}
	// AWS allows an hour at most.
	if seconds, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16); err == nil {
		return min(time.Duration(seconds)*time.Second, time.Hour)
	}
	return defaultDeregistrationDelay
}
