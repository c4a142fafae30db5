package demo

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

const stepTimeout = 5 * time.Minute

// These choose the lines of a command's output that are worth showing.
var (
	anyLine           = regexp.MustCompile(`.*`)
	noLine            = regexp.MustCompile(`$.`)
	terraformProgress = regexp.MustCompile(`^(?:Plan:|No changes|Apply complete|Destroy complete).*|^\S+: (?:Creation|Destruction) complete after \w+`)
)

type narrator struct{ out io.Writer }

func (n narrator) say(format string, args ...any) { fmt.Fprintf(n.out, "  "+format+"\n", args...) }

func (n narrator) quote(text string) {
	for line := range strings.Lines(strings.TrimRight(text, "\n")) {
		fmt.Fprintln(n.out, strings.TrimRight("    "+line, " \n"))
	}
}

// await polls until check passes, and then says how long that took.
func (n narrator) await(ctx context.Context, outcome string, check func(context.Context) error) error {
	for start := time.Now(); ; {
		err := check(ctx)
		if err == nil {
			n.say("%s, after %s.", outcome, time.Since(start).Round(time.Second))
			return nil
		}
		if time.Since(start) > stepTimeout || ctx.Err() != nil {
			return fmt.Errorf("after %s, %w", stepTimeout, err)
		}
		time.Sleep(500 * time.Millisecond)
	}
}

// show runs a command that must succeed.
func (d *demo) show(ctx context.Context, shown *regexp.Regexp, command ...string) error {
	if output, err := d.run(ctx, shown, command...); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, output)
	}
	return nil
}

// run runs a command, quotes the chosen lines as they come, and returns all of its output.
func (d *demo) run(ctx context.Context, shown *regexp.Regexp, command ...string) (string, error) {
	d.say("$ %s", strings.Join(command, " "))
	cmd := d.box.Cmd(ctx, command[0], command[1:]...)
	cmd.Dir = d.dir
	// The user's own Terraform settings could change what is run, or what it prints.
	cmd.Env = slices.DeleteFunc(cmd.Env, func(entry string) bool {
		return strings.HasPrefix(entry, "TF_") && !strings.HasPrefix(entry, "TF_CLI_CONFIG_FILE=")
	})
	cmd.Env = append(cmd.Env, "TF_CLI_ARGS=-no-color", "TF_INPUT=0", "TF_IN_AUTOMATION=1")
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second
	pipe, err := cmd.StdoutPipe()
	if err != nil {
		return "", err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return "", err
	}
	var output strings.Builder
	lines := bufio.NewScanner(pipe)
	for lines.Buffer(nil, 1<<24); lines.Scan(); {
		fmt.Fprintln(&output, lines.Text())
		d.quote(strings.TrimPrefix(shown.FindString(lines.Text()), "module.karpenter."))
	}
	return output.String(), cmd.Wait()
}
