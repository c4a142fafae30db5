package judges

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/awssim/awssimtest"
)

// recordedAuthorizations runs the tests that need only the simulated AWS, and returns what it asked of IAM in them.
func recordedAuthorizations(t *testing.T) (all []awssim.Authorization) {
	folder := t.TempDir()
	run := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-short", "-count=1",
		"./sandbox/awssim", "./provider/infra", "./internal/ec2", "./test/awslayer")
	run.Dir, run.Env = "../..", append(os.Environ(), awssimtest.AuthorizationsVariable+"="+folder)
	if output, err := run.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	for _, path := range must(filepath.Glob(filepath.Join(folder, "*"))) {
		var some []awssim.Authorization
		check(json.Unmarshal(must(os.ReadFile(path)), &some))
		all = append(all, some...)
	}
	return all
}

// gapsInTheReference are the starts of faults that lie with the reference.
var gapsInTheReference = []string{
	// It lists only load balancers, although clusters take zonal shifts too.
	"arc-zonal-shift:GetManagedResource asks for arc-zonal-shift:GetManagedResource on arn:aws:eks:",
	// The SDK has this operation, and the reference does not.
	"ec2:ReplaceImageInstanceTypeSpecification asks for ec2:ReplaceImageInstanceTypeSpecification, which is not an action",
}

// A key that AWS does not present would let a policy pass here that fails there, and so would a resource left unchecked.
func TestTheSimulatorAsksIAMWhatAWSAsks(t *testing.T) {
	reference, authorizations := readIAMReference(t), recordedAuthorizations(t)
	faults, calls, presented := map[string]bool{}, map[string]bool{}, map[string]map[string]bool{}
	fault := func(format string, values ...any) { faults[fmt.Sprintf(format, values...)] = true }
	for _, a := range authorizations {
		calls[a.Call] = true
		actions := reference.actions(a.Action)
		if len(actions) != 1 {
			fault("%s asks for %s, which is not an action", a.Call, a.Action)
			continue
		}
		resource, takes := actions[0].resourceAt(a.Resource)
		if !takes && (a.Resource != "*" || actions[0].needsResource()) {
			kind, _, _ := strings.Cut(a.Resource, "/")
			fault("%s asks for %s on %s, which it does not take", a.Call, a.Action, kind)
			continue
		}
		if presented[a.Action] == nil {
			presented[a.Action] = map[string]bool{}
		}
		presented[a.Action][resource.Name] = true
		for _, key := range a.Keys {
			if !actions[0].hasKey(resource, key) && (a.Action != "sts:AssumeRoleWithWebIdentity" || !providerKey.MatchString(key)) {
				name, _, _ := strings.Cut(key, "/")
				fault("%s on %q has no key %s", a.Action, resource.Name, name)
			}
		}
	}
	for name, seen := range presented {
		for _, resource := range reference.actions(name)[0].ResourceTypes {
			if resource.Required && !seen[resource.Name] {
				fault("%s is never checked on its %s", name, resource.Name)
			}
		}
	}
	for _, call := range awssim.Operations() {
		// Anyone may ask who they are.
		if !calls[call] && call != "sts:GetCallerIdentity" {
			fault("no test got as far as the authorization of %s", call)
		}
	}
	for _, gap := range gapsInTheReference {
		before := len(faults)
		maps.DeleteFunc(faults, func(text string, _ bool) bool { return strings.HasPrefix(text, gap) })
		if len(faults) == before {
			t.Errorf("the reference now covers %q; remove it from the gaps", gap)
		}
	}
	for _, text := range slices.Sorted(maps.Keys(faults)) {
		t.Error(text)
	}
	t.Logf("%d authorizations of %d actions, in %d operations", len(authorizations), len(presented), len(calls))
}
