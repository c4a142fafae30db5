package install

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// The ways in which a cluster can be out of reach. Only the first says anything about what exists.
var (
	ErrNoCluster   = errors.New("the cluster does not exist")
	ErrUnreachable = errors.New("the API server is unreachable")
	ErrForbidden   = errors.New("the API server refused the provider's identity")
)

// errCreating is a cluster that will be reachable soon.
var errCreating = fmt.Errorf("%w: EKS is still creating the cluster", ErrUnreachable)

// noCluster is ErrNoCluster in the words of its cause.
type noCluster struct{ error }

func (noCluster) Is(target error) bool { return target == ErrNoCluster }

// explain adds the cause and the fix to an error from the API server.
func (c *Cluster) explain(err error) error {
	var network *url.Error
	var minting tokenError
	switch {
	case err == nil, errors.Is(err, ErrForbidden), errors.Is(err, ErrUnreachable):
		return err
	case errors.As(err, &minting):
		return minting
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%w: cluster %q does not know it. Give the provider's IAM principal an access entry with "+
			"AmazonEKSClusterAdminPolicy, and make Joiner's resources depend on that entry so that it outlives them", ErrForbidden, c.Name)
	case apierrors.IsForbidden(err) && deniedByRBAC(err):
		return fmt.Errorf("%w: %w. Associate AmazonEKSClusterAdminPolicy with the access entry of the provider's IAM principal", ErrForbidden, err)
	case errors.As(err, &network), apierrors.IsServiceUnavailable(err), apierrors.IsTimeout(err), apierrors.IsServerTimeout(err):
		return fmt.Errorf("%w: cluster %q exists, but %s did not answer (%w). Check that this machine may reach the endpoint; "+
			"for a private one, set host or proxy_url in the provider's kubernetes block", ErrUnreachable, c.Name, c.Config.Host, err)
	}
	return err
}

func (c *Cluster) failed(doing string, object *Object, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", doing, Title(object), c.explain(err))
}

// slow recognises a request that ran out of its own time, and may well have taken effect.
func slow(err error) bool {
	return utilnet.IsTimeout(err) || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
}

// deniedByRBAC tells a missing permission from admission control, which also answers 403.
func deniedByRBAC(err error) bool {
	text := err.Error()
	return strings.Contains(text, `" cannot `) || strings.Contains(text, "RBAC permissions")
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
