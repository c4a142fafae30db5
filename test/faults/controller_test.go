package faults

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/sandbox/awssim"
)

func TestControllerSurvivesFaults(t *testing.T) {
	forEachSeed(t, func(r *run) {
		rules := newRules()
		(&workspace{run: r, dir: r.InitModule(r.t, pools(rules))}).terraform("apply", "-auto-approve")
		s := &storm{load: startLoad(r, rules), rules: rules}
		defer s.report()
		s.eventually("the first pods to run", s.allRunning)
		s.fillSmallPool()

		dice := s.dice(0)
		s.drift(spotPool, dice)
		for _, i := range dice.Perm(len(faults)) {
			s.awaitLeader()
			faults[i](s, s.dice(1+i))
			time.Sleep(time.Duration(dice.IntN(2000)) * time.Millisecond)
		}

		// The last job shows that the controller still launches, and gives the last faults their calls.
		s.scale(s.web, 3)
		s.newJob(1)
		drifted := time.Now()
		s.eventually("the run to have tried every rule and met every fault", func() error {
			err := s.thorough()
			// Spot notices may have taken every node that the first drift was to replace.
			if since := time.Since(drifted); err != nil && (since > time.Minute || since > 10*time.Second && !s.drifting(spotPool)) {
				s.drift(spotPool, dice)
				drifted = time.Now()
			}
			return err
		})
		s.logf("the faults stop")
		s.AWS.ClearFaults()
		s.Nodes.ClearFaults()
		s.awaitRecovery()
	})
}

// drifting reports whether the pool may still have a node to replace.
func (s *storm) drifting(pool string) bool {
	var claims v1.NodeClaimList
	err := s.kube.List(s.t.Context(), &claims, client.MatchingLabels{v1.LabelNodePool: pool})
	return err != nil || slices.ContainsFunc(claims.Items, func(claim v1.NodeClaim) bool { return condition.IsTrue(&claim, v1.ConditionDrifted) })
}

func (s *storm) verdict() Verdict {
	history, _, err := s.recorder.Now(s.t.Context())
	s.must(err)
	return Judge(history, s.rules)
}

func (s *storm) report() {
	verdict := s.verdict()
	s.logf("%d instances launched and %d terminated, %d nodes disrupted, %d guarded pods evicted; calls hit: %v",
		verdict.Launched, verdict.Terminated, verdict.Disrupted, verdict.Evicted, s.hits())
	for _, violation := range verdict.Violations {
		s.t.Error(violation)
	}
}

// hits counts the calls to AWS that each kind of fault has broken.
func (s *storm) hits() map[awssim.FaultKind]int {
	hits := map[awssim.FaultKind]int{awssim.Throttle: 0, awssim.Timeout: 0, awssim.LoseReply: 0, awssim.Fail: 0}
	for _, call := range s.AWS.Calls() {
		if call.Fault != "" {
			hits[call.Fault]++
		}
	}
	return hits
}

// thorough keeps a run in which nothing happened from passing.
func (s *storm) thorough() error {
	for kind, calls := range s.hits() {
		if calls == 0 {
			return fmt.Errorf("no call has met the fault %q", kind)
		}
	}
	if verdict := s.verdict(); min(verdict.Terminated, verdict.Disrupted, verdict.Evicted, verdict.Surged) == 0 {
		return fmt.Errorf("so far: %+v", verdict)
	}
	return nil
}

// awaitRecovery waits for all that the faults left unfinished, and then for every pod. Drift and
// consolidation go on meanwhile, so what starts afterwards is left to the judge.
func (s *storm) awaitRecovery() {
	var open sets.Set[string]
	s.eventually("the cluster to recover", func() error {
		now, err := s.unfinished()
		if err != nil {
			return err
		}
		if open == nil {
			open = now
		}
		for _, finished := range sets.List(open.Difference(now)) {
			s.logf("no longer: %s", finished)
		}
		if open = open.Intersection(now); open.Len() > 0 {
			return fmt.Errorf("%q", sets.List(open))
		}
		return s.allRunning()
	})
}

func (s *storm) unfinished() (sets.Set[string], error) {
	var claims v1.NodeClaimList
	var nodes corev1.NodeList
	err := errors.Join(s.kube.List(s.t.Context(), &claims), s.kube.List(s.t.Context(), &nodes, client.HasLabels{v1.LabelNodePool}))
	unfinished, steady := sets.New[string](), sets.New[string]()
	for _, claim := range claims.Items {
		if claim.DeletionTimestamp != nil {
			unfinished.Insert("claim " + claim.Name + " is being deleted")
		} else if !condition.IsTrue(&claim, v1.ConditionReady) {
			unfinished.Insert("claim " + claim.Name + " is not Ready")
		} else if !s.rules.Warned.Has(InstanceOf(&claim)) {
			steady.Insert(InstanceOf(&claim), claim.Status.NodeName)
		}
	}
	for _, instance := range s.AWS.Instances() {
		if !steady.Has(instance.ID) {
			unfinished.Insert("instance " + instance.ID + " has been warned, or has no Ready claim")
		}
	}
	for _, node := range nodes.Items {
		disrupted := v1.DisruptedTaint()
		if !steady.Has(node.Name) || slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&disrupted) }) {
			unfinished.Insert("node " + node.Name + " is tainted for removal, or has no Ready claim")
		}
	}
	return unfinished, err
}
