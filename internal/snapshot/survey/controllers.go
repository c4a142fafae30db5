package survey

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/deployment"
	"joiner.dev/joiner/internal/settings"
)

// ReadController returns a survey that has only its Runner, Release and Settings.
func ReadController(ctx context.Context, reader client.Reader) (*Survey, error) {
	s := &Survey{Settings: settings.Default()}
	controllers, err := listControllers(ctx, reader)
	s.readControllers(controllers)
	return s, err
}

// listControllers returns the Deployments of Joiner and Karpenter, untrimmed.
func listControllers(ctx context.Context, reader client.Reader) (controllers []*appsv1.Deployment, err error) {
	autoscalers, _ := labels.Parse(nameLabel + " in (joiner,karpenter)")
	var list appsv1.DeploymentList
	err = reader.List(ctx, &list, client.MatchingLabelsSelector{Selector: autoscalers})
	for i := range list.Items {
		controllers = append(controllers, &list.Items[i])
	}
	return controllers, err
}

// readControllers takes Joiner's settings, or else those of Karpenter, which have the same names.
func (s *Survey) readControllers(deployments []*appsv1.Deployment) {
	var joiner, karpenter *appsv1.Deployment
	for _, d := range deployments {
		switch name := d.Labels[nameLabel]; {
		case name == "joiner":
			joiner = d
		case name == "karpenter" && (karpenter == nil || d.Status.ReadyReplicas > 0):
			karpenter = d
		}
	}
	switch {
	case joiner != nil:
		s.Runner, s.Release = RunnerPaused, joiner.Labels[deployment.VersionLabel]
		if s.useSettings(variablesOf(joiner), "Deployment "+joiner.Namespace+"/"+joiner.Name); joiner.Status.ReadyReplicas > 0 && !s.Settings.Observe {
			s.Runner = RunnerJoiner
		}
	case karpenter != nil:
		s.useSettings(variablesOf(karpenter), "Deployment "+karpenter.Namespace+"/"+karpenter.Name)
	}
	if karpenter != nil && s.Runner != RunnerJoiner && (joiner == nil || karpenter.Status.ReadyReplicas > 0) {
		s.Runner = RunnerKarpenter
	}
}

// variablesOf leaves out what is not a setting, since a proxy's address or a key may be secret.
func variablesOf(deployment *appsv1.Deployment) []string {
	containers := deployment.Spec.Template.Spec.Containers
	if len(containers) == 0 {
		return nil
	}
	var environ []string
	names := settings.Names()
	for _, variable := range containers[max(0, slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == "controller" }))].Env {
		if slices.Contains(names, variable.Name) {
			environ = append(environ, variable.Name+"="+variable.Value)
		}
	}
	return environ
}

func (s *Survey) useSettings(environ []string, source string) {
	flags := pflag.NewFlagSet("controller", pflag.ContinueOnError)
	found := settings.Bind(flags)
	found.ClusterName = "unnamed"
	if _, err := found.Resolve(flags, environ); err != nil {
		s.Gaps = append(s.Gaps, fmt.Sprintf("Default settings stand in for those of %s: %v.", source, err))
		return
	}
	s.Settings, s.environ = found, environ
}
