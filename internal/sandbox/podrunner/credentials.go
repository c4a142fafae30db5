package podrunner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/sandbox/awssim"
)

const (
	roleAnnotation = "eks.amazonaws.com/role-arn"
	// Tokens last an hour.
	tokenRefreshInterval = 10 * time.Minute
)

// addCredentials gives the process its service account and, as EKS's webhook does, that account's role.
func (c *container) addCredentials(ctx context.Context, env map[string]string) error {
	options := c.runner.options
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	account, err := options.Client.CoreV1().ServiceAccounts(c.pod.Namespace).Get(ctx, c.pod.Spec.ServiceAccountName, metav1.GetOptions{})
	if err != nil {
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

	switch role := account.Annotations[roleAnnotation]; {
	case c.podIdentity:
		env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = options.AWSURL + awssim.PodIdentityPath
		env["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"], err = c.projectToken(ctx, "aws-token", awssim.PodIdentityAudience)
	case role != "":
		env["AWS_ROLE_ARN"] = role
		env["AWS_WEB_IDENTITY_TOKEN_FILE"], err = c.projectToken(ctx, "aws-token", awssim.WebIdentityAudience)
	default:
		return nil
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
