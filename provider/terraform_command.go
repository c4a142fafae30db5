package provider

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// intent is what the Terraform command that started the provider is for.
//
// "terraform destroy" first makes an ordinary plan, and stops if that fails. The protocol does not tell that plan from
// any other, so a check that fails plans would also block destroys. Only the command line tells them apart.
type intent int

const (
	intentUnknown intent = iota
	intentConverge
	intentDestroy
)

var terraformIntent = sync.OnceValue(func() intent { return intentOf(parentArguments(), os.Getenv) })

// parentArguments returns nothing where the system does not tell.
func parentArguments() []string {
	if line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", os.Getppid())); err == nil {
		return strings.Split(string(line), "\x00")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	line, _ := exec.CommandContext(ctx, "/bin/ps", "-ww", "-o", "args=", "-p", strconv.Itoa(os.Getppid())).Output()
	return strings.Fields(string(line))
}

func intentOf(arguments []string, getenv func(string) string) intent {
	if len(arguments) == 0 {
		return intentUnknown
	}
	arguments = arguments[1:]
	i := slices.IndexFunc(arguments, func(argument string) bool { return !strings.HasPrefix(argument, "-") })
	if i < 0 {
		return intentUnknown
	}
	switch command := arguments[i]; command {
	case "destroy":
		return intentDestroy
	case "plan", "apply":
		for _, argument := range slices.Concat(arguments, strings.Fields(getenv("TF_CLI_ARGS")+" "+getenv("TF_CLI_ARGS_"+command))) {
			name, value, hasValue := strings.Cut(strings.Trim(argument, `"'`), "=")
			if on, _ := strconv.ParseBool(value); (name == "-destroy" || name == "--destroy") && (on || !hasValue) {
				return intentDestroy
			}
		}
		return intentConverge
	}
	return intentUnknown
}

// refusesPlan says whether a failed check on a resource may fail the plan. Where the command cannot be read, only a
// plan that changes the resource is failed. The checks run again at apply, so a warning lets nothing through.
func refusesPlan(changes bool) bool {
	return terraformIntent() == intentConverge || terraformIntent() == intentUnknown && changes
}
