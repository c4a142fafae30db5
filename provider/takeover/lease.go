package takeover

import (
	"cmp"
	"context"
	"math"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/internal/settings"
	"joiner.dev/joiner/provider/install"
)

// A fence holds Karpenter's lease for good. Whatever scales its Deployment up again, its pods never lead.
const (
	fenceHolder = "joiner-takeover"
	fenceLabel  = "joiner.dev/fence"
)

func leaseOf(deployment *appsv1.Deployment) types.NamespacedName {
	return leaseIn(deployment.Namespace, environment(deployment))
}

func leaseIn(namespace string, env map[string]string) types.NamespacedName {
	return types.NamespacedName{
		Namespace: cmp.Or(env["LEADER_ELECTION_NAMESPACE"], namespace),
		Name:      cmp.Or(env["LEADER_ELECTION_NAME"], settings.DefaultLease),
	}
}

func (t *Takeover) fence(ctx context.Context, name types.NamespacedName) error {
	leases := t.cluster.Typed.CoordinationV1().Leases(name.Namespace)
	lease, err := leases.Get(ctx, name.Name, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if missing {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
	} else if err != nil || ptr.Deref(lease.Spec.HolderIdentity, "") == fenceHolder {
		return err
	}
	lease.Labels = with(lease.Labels, fenceLabel, "true")
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: new(fenceHolder), LeaseDurationSeconds: new(int32(math.MaxInt32)), RenewTime: new(metav1.NowMicro()),
	}
	if missing {
		_, err = leases.Create(ctx, lease, creating)
	} else {
		_, err = leases.Update(ctx, lease, writing)
	}
	return err
}

// Admit clears the way for Joiner's controller: it frees the controller's lease if a takeover holds that, and borrows
// its service account if a stopped Karpenter ran under it. Where there was no takeover it writes nothing.
func (t *Takeover) Admit(ctx context.Context, controller install.Controller) error {
	return persist(ctx, func() error {
		if err := t.borrowAccount(ctx, controller); err != nil {
			return err
		}
		ours := leaseIn(controller.Namespace, controller.Env)
		return t.liftFences(ctx, func(lease *coordinationv1.Lease) bool {
			return lease.Namespace == ours.Namespace && lease.Name == ours.Name
		})
	})
}

func (t *Takeover) liftFences(ctx context.Context, chosen func(*coordinationv1.Lease) bool) error {
	coordination := t.cluster.Typed.CoordinationV1()
	leases, err := coordination.Leases("").List(ctx, metav1.ListOptions{LabelSelector: fenceLabel})
	if err != nil {
		return err
	}
	for _, lease := range leases.Items {
		if ptr.Deref(lease.Spec.HolderIdentity, "") == fenceHolder && chosen(&lease) {
			if err := coordination.Leases(lease.Namespace).Delete(ctx, lease.Name, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion)); err != nil {
				return err
			}
		}
	}
	return nil
}
