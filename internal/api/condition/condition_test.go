package condition_test

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/bufferv1beta1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestReadyFollowsItsDependents(t *testing.T) {
	pool := &v1.NodePool{}
	expect := func(status metav1.ConditionStatus, reason, message string) {
		t.Helper()
		if got := condition.Get(pool, condition.Ready); got.Status != status || got.Reason != reason || got.Message != message {
			t.Fatalf("Ready is %+v, want %s, %s, %q", got, status, reason, message)
		}
	}
	condition.SetTrue(pool, v1.ConditionValidationSucceeded, start)
	expect(metav1.ConditionUnknown, condition.ReasonReconcilingDependents, "NodeClassReady=Unknown")
	if got := condition.Get(pool, v1.ConditionNodeClassReady).Reason; got != condition.ReasonAwaitingReconciliation {
		t.Errorf("an untouched dependent has the reason %s", got)
	}
	condition.SetFalse(pool, v1.ConditionNodeClassReady, "NodeClassNotFound", "", start)
	expect(metav1.ConditionFalse, condition.ReasonUnhealthyDependents, "NodeClassReady=False")
	condition.SetTrue(pool, v1.ConditionNodeClassReady, start)
	condition.SetFalse(pool, v1.ConditionNodeRegistrationHealthy, "RegistrationFailed", "", start)
	expect(metav1.ConditionTrue, condition.Ready, "")
}

func TestTransitionTimeMovesOnlyWithTheStatus(t *testing.T) {
	claim := &v1.NodeClaim{}
	condition.SetTrue(claim, v1.ConditionLaunched, start)
	later := start.Add(time.Hour)
	if condition.SetTrue(claim, v1.ConditionLaunched, later) {
		t.Error("repeating a condition reported a change")
	}
	claim.Generation++
	if condition.IsCurrent(claim, v1.ConditionLaunched) || !condition.SetTrue(claim, v1.ConditionLaunched, later) || !condition.IsCurrent(claim, v1.ConditionLaunched) {
		t.Error("a new generation was not recorded")
	}
	if got := condition.Get(claim, v1.ConditionLaunched).LastTransitionTime.Time; !got.Equal(start) {
		t.Errorf("the transition time moved to %v", got)
	}
}

func TestLongMessagesAreCutToTheSchemasLimit(t *testing.T) {
	buffer := &bufferv1beta1.CapacityBuffer{}
	condition.SetFalse(buffer, bufferv1beta1.ConditionProvisioning, "Why", strings.Repeat("€", 20000), start)
	if got := buffer.Status.Conditions; len(got) != 1 || len(got[0].Message) != 32766 || !utf8.ValidString(got[0].Message) {
		t.Errorf("got %d conditions, the first with a message of %d bytes", len(got), len(got[0].Message))
	}
}
