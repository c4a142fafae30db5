package install

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// poll calls look at once, and then ever less often, until it is done, fails or ctx ends.
func poll(ctx context.Context, look wait.ConditionWithContextFunc) error {
	backoff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 1.5, Cap: time.Second, Steps: math.MaxInt}
	return backoff.DelayFunc().Until(ctx, true, true, look)
}

// errTimeout marks a wait that ran out of time.
var errTimeout = errors.New("timed out")

// await calls look until it has nothing left to wait for. It rides out an API server that is briefly away, and on
// timeout names what it was still waiting for.
func (c *Cluster) await(ctx context.Context, look func() (waitingFor string, err error)) error {
	last := "the API server"
	var failure error
	ended := poll(ctx, func(context.Context) (bool, error) {
		waitingFor, err := look()
		switch err = c.explain(err); {
		case err == nil:
			last = waitingFor
			return waitingFor == "", nil
		case ctx.Err() != nil, outOfTime(ctx):
		case errors.Is(err, ErrUnreachable), errors.Is(err, ErrForbidden):
			if _, gone := describe(ctx, c.aws, c.Name); errors.Is(gone, ErrNoCluster) {
				failure = gone
			} else if errors.Is(err, ErrForbidden) {
				failure = err
			}
			last = fmt.Sprintf("the API server (%v)", err)
		case apierrors.IsConflict(err), apierrors.IsTooManyRequests(err), apierrors.IsInternalError(err):
			last = fmt.Sprintf("the API server (%v)", err)
		default:
			failure = err
		}
		return failure != nil, nil
	})
	if ended != nil {
		return fmt.Errorf("%w waiting for %s", errTimeout, last)
	}
	return failure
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
