package takeover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/types"

	"joiner.dev/joiner/provider/install"
)

// giveUp undoes a handover that failed, as far as that leaves the cluster with an autoscaler. applied is what the
// handover last applied of Joiner. wasLegacy says that it found CRDs with v1beta1.
func (t *Takeover) giveUp(ctx context.Context, applied install.Controller, previous *install.Controller, wasLegacy bool) (Stage, error) {
	var s survey
	err := persist(ctx, func() (err error) {
		if s.crds, err = t.foreignCRDs(ctx); err == nil {
			s.controllers, _, err = t.controllers(ctx)
		}
		return err
	})
	stopped := slices.DeleteFunc(slices.Clone(s.controllers), func(old karpenter) bool { return !old.Stopped })
	untouched := err == nil && len(stopped) == 0 && len(s.controllers) > 0
	restorable := err == nil && len(stopped) > 0 && s.karpenterCanRun(wasLegacy)
	stage := Stranded
	if !applied.Observes() {
		if stage = Installed; !restorable && !untouched {
			return stage, err
		}
	}
	if err := errors.Join(err, t.withdraw(ctx, applied, previous)); err != nil {
		return stage, err
	}
	switch {
	case untouched:
		return Untouched, nil
	case !restorable:
		return Stranded, nil
	}
	if err := t.restore(ctx, stopped); err != nil {
		return Stranded, err
	}
	return Restored, nil
}

// karpenterCanRun is false once the CRDs of a release that needs v1beta1 have begun to move.
func (s *survey) karpenterCanRun(wasLegacy bool) bool {
	if slices.ContainsFunc(s.crds, (*crd).bridged) {
		return false
	}
	return s.crds.legacy() || !s.before(1, 1) && (s.version() != nil || !wasLegacy)
}

// withdraw removes Joiner's controller, or puts back the observer that ran before.
func (t *Takeover) withdraw(ctx context.Context, applied install.Controller, previous *install.Controller) error {
	if err := t.cluster.UninstallController(ctx, applied); err != nil || previous == nil || !previous.Observes() {
		return err
	}
	return t.cluster.RestoreController(ctx, *previous, applied)
}

// restore gives Karpenter its service account, its lease and its replicas again.
func (t *Takeover) restore(ctx context.Context, stopped []karpenter) error {
	if err := t.HandBack(ctx); err != nil {
		return err
	}
	for _, old := range stopped {
		replicas, err := strconv.Atoi(old.deployment.Annotations[install.StoppedAnnotation])
		if err != nil {
			return fmt.Errorf("%s: its annotation %s is not a number of replicas; scale it up yourself", old, install.StoppedAnnotation)
		}
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}},"spec":{"replicas":%d}}`, install.StoppedAnnotation, replicas)
		err = persist(ctx, func() error {
			err := t.returnAccount(ctx, old)
			if err == nil {
				_, err = t.cluster.Typed.AppsV1().Deployments(old.Namespace).Patch(ctx, old.Name, types.MergePatchType, patch, patching)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", old, err)
		}
	}
	return nil
}
