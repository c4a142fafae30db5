package podrunner

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/sandbox/process"
)

var (
	variableReference = regexp.MustCompile(`\$\$|\$\([^)]+\)`)
	subscriptedField  = regexp.MustCompile(`^metadata\.(labels|annotations)\['(.+)'\]$`)
)

// environment returns the pod's variables, those that EKS would add, and those that keep it inside the sandbox.
// Its token files are kept fresh until ctx ends.
func (c *container) environment(ctx context.Context) (map[string]string, error) {
	env := map[string]string{"HOME": c.dir, "HOSTNAME": c.pod.Name}
	// This tells a controller that was built with the race detector where to write its reports.
	if options := os.Getenv("GORACE"); options != "" {
		env["GORACE"] = options
	}
	for _, source := range c.spec.EnvFrom {
		var data map[string]string
		var err error
		if ref := source.ConfigMapRef; ref != nil {
			data, err = c.configMap(ctx, ref.Name, ref.Optional)
		} else if ref := source.SecretRef; ref != nil {
			data, err = c.secret(ctx, ref.Name, ref.Optional)
		}
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			env[source.Prefix+key] = value
		}
	}
	for _, variable := range c.spec.Env {
		if variable.ValueFrom == nil {
			env[variable.Name] = expand(variable.Value, env)
			continue
		}
		value, found, err := c.resolve(ctx, variable.ValueFrom)
		if err != nil {
			return nil, fmt.Errorf("variable %s: %w", variable.Name, err)
		}
		if found {
			env[variable.Name] = value
		}
	}
	for name := range env {
		if strings.HasPrefix(name, "AWS_ENDPOINT_URL_") || name == "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS" {
			delete(env, name)
		}
	}
	// The SDK makes the STS client of its credential chain before it reads the general endpoint.
	// Go sends all but loopback through a proxy, so naming one that refuses keeps any other slip on this machine.
	for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_STS", "HTTPS_PROXY", "HTTP_PROXY"} {
		env[name] = c.runner.options.AWSURL
	}
	env["NO_PROXY"] = process.Loopback
	env["AWS_EC2_METADATA_DISABLED"] = "true"
	env["BIND_ADDRESS"] = process.Loopback
	return env, c.addCredentials(ctx, env)
}

// expand replaces $(NAME) as Kubernetes does: unknown names stay, and $$ is one dollar sign.
func expand(text string, env map[string]string) string {
	return variableReference.ReplaceAllStringFunc(text, func(reference string) string {
		if reference == "$$" {
			return "$"
		}
		if value, known := env[reference[2:len(reference)-1]]; known {
			return value
		}
		return reference
	})
}

func (c *container) resolve(ctx context.Context, source *corev1.EnvVarSource) (value string, found bool, err error) {
	var data map[string]string
	var key string
	var optional *bool
	switch {
	case source.FieldRef != nil:
		return c.field(source.FieldRef.FieldPath), true, nil
	case source.ResourceFieldRef != nil:
		value, err = c.resource(ctx, source.ResourceFieldRef)
		return value, true, err
	case source.ConfigMapKeyRef != nil:
		key, optional = source.ConfigMapKeyRef.Key, source.ConfigMapKeyRef.Optional
		data, err = c.configMap(ctx, source.ConfigMapKeyRef.Name, optional)
	case source.SecretKeyRef != nil:
		key, optional = source.SecretKeyRef.Key, source.SecretKeyRef.Optional
		data, err = c.secret(ctx, source.SecretKeyRef.Name, optional)
	}
	if value, found = data[key]; err == nil && !found && !ptr.Deref(optional, false) {
		err = fmt.Errorf("couldn't find key %s", key)
	}
	return value, found, err
}

// field answers the downward API. The API server has already refused any other path.
func (c *container) field(path string) string {
	pod := c.pod
	if match := subscriptedField.FindStringSubmatch(path); match != nil {
		return map[string]map[string]string{"labels": pod.Labels, "annotations": pod.Annotations}[match[1]][match[2]]
	}
	if strings.HasPrefix(path, "status.") {
		return process.Loopback
	}
	return map[string]string{
		"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "metadata.uid": string(pod.UID),
		"spec.nodeName": pod.Spec.NodeName, "spec.serviceAccountName": pod.Spec.ServiceAccountName,
	}[path]
}

func (c *container) resource(ctx context.Context, selector *corev1.ResourceFieldSelector) (string, error) {
	kind, name, _ := strings.Cut(selector.Resource, ".")
	amount := c.spec.Resources.Requests[corev1.ResourceName(name)]
	if kind == "limits" {
		if amount = c.spec.Resources.Limits[corev1.ResourceName(name)]; amount.IsZero() {
			node, err := c.runner.options.Client.CoreV1().Nodes().Get(ctx, c.pod.Spec.NodeName, metav1.GetOptions{})
			if err != nil {
				return "", err
			}
			amount = node.Status.Allocatable[corev1.ResourceName(name)]
		}
	}
	divisor := int64(1000)
	if !selector.Divisor.IsZero() {
		divisor = selector.Divisor.MilliValue()
	}
	return strconv.FormatInt((amount.MilliValue()+divisor-1)/divisor, 10), nil
}

func (c *container) configMap(ctx context.Context, name string, optional *bool) (map[string]string, error) {
	object, err := c.runner.options.Client.CoreV1().ConfigMaps(c.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, unlessOptional(err, optional)
	}
	return object.Data, nil
}

func (c *container) secret(ctx context.Context, name string, optional *bool) (map[string]string, error) {
	object, err := c.runner.options.Client.CoreV1().Secrets(c.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, unlessOptional(err, optional)
	}
	data := map[string]string{}
	for key, value := range object.Data {
		data[key] = string(value)
	}
	return data, nil
}

func unlessOptional(err error, optional *bool) error {
	if apierrors.IsNotFound(err) && ptr.Deref(optional, false) {
		return nil
	}
	return err
}
