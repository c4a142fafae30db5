package nodeclaim

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/kube"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/provisioning"
)

// lookInterval is how often EC2 is asked about an instance that has no Ready node.
const lookInterval = 15 * time.Second

// checkAlive removes a claim whose instance is gone or will never be of use. node is nil unless the
// claim has a registered one. A Node that is Ready outweighs anything EC2 says.
func (p *pass) checkAlive(ctx context.Context, node *corev1.Node) (time.Duration, error) {
	now := p.svc.Clock.Now()
	registered := p.is(v1.ConditionRegistered)
	if !registered {
		p.booting = p.claim
	}
	if node != nil {
		p.nodeMissingSince = time.Time{}
		if eligibility.Ready(node) {
			p.nextLook = time.Time{}
			return 0, nil
		}
	} else if registered && p.nodeMissingSince.IsZero() {
		p.nodeMissingSince = now
	}
	if now.Before(p.nextLook) {
		return p.nextLook.Sub(now), nil
	}
	// Looks that fall on the same instant share one call.
	p.nextLook = now.Truncate(lookInterval).Add(lookInterval)

	instance, err := p.instance(ctx, p.claim)
	gone := ec2.Ended(instance, err)
	_, invalidID := ec2.InstanceID(p.claim.Status.ProviderID)
	switch {
	case gone && registered:
		return 0, kube.DeleteClaim(ctx, p.svc, p.claim, "garbage_collected", model.Because(model.CauseInstanceTerminated, "something other than Joiner terminated the instance"), false)
	case gone:
		return 0, p.giveUp(ctx, "garbage_collected", p.bootFailure(p.claim, instance))
	case registered && node == nil && (invalidID != nil || now.Sub(p.nodeMissingSince) >= provisioning.RegistrationTimeout):
		if err := p.svc.Reader.Get(ctx, client.ObjectKey{Name: p.claim.Status.NodeName}, &corev1.Node{}); apierrors.IsNotFound(err) {
			cause := model.Because(model.CauseNodeDeleted, "the Node was deleted by force, and its kubelet did not register again")
			if invalidID != nil {
				cause = model.Because(model.CauseNodeDeleted, "the claim has no Node, and its provider id names no EC2 instance")
			}
			return 0, kube.DeleteClaim(ctx, p.svc, p.claim, "garbage_collected", cause, false)
		}
	case err != nil:
		log.FromContext(ctx).V(1).Info("could not look at the instance", "error", err)
	}
	return p.nextLook.Sub(now), nil
}

func (p *pass) instance(ctx context.Context, claim *v1.NodeClaim) (*ec2.Instance, error) {
	id, err := ec2.InstanceID(claim.Status.ProviderID)
	if err != nil {
		return nil, err
	}
	return p.cloud.Get(ctx, id)
}

// bootFailure explains an instance that ended before it joined; instance is nil if EC2 has no trace of it.
func (p *pass) bootFailure(claim *v1.NodeClaim, instance *ec2.Instance) model.Outcome {
	failure := model.Outcome{Kind: model.NoCapacity, Reason: "InstanceLost"}
	cause := "EC2 gives no reason"
	if instance != nil {
		cause = cmp.Or(instance.StateReason, cause)
		// Neither a person's act nor a fault of EC2's says anything about the next instance.
		if !instance.TerminatedOnRequest() && !strings.Contains(instance.StateReason, "Server.") {
			failure.Kind = model.NeverRegistered
		}
		if fault := p.cloud.ReportBootFailure(instance); fault != "" {
			failure.Scope, cause = model.ClassScope, fault
		}
	}
	failure.Message = fmt.Sprintf("instance %s ended before it joined: %s", claim.Status.ProviderID, cause)
	return failure
}

// postMortem looks at a claim that someone else deleted while it was booting. EC2's own notice of a
// dead instance often comes before the next look, and its cause must still hold back the next launch.
func (p *pass) postMortem(ctx context.Context) {
	if p.booting == nil {
		return
	}
	if instance, err := p.instance(ctx, p.booting); err == nil && instance.Gone() && !instance.TerminatedOnRequest() {
		p.report(ctx, p.booting, p.bootFailure(p.booting, instance))
	}
}
