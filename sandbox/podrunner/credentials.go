package podrunner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/sandbox/awssim"
)

// Tokens last an hour.
const tokenRefreshInterval = 10 * time.Minute

// addCredentials gives the process its service account, and the tokens that its variables name.
func (c *container) addCredentials(ctx context.Context, env map[string]string) error {
	options := c.runner.options
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	token, err := c.projectToken(ctx, "kubernetes-token")
	if err != nil {
		return err
	}
	env["KUBECONFIG"] = filepath.Join(c.dir, "kubeconfig")
	if err := options.WriteKubeconfig(env["KUBECONFIG"], c.pod.Namespace, token); err != nil {
		return err
	}

	if env[podIdentityTokenVariable] == "" && env[webIdentityTokenVariable] == "" {
		return nil
	}
	if env[podIdentityTokenVariable] != "" {
		env[podIdentityURIVariable] = options.AWSURL + awssim.PodIdentityPath
		env[podIdentityTokenVariable], err = c.projectToken(ctx, "pod-identity-token", awssim.PodIdentityAudience)
	}
	if err == nil && env[webIdentityTokenVariable] != "" {
		env[webIdentityTokenVariable], err = c.projectToken(ctx, "web-identity-token", awssim.WebIdentityAudience)
	}
	if env["AWS_REGION"] == "" && env["AWS_DEFAULT_REGION"] == "" {
		env["AWS_REGION"], env["AWS_DEFAULT_REGION"] = options.Region, options.Region
	}
	return err
}

// projectToken returns the path of a file that holds a current token of the pod until ctx ends.
func (c *container) projectToken(ctx context.Context, name string, audiences ...string) (string, error) {
	path := filepath.Join(c.dir, name)
	write := func() error {
		issued, err := c.runner.options.Client.CoreV1().ServiceAccounts(c.pod.Namespace).CreateToken(ctx, c.pod.Spec.ServiceAccountName,
			&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
				Audiences:      audiences,
				BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: c.pod.Name, UID: c.pod.UID},
			}}, metav1.CreateOptions{})
		if err != nil {
			return fmt.Errorf("requesting a service-account token: %w", err)
		}
		if err := os.WriteFile(path+".new", []byte(issued.Status.Token), 0o600); err != nil {
			return err
		}
		return os.Rename(path+".new", path)
	}
	go func() {
		for sleep(ctx, tokenRefreshInterval) {
			_ = write() // The last token outlasts several more attempts.
		}
	}()
	return path, write()
}
