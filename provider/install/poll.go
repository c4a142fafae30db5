package install

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// pause waits between two looks at the cluster, and reports whether there is time for another.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(time.Second):
		return true
	}
}

// errTimeout marks a wait that ran out of time.
var errTimeout = errors.New("timed out")

// await calls look until it has nothing left to wait for. It rides out an API server that is briefly away, and on
// timeout names what it was still waiting for.
func (c *Cluster) await(ctx context.Context, look func() (waitingFor string, err error)) error {
	last := "the API server"
	for {
		waitingFor, err := look()
		switch err = c.explain(err); {
		case err == nil && waitingFor == "":
			return nil
		case err == nil:
			last = waitingFor
		case ctx.Err() != nil, outOfTime(ctx):
		case errors.Is(err, ErrUnreachable), errors.Is(err, ErrForbidden):
			if _, gone := describe(ctx, c.aws, c.Name); errors.Is(gone, ErrNoCluster) {
				return gone
			}
			if errors.Is(err, ErrForbidden) {
				return err
			}
			last = fmt.Sprintf("the API server (%v)", err)
		case apierrors.IsConflict(err), apierrors.IsTooManyRequests(err), apierrors.IsInternalError(err):
			last = fmt.Sprintf("the API server (%v)", err)
		default:
			return err
		}
		if !pause(ctx) {
			return fmt.Errorf("%w waiting for %s", errTimeout, last)
		}
	}
}

// awaitBriefly is await with a short patience, which only an answer can use up. A slow API server
// says nothing about what is waited for.
func (c *Cluster) awaitBriefly(ctx context.Context, patience time.Duration, look func() (waitingFor string, err error)) error {
	giveUp := time.Now().Add(patience)
	return c.await(ctx, func() (string, error) {
		waitingFor, err := look()
		if err == nil && waitingFor != "" && time.Now().After(giveUp) {
			err = fmt.Errorf("%w waiting for %s", errTimeout, waitingFor)
		}
		return waitingFor, err
	})
}

// outOfTime is true just before the deadline, when client-go's rate limiter already refuses requests.
func outOfTime(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) < 100*time.Millisecond
}
