package install

import (
	"errors"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
)

func TestASlowAnswerIsStillAnAnswer(t *testing.T) {
	for answer, want := range map[string]error{"": nil, "a CRD": errTimeout} {
		err := new(Cluster).awaitBriefly(t.Context(), time.Nanosecond, func() (string, error) {
			time.Sleep(time.Millisecond)
			return answer, nil
		})
		if !errors.Is(err, want) {
			t.Errorf("after the answer %q, got %v", answer, err)
		}
	}
}

func TestAnApplyThatTimesOutIsRepeated(t *testing.T) {
	server, pool := fake.NewSimpleDynamicClient(runtime.NewScheme()), Named(NodePool, "", "web")
	server.PrependReactor("patch", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return true, pool, nil })
	busy := true
	server.PrependReactor("patch", "*", func(clienttesting.Action) (handled bool, _ runtime.Object, _ error) {
		handled, busy = busy, false
		return handled, nil, apierrors.NewTimeoutError("busy", 0)
	})
	if _, err := (&Cluster{Dynamic: server}).Apply(t.Context(), pool); err != nil || busy {
		t.Errorf("got %v", err)
	}
}
