package ec2

import (
	"context"
	"fmt"
	"time"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2/internal/discover"
)

// AnnotationLaunch is written on a claim before EC2 is called: the fleet's client token, the claim's
// index among the claims of that call, and their number. With it, a controller that starts after a
// crash can repeat the call or find its instances, and each claim takes the one at its index.
const AnnotationLaunch = "joiner.dev/launch"

// launchMemory outlasts the time that a claim is given to launch.
const launchMemory = 10 * time.Minute

type intent struct {
	token        string
	index, count int
}

func (i intent) String() string { return fmt.Sprintf("%s %d/%d", i.token, i.index+1, i.count) }

func recordedIntent(claim *v1.NodeClaim) (i intent, ok bool) {
	_, err := fmt.Sscanf(claim.Annotations[AnnotationLaunch], "%s %d/%d", &i.token, &i.index, &i.count)
	i.index--
	return i, err == nil && i.index >= 0 && i.index < i.count
}

// intentOf prefers our own memory, because the claim may come from a cache that lags.
func (l *Launcher) intentOf(claim *v1.NodeClaim) (intent, bool) {
	if i, ok := l.intents.Get(string(claim.UID)); ok {
		return i, true
	}
	return recordedIntent(claim)
}

// LaunchedFor reports whether the instance came from a call made for a claim that has not recorded
// its instance yet, and so may be that claim's.
func (i *Instance) LaunchedFor(claim *v1.NodeClaim) bool {
	recorded, ok := recordedIntent(claim)
	return ok && claim.Status.ProviderID == "" && i.Tags[tagLaunch] == recorded.token
}

// InstanceOf finds the instance of a claim whose status lacks it, and launches nothing. The error is
// NotFound once it is sure that there is none.
func (l *Launcher) InstanceOf(ctx context.Context, claim *v1.NodeClaim) (*Instance, error) {
	none := failure(NotFound, reasonInstanceNotFound, "no instance was launched for NodeClaim %s", claim.Name)
	i, ok := l.intentOf(claim)
	if !ok {
		return nil, none
	}
	result, err := l.results.Load(i.token, func() (*fleetResult, error) {
		found, err := l.listResult(ctx, i)
		if err != nil || len(found.instances) >= i.count {
			return found, err
		}
		if _, refused := l.refused.Get(i.token); refused && len(found.instances) == 0 {
			// Other claims may yet use the token, so this is no result.
			return nil, none
		}
		return l.settle(i, found)
	})
	if err != nil {
		return nil, err
	}
	if instance, _ := result.instanceAt(i.index, claim); instance != nil {
		return instance, nil
	}
	return nil, none
}

// resume finds what became of an earlier call. If EC2 does not list all its instances, the call is
// repeated under the same token: EC2 then gives the first answer again, or launches for the first
// time, or says that the token was used for a request that differs.
func (l *Launcher) resume(ctx context.Context, request LaunchRequest, i intent) (*fleetResult, error) {
	return l.results.Load(i.token, func() (*fleetResult, error) {
		found, err := l.listResult(ctx, i)
		if err != nil || len(found.instances) >= i.count {
			return found, err
		}
		if len(found.instances) == 0 && l.claimsWaiting(request.Claims(), i) < i.count {
			// The call may never have been made, and would now launch instances that no claim takes.
			if _, refused := l.refused.Get(i.token); refused {
				return found, nil
			}
			return l.settle(i, found)
		}
		r, err := l.fleets.newRequest(ctx, request)
		if IsUnavailable(err) {
			return l.settle(i, found)
		} else if err != nil {
			return nil, err
		}
		defer r.release("")
		result, err := l.send(ctx, r, i.token, i.count)
		if hasCode(err, "IdempotentParameterMismatch") {
			return l.settle(i, found)
		}
		return result, err
	})
}

// claimsWaiting counts the claims that still want an instance of a call. Some may have been deleted since, or
// a crash may have come before they had all recorded it.
func (l *Launcher) claimsWaiting(claims []*v1.NodeClaim, i intent) (count int) {
	for _, claim := range claims {
		if other, ok := l.intentOf(claim); ok && other.token == i.token && claim.DeletionTimestamp == nil {
			count++
		}
	}
	return count
}

// listResult returns the instances of a token that EC2 lists so far, in any state.
func (l *Launcher) listResult(ctx context.Context, i intent) (*fleetResult, error) {
	found := &fleetResult{shortfall: failure(Transient, reasonLaunchFailed, "an interrupted launch gave the claim no instance")}
	err := l.instances.describe(ctx, func(instance *Instance) { found.instances = append(found.instances, instance) }, discover.Filter("tag:"+tagLaunch, i.token))
	return found.sort(), err
}

// settle takes a short list as final only after waiting, since claims take instances by their index
// in the whole list.
func (l *Launcher) settle(i intent, found *fleetResult) (*fleetResult, error) {
	since, _ := l.incompleteSince.Load(i.token, func() (time.Time, error) { return l.clock.Now(), nil })
	if l.clock.Since(since) < settleTime {
		return nil, failure(Transient, reasonUnsettled, "a launch was interrupted, and EC2 lists %d of its %d instances so far", len(found.instances), i.count)
	}
	return found, nil
}
