package install

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// Hosts counts the nodes whose labels and taints admit the controller's pods.
func (c *Cluster) Hosts(ctx context.Context, controller Controller) (int, error) {
	nodes, err := c.Typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return 0, c.explain(err)
	}
	pod := &corev1.Pod{Spec: controller.pod()}
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	repels := func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(pod, taint)
	}
	hosts := 0
	for i := range nodes.Items {
		node := &nodes.Items[i]
		if matches, _ := affinity.Match(node); matches && !slices.ContainsFunc(node.Spec.Taints, repels) {
			hosts++
		}
	}
	return hosts, nil
}

func tolerates(pod *corev1.Pod, taint corev1.Taint) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Background(), &taint, false) })
}

// FargateProfile returns the name of a profile that sends the controller's pods to Fargate, or "".
func (c *Cluster) FargateProfile(ctx context.Context, controller Controller) (string, error) {
	labels := controller.deployment().Spec.Template.Labels
	pages := eks.NewListFargateProfilesPaginator(c.aws.EKS, &eks.ListFargateProfilesInput{ClusterName: &c.Name})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return "", err
		}
		for _, name := range page.FargateProfileNames {
			out, err := c.aws.EKS.DescribeFargateProfile(ctx, &eks.DescribeFargateProfileInput{ClusterName: &c.Name, FargateProfileName: &name})
			if err != nil {
				return "", err
			}
			for _, selector := range out.FargateProfile.Selectors {
				if fargateSelects(selector, controller.Namespace, labels) {
					return name, nil
				}
			}
		}
	}
	return "", nil
}

// fargateSelects follows EKS, which allows * and ? in the namespace and in labels' keys and values.
func fargateSelects(selector ekstypes.FargateProfileSelector, namespace string, labels map[string]string) bool {
	matches := func(pattern, text string) bool {
		// A wildcard also covers the slash in a label's key.
		ok, _ := path.Match(strings.ReplaceAll(pattern, "/", ":"), strings.ReplaceAll(text, "/", ":"))
		return ok
	}
	for wantedKey, wantedValue := range selector.Labels {
		found := false
		for key, value := range labels {
			found = found || matches(wantedKey, key) && matches(wantedValue, value)
		}
		if !found {
			return false
		}
	}
	return matches(aws.ToString(selector.Namespace), namespace)
}
