package takeover

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/provider/evidence"
	"joiner.dev/joiner/provider/install"
)

// parity is the release of Karpenter whose behaviour Joiner has.
const parity = "1.14.1"

// lastingHazards are those of an upgrade to parity that Joiner neither avoids nor deals with.
var lastingHazards = []string{
	"accelerator-names", "al2023-precedence", "bottlerocket-raid", "custom-needs-unregistered-taint", "disruption-taint-renamed",
	"drained-pods-metric", "drift-always-on", "ignored-pods-metric", "metadata-hop-limit", "metric-reasons-snake-case", "metrics-v1",
	"open-reservations-unused", "public-address-unset", "resource-claims-ignored", "status-checks-remove-nodes",
}

// differences are those that the survey shows.
func (s *survey) differences() []string {
	var list []string
	add := func(format string, args ...any) { list = append(list, fmt.Sprintf(format, args...)) }
	for _, tool := range gitOpsTools {
		if slices.ContainsFunc(s.owners(), tool.tracks) {
			add("%s manages Karpenter, and would put its Deployment and CRDs back. Suspend that before you apply.", tool.name)
		}
	}
	for _, controller := range s.controllers {
		if strings.EqualFold(controller.env["DISABLE_LEADER_ELECTION"], "true") || strings.EqualFold(controller.env["LEADER_ELECT"], "false") {
			add("%s runs without leader election, so no lease holds it back: if anything scales it up again, it acts beside Joiner. Remove it soon after the apply.", controller)
		}
	}
	for _, note := range s.next.notes {
		// Expiry is explained once, below.
		if note.Attention && note.Kind != install.NodeClaim.Kind && !strings.HasSuffix(note.Field, "expireAfter") {
			list = append(list, sentence(note.String()))
		}
	}
	if s.crds.legacy() {
		add("v1beta1 is no longer served. Rewrite the manifests that use it with `joiner convert` before anything applies them again.")
	}
	var consolidating, expiring, exposed []*object
	for _, pool := range s.next.objects[install.NodePool] {
		if at[string](pool, "spec.disruption.consolidateAfter") != "Never" && at[string](pool, "spec.disruption.consolidationPolicy") != "WhenEmpty" && !has(pool, "spec.replicas") {
			consolidating = append(consolidating, pool)
		}
		if at[string](pool, "spec.template.spec.expireAfter") != "Never" {
			expiring = append(expiring, pool)
		}
		if annotations := at[map[string]any](pool, "spec.template.metadata.annotations"); s.before(1, 0) && annotations[doNotConsolidate] == "true" && annotations[v1.AnnotationDoNotDisrupt] != "true" {
			exposed = append(exposed, pool)
		}
	}
	if len(consolidating) > 0 {
		add("Joiner may find savings that Karpenter did not, and start to consolidate as soon as it runs, within the budgets of %s. A budget of 0 holds that.", titles(consolidating))
	}
	if len(expiring) > 0 {
		add("Nodes of %s are replaced within budgets up to a day ahead of expireAfter. At that age they are drained, whatever the budgets say.", titles(expiring))
	}
	if len(exposed) > 0 {
		add("New nodes of %s can be consolidated: %s in a pool's template no longer protects them. Write %s there.", titles(exposed), doNotConsolidate, v1.AnnotationDoNotDisrupt)
	}
	if len(s.next.reprieved) > 0 {
		add("Overdue nodes get another lifetime of at most a week, so that they are not all drained at once: %s.", titles(s.next.reprieved))
	}
	if len(s.next.protected) > 0 {
		add("%s gives way to %s, which also holds off drift. It is set on %s; set it in their pools' templates too.", doNotConsolidate, v1.AnnotationDoNotDisrupt, titles(s.next.protected))
	}
	return list
}

// hazards are the changes between the installed release and parity that concern this cluster.
func (t *Takeover) hazards(ctx context.Context, s *survey) []string {
	from := s.version()
	to, _ := compat.ParseVersion(parity)
	switch {
	case from == nil:
		return []string{"No Deployment tells which release of Karpenter this is, so the changes since that release are not listed. The joiner_compatibility data source lists them for any version."}
	case !s.before(to.Segments()[0], to.Segments()[1]+1):
		return []string{fmt.Sprintf("Karpenter %s is newer than %s, whose behaviour Joiner has. What it added is not known.", from, parity)}
	}
	reader := &evidence.Reader{AWS: t.aws, Cluster: t.cluster, Controller: s.controllers[0].FoundController}
	live := reader.Evidence(ctx)
	change := compat.Change{Product: compat.Karpenter, From: compat.Pair{Version: from}, To: compat.Pair{Version: to}}
	findings := compat.Builtin().Review(change, func(source compat.Source) ([]compat.Object, bool) {
		// Karpenter's role has no bearing on Joiner.
		if source == compat.DeniedActions {
			return nil, true
		}
		return live(source)
	})
	var list []string
	for _, finding := range findings {
		if slices.Contains(lastingHazards, finding.ID) {
			// The detail opens with the release that brought the change.
			_, concerns, _ := strings.Cut(finding.Detail, ". ")
			list = append(list, strings.Join(strings.Fields(finding.Summary+". "+concerns+" "+finding.Remedy), " "))
		}
	}
	return list
}
