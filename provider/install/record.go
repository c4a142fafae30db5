package install

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// recordAnnotation on the Deployment holds Controller.Record.
const recordAnnotation = "joiner.dev/configuration"

// Installation is what the cluster holds of an installed controller.
type Installation struct {
	Deployment *Object
	// Record is empty for the observer that a takeover starts first.
	Record string
	// Env has the values of the controller's environment variables, which the record leaves out.
	Env map[string]string
}

// Installed returns the zero value if the cluster has no controller.
func (c *Cluster) Installed(ctx context.Context) (Installation, error) {
	var found Installation
	deployments, err := c.list(ctx, deploymentKind, ourSelector)
	for _, deployment := range deployments {
		if found.Record == "" {
			found.Deployment, found.Record = deployment, deployment.GetAnnotations()[recordAnnotation]
		}
	}
	if found.Deployment != nil {
		found.Env, err = literalVariables(found.Deployment)
	}
	return found, err
}

func literalVariables(object *Object) (map[string]string, error) {
	var deployment appsv1.Deployment
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment)
	env := map[string]string{}
	for _, container := range deployment.Spec.Template.Spec.Containers {
		for _, variable := range container.Env {
			if container.Name == containerName && variable.ValueFrom == nil {
				env[variable.Name] = Unescape(variable.Value)
			}
		}
	}
	return env, err
}

// Unescape returns the value that a container gets for a variable that refers to no other.
func Unescape(value string) string { return strings.ReplaceAll(value, "$$", "$") }

// dropOldRecords removes the copies of earlier records that Kubernetes keeps on ReplicaSets. Those of release 0.1.0
// hold the values of variables.
func (c *Cluster) dropOldRecords(ctx context.Context, controller Controller) error {
	sets, err := c.list(ctx, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"), ourSelector)
	for _, set := range sets {
		if record := set.GetAnnotations()[recordAnnotation]; record != "" && record != controller.Record {
			if err := c.annotate(ctx, set, map[string]any{recordAnnotation: nil}); err != nil {
				return err
			}
		}
	}
	return err
}
