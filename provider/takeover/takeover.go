// Package takeover adopts a running Karpenter, 0.33 or later, without replacing a node. It knows nothing of Terraform.
//
// No progress is recorded outside the cluster. Each step reads what is there and writes only what is missing, and
// Karpenter's CRDs become ours last, so a run that is cut off anywhere is finished by the next.
package takeover

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

// idAnnotation holds the id of a takeover on Karpenter's CRDs while it is under way. The same key labels what it saved.
const idAnnotation = "joiner.dev/takeover"

// Takeover works on one cluster.
type Takeover struct {
	// ControllerRole, if set, is the ARN of the role under which Joiner's controller will run.
	ControllerRole string

	cluster *install.Cluster
	aws     *infra.Clients
}

// New makes no call.
func New(cluster *install.Cluster) *Takeover {
	return &Takeover{cluster: cluster, aws: cluster.AWS()}
}

// Result is what Run has to tell. It is zero if there was nothing to take over.
type Result struct {
	// Saved is the label selector of the Secrets in SavedNamespace that hold the old objects.
	Saved string
	// Retire has a command for each Helm release or Deployment that can now be removed, and a shell comment for a
	// release that must not be.
	Retire []string
	// Late is the review of objects that could not be read until their CRDs had been changed.
	Late *Report
}

// Blocked lists what must be put right before a takeover can go on.
type Blocked []string

func (b Blocked) Error() string { return "this stands in the way:\n  - " + strings.Join(b, "\n  - ") }

// Status says who runs the cluster.
type Status struct {
	// Pending is true until Karpenter is stopped and every CRD is ours.
	Pending bool
	// Karpenter is true while a Deployment of it exists, stopped or not.
	Karpenter bool
	// JoinerActs is true if Joiner's controller is ready and does more than observe.
	JoinerActs bool
}

// Status writes nothing.
func (t *Takeover) Status(ctx context.Context) (Status, error) {
	foreign, err := t.foreignCRDs(ctx)
	if err != nil {
		return Status{}, err
	}
	status := Status{Pending: len(foreign) > 0}
	controllers, err := t.cluster.Controllers(ctx)
	for _, found := range controllers {
		if found.Joiner {
			status.JoinerActs = status.JoinerActs || found.Acting
		} else {
			status.Karpenter, status.Pending = true, status.Pending || !found.Stopped
		}
	}
	return status, err
}

// Check returns the error that Run would before its first write.
func (t *Takeover) Check(ctx context.Context) error {
	_, err := t.check(ctx)
	return err
}

func (t *Takeover) check(ctx context.Context) (*survey, error) {
	s, err := t.survey(ctx)
	if err != nil || !s.pending() {
		return s, err
	}
	if blockers := append(s.blockers(), t.awaitRole(ctx, s)...); len(blockers) > 0 {
		return s, Blocked(blockers)
	}
	return s, s.recordsErr
}

// Run stops Karpenter and makes its CRDs and objects ours. If it fails before its first write, the result is zero.
func (t *Takeover) Run(ctx context.Context) (Result, error) {
	var result Result
	s, err := t.check(ctx)
	if err != nil || !s.pending() {
		return result, err
	}
	if s.id == "" {
		s.id = time.Now().UTC().Format("20060102-150405")
	}
	result.Saved, result.Retire = idAnnotation+"="+s.id, s.retirement()

	steps := []struct {
		doing string
		do    func(context.Context, *survey) error
	}{
		// Karpenter ignores the tags, and a missing permission shows while it is still running.
		{"tagging instances", func(ctx context.Context, s *survey) error { return t.retag(ctx, s.stored[install.NodeClaim]) }},
		{"marking the CRDs", t.markCRDs},
		{"saving the installation", t.saveInstallation},
		{"stopping Karpenter", func(ctx context.Context, _ *survey) error { return t.StopKarpenter(ctx) }},
		// Up to here, scaling Karpenter up again restores any release.
		{"removing the conversion webhook", t.openBridge},
		{"removing Karpenter's admission webhooks", t.removeWebhooks},
		{"reviewing the objects", func(ctx context.Context, s *survey) error {
			if s.unreadable == nil {
				return nil
			}
			late, err := t.survey(ctx)
			if err == nil {
				s.stored, result.Late = late.stored, t.report(ctx, late)
			}
			return err
		}},
		{"saving the objects", t.saveObjects},
		{"taking the CRDs out of their Helm release", t.leaveReleases},
		{"protecting pods", t.protectPods},
		{"rewriting the objects", t.rewrite},
		{"withdrawing v1beta1", t.closeBridge},
		// Someone may have written v1beta1 for as long as it was served.
		{"storing every object as v1", t.rewrite},
		{"trimming the stored versions", t.trimStoredVersions},
		{"replacing the CRDs", t.replaceCRDs},
	}
	for _, step := range steps {
		if err := persist(ctx, func() error { return step.do(ctx, s) }); err != nil {
			return result, fmt.Errorf("%s: %w", step.doing, err)
		}
	}
	return result, nil
}

// RequireCurrent fails while the cluster's CRDs are those of a Karpenter that has v1beta1, whose objects may not read
// as what they will be.
func (t *Takeover) RequireCurrent(ctx context.Context) error {
	found, err := t.foreignCRDs(ctx)
	if err == nil && found.legacy() {
		err = errors.New("the cluster's CRDs still have v1beta1. Apply the takeover first, which converts the objects, and import them afterwards")
	}
	return err
}
