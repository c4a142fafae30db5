package takeover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/settings"
	"joiner.dev/joiner/provider/install"
)

// restoreTimeout is allowed on top of the caller's deadline, since the failure may be that it passed.
const restoreTimeout = 3 * time.Minute

// Stage is how far a handover got before it ended.
type Stage int

const (
	// Untouched is a failure before Karpenter was stopped. Nothing of this attempt is left.
	Untouched Stage = iota
	// Restored is a later failure, after which Joiner was removed and Karpenter scaled up again.
	Restored
	// Stranded is a failure that left Karpenter stopped and Joiner not installed.
	Stranded
	// Installed means that Joiner's controller is in place, though after an error it is not ready.
	Installed
)

// Handover is the result of Replace.
type Handover struct {
	Result
	install.Outcome
	Stage Stage
}

// Replace puts Joiner's controller in Karpenter's place. The controller first runs as an observer, and Karpenter is
// stopped only once that is ready. previous is the controller that is installed, or nil.
func (t *Takeover) Replace(ctx context.Context, wanted install.Controller, previous *install.Controller) (Handover, error) {
	var h Handover
	s, err := t.check(ctx)
	if err != nil {
		return h, err
	}
	trial, err := s.trial(wanted)
	if err != nil {
		return h, err
	}
	applied := trial
	if err = t.try(ctx, trial, previous); err == nil {
		h.Result, err = t.Run(ctx)
	}
	if err == nil {
		// Karpenter's release may lack some of the CRDs.
		err = t.cluster.InstallCRDs(ctx)
	}
	if err == nil {
		err = errors.Join(t.cluster.SetManaged(ctx, false), t.Admit(ctx, wanted))
	}
	if err == nil {
		applied, h.Stage = wanted, Installed
		applied.SharedAccount = trial.SharedAccount
		if h.Outcome, err = t.cluster.InstallController(ctx, wanted, nil); err == nil {
			return h, nil
		}
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), restoreTimeout)
	defer cancel()
	stage, restoring := t.giveUp(ctx, applied, previous, s.crds.legacy())
	if h.Stage = stage; restoring != nil {
		err = errors.Join(err, fmt.Errorf("going back to Karpenter: %w", restoring))
	}
	return h, err
}

// try leaves half of the time for what follows the trial.
func (t *Takeover) try(ctx context.Context, trial install.Controller, previous *install.Controller) error {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	if err := t.cluster.TryController(ctx, trial, previous); err != nil {
		return fmt.Errorf("trying Joiner as an observer: %w", err)
	}
	return nil
}

// trial is the observer that shows whether wanted would work. It has no record, so that nothing takes it for an installation.
func (s *survey) trial(wanted install.Controller) (install.Controller, error) {
	checks := settings.Trial{Classes: s.workingClasses(), Idle: !s.observable()}
	text, err := json.Marshal(checks)
	trial := wanted.Observer()
	trial.Record, trial.Replicas, trial.Monitor = "", 1, nil
	trial.Env[settings.TrialVariable] = string(text)
	if trial.HostNetwork {
		// Karpenter may hold the usual ports on every node that would do.
		trial.Env["METRICS_PORT"], trial.Env["HEALTH_PROBE_PORT"] = "28080", "28081"
	}
	trial.SharedAccount = slices.ContainsFunc(s.controllers, func(old karpenter) bool { return old.runsAs(wanted) })
	return trial, err
}

// observable is false while the objects are not served as v1, or only through Karpenter's conversion webhook.
func (s *survey) observable() bool {
	return s.unreadable == nil && !s.crds.legacy() && !slices.ContainsFunc(install.ObservedKinds(), s.lacks)
}

// workingClasses returns the classes that Karpenter has resolved, one for each set of selectors. A class that launches
// nothing today is no reason to stop.
func (s *survey) workingClasses() (found []*awsv1.EC2NodeClass) {
	stored := byName(s.stored[install.NodeClass])
	for _, o := range s.next.objects[install.NodeClass] {
		class, err := typed[awsv1.EC2NodeClass](o)
		if err != nil || stored[class.Name] == nil || !resolved(stored[class.Name]) {
			continue
		}
		selectors := &awsv1.EC2NodeClass{ObjectMeta: metav1.ObjectMeta{Name: class.Name}, Spec: awsv1.EC2NodeClassSpec{
			AMIFamily: class.Spec.AMIFamily, AMISelectorTerms: class.Spec.AMISelectorTerms,
			SubnetSelectorTerms: class.Spec.SubnetSelectorTerms, SecurityGroupSelectorTerms: class.Spec.SecurityGroupSelectorTerms,
			CapacityReservationSelectorTerms: class.Spec.CapacityReservationSelectorTerms, PlacementGroupSelector: class.Spec.PlacementGroupSelector,
		}}
		for _, image := range class.Status.AMIs {
			selectors.Status.AMIs = append(selectors.Status.AMIs, awsv1.AMI{ID: image.ID})
		}
		if !slices.ContainsFunc(found, func(other *awsv1.EC2NodeClass) bool { return reflect.DeepEqual(selectors.Spec, other.Spec) }) {
			found = append(found, selectors)
		}
	}
	return found
}

func resolved(class *object) bool {
	unready := slices.ContainsFunc(at[[]any](class, "status.conditions"), func(item any) bool {
		condition, _ := item.(map[string]any)
		return condition["type"] == "Ready" && condition["status"] == "False"
	})
	return !unready && class.GetDeletionTimestamp() == nil && has(class, "status.amis") && has(class, "status.subnets") && has(class, "status.securityGroups")
}
