package autoscaler

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/controller/services"
	v1 "joiner.dev/joiner/internal/api/v1"
)

const (
	confirmInterval = 10 * time.Second
	// unconfirmedAfter is when a claim that no informer has shown is looked up.
	unconfirmedAfter = createTimeout + 15*time.Second
)

// CatchUp shows the claims that an earlier leader created and that the informer has yet to deliver.
// A new leader calls it before it decides anything, or it could overshoot a limit.
func CatchUp(ctx context.Context, svc *services.Services) error {
	var claims v1.NodeClaimList
	for {
		page := claims.Continue
		claims = v1.NodeClaimList{}
		if err := svc.Reader.List(ctx, &claims, client.Limit(200), client.Continue(page)); err != nil {
			return fmt.Errorf("listing claims: %w", err)
		}
		for i := range claims.Items {
			if claim := &claims.Items[i]; claim.DeletionTimestamp == nil && svc.Cluster.Claim(claim.Name) == nil {
				svc.Cluster.Assume(claim.DeepCopy())
			}
		}
		if claims.Continue == "" {
			return nil
		}
	}
}

// confirmClaims withdraws assumed claims that do not exist, so that none can hold pods for good.
func confirmClaims(ctx context.Context, svc *services.Services) error {
	for _, name := range svc.Cluster.Unconfirmed(unconfirmedAfter) {
		err := svc.Reader.Get(ctx, client.ObjectKey{Name: name}, &v1.NodeClaim{})
		if apierrors.IsNotFound(err) {
			svc.Cluster.Retract(name)
		} else if err != nil {
			return fmt.Errorf("looking up claim %s: %w", name, err)
		}
	}
	return nil
}
