package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/deployment"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/internal/snapshot/survey"
)

// checkController checks the installed controller, or else the one that the module would install.
func (r *run) checkController(ctx context.Context) {
	const check = "Controller"
	if r.kube == nil {
		r.report.add(Skipped, check, "Its nodes, its image and Karpenter cannot be checked without access to the cluster.", "")
		r.checkIdentity(ctx, defaultController(), false)
		return
	}
	var deployments appsv1.DeploymentList
	installed, err := survey.ReadController(ctx, r.kube)
	if err = cmp.Or(err, r.kube.List(ctx, &deployments)); err != nil {
		r.report.unanswered(check, err)
		return
	}
	r.settings = installed.Settings
	var karpenters []string
	for i := range deployments.Items {
		switch d := &deployments.Items[i]; {
		case deployment.IsJoiner(d):
			r.controller = d
		case deployment.Controller(d) != nil && !deployment.Stopped(d):
			karpenters = append(karpenters, d.Namespace+"/"+d.Name)
		}
	}
	r.checkKarpenter(karpenters)
	controller := cmp.Or(r.controller, defaultController())
	r.checkIdentity(ctx, controller, r.checkNodes(ctx, controller))
	r.checkPods(ctx)
}

func (r *run) checkKarpenter(deployments []string) {
	const check = "Karpenter"
	switch {
	case len(deployments) == 0:
		r.report.pass(check, "No Karpenter runs in the cluster.")
	case r.controller != nil && r.settings.Observe:
		r.report.pass(check, "Joiner only observes beside Deployment %s.", phrase.Some(deployments))
	default:
		r.report.add(Failed, check, fmt.Sprintf("Deployment %s is Karpenter, and two controllers would manage the same nodes.", phrase.Some(deployments)),
			"Set takeover = true on the module to take over its nodes, as the migration guide describes, or uninstall it.")
	}
}

// checkNodes reports whether the controller's pods go to Fargate.
func (r *run) checkNodes(ctx context.Context, controller *appsv1.Deployment) (fargate bool) {
	const check = "Controller nodes"
	profile, errFargate := deployment.FargateProfile(ctx, r.eks, r.ClusterName, controller.Namespace, controller.Spec.Template.Labels)
	if profile != "" {
		r.report.pass(check, "The Fargate profile %s selects the controller's pods.", profile)
		return true
	}
	var nodes corev1.NodeList
	err := r.kube.List(ctx, &nodes)
	usable := slices.DeleteFunc(nodes.Items, func(node corev1.Node) bool { return node.Spec.Unschedulable || !isReady(&node) })
	hosts, replicas := deployment.Hosts(usable, controller.Spec.Template.Spec), int(ptr.Deref(controller.Spec.Replicas, 1))
	detail := fmt.Sprintf("The controller has %s, and %s that it can run on.", phrase.Counted(replicas, "replica"), phrase.Counted(hosts, "ready node"))
	switch err = cmp.Or(err, errFargate); {
	case hosts >= replicas:
		r.report.add(OK, check, detail, "")
	case err != nil:
		r.report.unanswered(check, err)
	case hosts == 0:
		r.report.add(Failed, check, detail, "The controller cannot launch the nodes that it runs on. Add a node group of two nodes, or a Fargate profile for the namespace "+controller.Namespace+".")
	default:
		r.report.add(Failed, check, detail, fmt.Sprintf("Add nodes that Joiner does not manage, or set controller = { replicas = %d }.", hosts))
	}
	return false
}

func isReady(node *corev1.Node) bool { return readiness(node).Status == corev1.ConditionTrue }

func readiness(node *corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// pullFailures are the kubelet's reasons for a container whose image it cannot get.
var pullFailures = []string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed"}

// checkPods takes the kubelets' word on the image, since it is they that must reach the registry.
func (r *run) checkPods(ctx context.Context) {
	const check = "Controller image"
	if r.controller == nil {
		r.report.add(Skipped, check, "There is nothing to check before the install.", "")
		return
	}
	var pods corev1.PodList
	if err := r.kube.List(ctx, &pods, client.InNamespace(r.controller.Namespace), client.MatchingLabels(deployment.SelectorLabels())); err != nil {
		r.report.unanswered(check, err)
		return
	}
	pulled, ready, failure := 0, 0, ""
	for _, pod := range pods.Items {
		for _, status := range pod.Status.ContainerStatuses {
			switch waiting := status.State.Waiting; {
			case status.Name != deployment.ContainerName || pod.DeletionTimestamp != nil:
			case waiting != nil && slices.Contains(pullFailures, waiting.Reason):
				failure = fmt.Sprintf("Pod %s cannot pull %s: %s", pod.Name, status.Image, strings.TrimSpace(waiting.Reason+" "+waiting.Message))
			case status.Ready:
				pulled, ready = pulled+1, ready+1
			case waiting == nil || status.RestartCount > 0:
				pulled++
			}
		}
	}
	switch {
	case failure != "":
		r.report.add(Failed, check, failure, "Apply again if the image is missing from the repository. Otherwise let the nodes' role pull from it, "+
			"or set controller.image_pull_secrets, and give the nodes a route to the registry.")
	case pulled == 0:
		r.report.add(Skipped, check, "No pod has tried to pull it yet.", "")
	default:
		r.report.pass(check, "It has been pulled for %s.", phrase.Counted(pulled, "pod"))
	}
	replicas, status, fix := int(ptr.Deref(r.controller.Spec.Replicas, 1)), OK, ""
	if ready == 0 || ready < replicas {
		status, fix = Warning, fmt.Sprintf("kubectl -n %s describe deployment,pods -l %s=%s says why.", r.controller.Namespace, deployment.NameLabel, deployment.AppName)
	}
	if ready == 0 {
		status = Failed
	}
	r.report.add(status, "Controller pods", fmt.Sprintf("%d of %d are ready.", ready, replicas), fix)
}
