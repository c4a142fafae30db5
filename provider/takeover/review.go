package takeover

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

// Report is the account of a takeover that a plan gives. Every entry is a sentence or a few.
type Report struct {
	// Changes are what Run would write, in order.
	Changes  []string
	Blockers []string
	// Differences are the ways in which the cluster will behave otherwise than under Karpenter.
	Differences []string
	// Drifting has an entry for each node that Joiner would replace.
	Drifting []Drifting
}

// Review writes nothing. It returns nil if there is nothing to take over.
func (t *Takeover) Review(ctx context.Context) (*Report, error) {
	s, err := t.survey(ctx)
	if err != nil || !s.pending() {
		return nil, err
	}
	return t.report(ctx, s), nil
}

func (t *Takeover) report(ctx context.Context, s *survey) *Report {
	r := &Report{Changes: s.changes(), Blockers: s.blockers(), Drifting: s.drifting()}
	r.Differences = slices.Concat(t.roleNotes(ctx, s), s.differences(), t.podNotes(ctx, s), t.hazards(ctx, s), s.unchecked)
	return r
}

// roleNotes are no blockers yet: the same apply may make the role or change it.
func (t *Takeover) roleNotes(ctx context.Context, s *survey) []string {
	faults, err := t.roleFaults(ctx, s)
	if len(faults) > 0 {
		return []string{faults[0] + " Unless this apply does that, it stops before Karpenter is touched."}
	}
	var identities []string
	for _, identity := range s.identities() {
		identities = append(identities, identity.String())
	}
	if len(identities) == 0 || err == nil && t.ControllerRole != "" {
		return nil
	}
	note := "The controller's role must be allowed to pass " + strings.Join(identities, ", ") + "."
	if err != nil {
		note += fmt.Sprintf(" That could not be checked (%s), and is tried again at apply.", infra.Explain(err))
	}
	return []string{note}
}

func (s *survey) changes() []string {
	var list []string
	add := func(format string, args ...any) { list = append(list, fmt.Sprintf(format, args...)) }
	if s.id != "" {
		add("The takeover %s was interrupted, and is resumed.", s.id)
	}
	if untagged := len(slices.DeleteFunc(slices.Clone(s.instances), func(i instance) bool { return i.tags[clusterTag] != "" })); untagged > 0 {
		add("Instances get the tag %s: %d of %d.", clusterTag, untagged, len(s.instances))
	}
	if s.observable() {
		add("Joiner first runs as an observer. Karpenter is stopped only once that is ready and has resolved the classes, and is scaled up again if Joiner then fails.")
	} else {
		add("Joiner first starts beside Karpenter, which is stopped only once Joiner is ready and has resolved the classes. Once the CRDs have moved, a release before 1.1 cannot run again.")
	}
	add("The old CRDs, Deployment, pools, classes and claims are saved in Secrets in %s.", SavedNamespace)
	for _, controller := range s.controllers {
		add("%s is scaled to zero. Nothing launches nodes from then until Joiner's controller is ready.", controller)
	}
	for _, r := range s.releases() {
		add("The Helm release %s gives up any CRD, pool or class that it has, so that uninstalling it deletes none.", r)
	}
	if s.unreadable != nil {
		add("The objects are converted without Karpenter's webhook. Until then %v. So this plan cannot review them; the apply does, and prints what it finds.", s.unreadable)
	} else if s.crossing() {
		add("Pools (%d), classes (%d) and claims (%d) are stored again as v1, with no webhook. Their owner references and those of Nodes follow, and compatibility annotations go.",
			len(s.stored[install.NodePool]), len(s.stored[install.NodeClass]), len(s.stored[install.NodeClaim]))
	}
	for _, split := range s.next.splits {
		add("%s is made from %s, for the kubelet settings of %s. Add it to your manifests.", install.Title(split.Class), split.From, phrase.Some(split.Pools))
	}
	for _, crd := range s.crds {
		var extras string
		if stored := crd.storedVersions(); crd.core() && slices.Contains(stored, betaVersion) {
			extras += fmt.Sprintf(" Its stored versions go from %s to v1.", strings.Join(stored, " and "))
		}
		if at[string](crd.object, "spec.conversion.strategy") == "Webhook" {
			extras += " Its conversion webhook is removed."
		}
		add("CRD %s is updated in place.%s", crd.GetName(), extras)
	}
	return list
}

// retirement returns the commands that remove what is left of Karpenter. It names no release that may be another
// product's, such as one that holds all of a platform's CRDs.
func (s *survey) retirement() []string {
	var commands []string
	var releases []release
	for _, controller := range s.controllers {
		if releases = append(releases, releasesOf(controller.deployment)...); len(releasesOf(controller.deployment)) == 0 {
			commands = append(commands, fmt.Sprintf("kubectl delete deployment %s --namespace %s", controller.Name, controller.Namespace))
		}
	}
	for _, r := range s.withCRDHolders(releasesOf(s.owners()...)) {
		_, recorded := s.records[r]
		switch others := s.bystanders(r); {
		case !slices.Contains(releases, r) && !strings.Contains(r.name, "karpenter"):
		case !recorded:
			commands = append(commands, fmt.Sprintf("# The release %s has no record in a Secret or ConfigMap. If Helm keeps one elsewhere, an uninstall deletes any CRD that it lists.", r))
		case len(others) > 0:
			commands = append(commands, fmt.Sprintf("# The release %s also has %s. Take Karpenter out of its chart instead of uninstalling it.", r, phrase.Some(others)))
		default:
			commands = append(commands, fmt.Sprintf("helm uninstall %s --namespace %s", r.name, r.namespace))
		}
	}
	return commands
}
