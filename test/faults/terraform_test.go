package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/process"
)

const wholeModule = `
  cluster_config = { auto_upgrade = false }
  controller     = { replicas = 1 }`

// How many writes an apply and a destroy of it make, roughly.
const applyWrites, destroyWrites = 70, 60

func TestTerraformSurvivesKills(t *testing.T) {
	forEachSeed(t, func(r *run) {
		w, dice := &workspace{run: r, dir: r.InitModule(r.t, wholeModule)}, r.dice(0)
		// Each kill is of the run that resumes the last, so that together they cover all of it.
		killTwice := func(verb string, writes int) {
			first := 1 + dice.IntN(writes)
			// Only a kill near the end may come too late, or the counts above are wrong.
			if !w.kill(verb, first) && first <= writes/2 {
				w.t.Errorf("the %s ended before a kill at write %d of about %d", verb, first, writes)
			}
			w.kill(verb, 1+dice.IntN(writes-first+1))
		}
		before := w.inventory()

		killTwice("apply", applyWrites)
		w.terraform("apply", "-auto-approve")
		w.terraform("plan", "-detailed-exitcode")
		web := deployment("web", "default", 2, "1")
		w.create(web)
		w.eventually("the pods to run", w.allRunning)

		// Every other seed changes its mind about a destroy.
		if r.seed%2 == 1 {
			w.kill("destroy", 1+dice.IntN(destroyWrites))
			w.terraform("apply", "-auto-approve")
			w.terraform("plan", "-detailed-exitcode")
			w.eventually("the pods to run again", w.allRunning)
		}

		killTwice("destroy", destroyWrites)
		w.terraform("destroy", "-auto-approve")
		w.must(w.kube.Delete(w.t.Context(), web))
		if left := w.inAWS(); len(left) > 0 {
			w.t.Errorf("AWS still holds %v", left)
		}
		// Kubernetes collects what the deleted objects owned in its own time.
		w.eventually("the cluster to be as it was", func() error {
			if left := w.inventory().Difference(before); left.Len() > 0 {
				return fmt.Errorf("it still holds %v", sets.List(left))
			}
			return nil
		})
	})
}

// workspace is a run of Terraform.
type workspace struct {
	*run
	dir string
}

func (w *workspace) terraform(verb string, flags ...string) {
	w.t.Helper()
	w.Run(w.t, w.dir, "terraform", append([]string{verb, "-no-color", "-input=false"}, flags...)...)
	w.logf("%s finished", verb)
}

// kill sends SIGKILL to Terraform and its provider just after so many writes, unless they finish first.
func (w *workspace) kill(verb string, writes int) (landed bool) {
	log, err := os.Create(filepath.Join(w.Dir, "terraform.log"))
	w.must(err)
	defer log.Close()
	output := func() string {
		printed, _ := os.ReadFile(log.Name())
		return strings.TrimSpace(string(printed))
	}
	cmd := w.Command(w.t, w.dir, "terraform", verb, "-no-color", "-input=false", "-auto-approve")
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	w.must(cmd.Start())
	group := -cmd.Process.Pid
	release, err := process.Tether(group)
	w.must(err)
	defer release()
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	over := func() bool { return len(ended) > 0 }

	// The controller writes too, so the count starts once Terraform has planned.
	ambush(func() int { return strings.Count(output(), "\nPlan: ") }, 1, over)
	start := w.writes()
	// Terraform rewrites a local state in place. No provider can survive the loss of that, so those moments are spared.
	for ambush(w.writes, writes, over); !over(); _ = syscall.Kill(group, syscall.SIGCONT) {
		if _ = syscall.Kill(group, syscall.SIGSTOP); w.stateIsWhole() {
			_ = syscall.Kill(group, syscall.SIGKILL)
			break
		}
	}
	switch err := <-ended; {
	case err == nil:
		w.logf("%s finished after %d writes, before its kill", verb, w.writes()-start)
	case cmd.ProcessState.Exited():
		w.t.Fatalf("terraform %s: %v\n%s", verb, err, output())
	default:
		lines := strings.Split(output(), "\n")
		w.logf("%s was killed after %d writes, at: %s", verb, w.writes()-start, lines[len(lines)-1])
		landed = true
	}
	return landed
}

func (w *workspace) stateIsWhole() bool {
	state, err := os.ReadFile(filepath.Join(w.dir, "terraform.tfstate"))
	_, noBackup := os.Stat(filepath.Join(w.dir, "terraform.tfstate.backup"))
	return json.Valid(state) || errors.Is(err, fs.ErrNotExist) || len(state) == 0 && noBackup != nil
}

var awsRead = regexp.MustCompile(`:(Describe|Get|List|Simulate|Assume|Receive)`)

// writes counts the changes to AWS, and to the kinds of object that the module makes.
func (w *workspace) writes() int {
	count := w.recorder.Writes("/registry/apiextensions.k8s.io/", "/registry/karpenter.", "/registry/deployments/kube-system/",
		"/registry/clusterrole", "/registry/role", "/registry/serviceaccounts/", "/registry/services/", "/registry/poddisruptionbudgets/")
	for action, calls := range w.AWS.CallCounts() {
		if !awsRead.MatchString(action) {
			count += calls
		}
	}
	return count
}

// inAWS leaves out the spot service-linked role, which belongs to the whole account.
func (w *workspace) inAWS() []awssim.Resource {
	return slices.DeleteFunc(w.AWS.Inventory(), func(r awssim.Resource) bool { return r.Type == "iam:service-linked-role" })
}

// Events expire by themselves, and the rest is the control plane's own.
var notOurs = regexp.MustCompile(`^compact_rev_key$|^/registry/(events|ranges|masterleases)/|/kube-node-lease/system-|/kube-root-ca.crt$|^/registry/serviceaccounts/[^/]+/default$|/apiserver-`)

// inventory returns the keys of all that the cluster stores.
func (w *workspace) inventory() sets.Set[string] {
	_, keys, err := w.recorder.Now(w.t.Context())
	w.must(err)
	return sets.New(slices.DeleteFunc(keys.UnsortedList(), notOurs.MatchString)...)
}
