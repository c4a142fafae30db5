package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seedCount = flag.Uint64("seeds", 1, "how many seeds to run")
)

// patience is the deadline of every wait. It outlasts the three minutes for which a shortage is avoided.
const patience = 7 * time.Minute

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	m.Run()
}

// run is one seed on a sandbox of its own.
type run struct {
	*sandboxtest.Sandbox
	t        *testing.T
	seed     uint64
	kube     client.Client
	recorder *Recorder
}

func forEachSeed(t *testing.T, test func(*run)) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			// EC2 lists a new instance only after a while, which is when a lost reply is most dangerous.
			delays := awssim.Delays{PendingSeconds: 0.5, ShutdownSeconds: 1, InstanceSeconds: 2}
			s := sandboxtest.Start(t, sandbox.Options{BootTime: 2 * time.Second, AWS: awssim.Config{Seed: seed, Delays: delays}})
			r := &run{Sandbox: s, t: t, seed: seed, kube: s.Kube(t)}
			r.recorder = Record(t.Context(), s.Sandbox, r.kube.Scheme())
			t.Cleanup(r.keepLogs)
			test(r)
		})
	}
}

// dice are the seed's own for one purpose, so that timing elsewhere cannot change what they roll.
func (r *run) dice(purpose int) *rand.Rand { return rand.New(rand.NewPCG(r.seed, uint64(purpose))) }

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

func (r *run) logf(format string, args ...any) {
	r.t.Helper()
	r.t.Log(time.Now().UTC().Format(TimeFormat), fmt.Sprintf(format, args...))
}

func (r *run) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *run) eventually(what string, check func() error) {
	r.t.Helper()
	sandboxtest.Eventually(r.t, patience, what, check)
}

// ambush returns as soon as count has risen by the given amount, or else when over says so.
func ambush(count func() int, rise int, over func() bool) {
	for target := count() + rise; count() < target && !over(); {
		time.Sleep(3 * time.Millisecond)
	}
}

// keepLogs saves a failed run's logs where go test -artifacts keeps them.
func (r *run) keepLogs() {
	if !r.t.Failed() {
		return
	}
	var calls strings.Builder
	for _, call := range r.AWS.Calls() {
		fmt.Fprintln(&calls, call.Time.UTC().Format(TimeFormat), call.Action, call.Fault, call.Error)
	}
	r.must(os.CopyFS(r.t.ArtifactDir(), os.DirFS(r.LogDir())))
	r.must(os.WriteFile(filepath.Join(r.t.ArtifactDir(), "aws.log"), []byte(calls.String()), 0o600))
}
