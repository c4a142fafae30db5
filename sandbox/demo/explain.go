package demo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

//go:embed trainer.yaml
var trainer string

var driftWarning = regexp.MustCompile(`(?s)Warning: [^\n]*replaces \d+ nodes?.*`)

func (d *demo) write(name, text string) error {
	return os.WriteFile(filepath.Join(d.dir, name), []byte(text), 0o600)
}

// explains shows an explanation, which must have the phrase.
func (d *demo) explains(ctx context.Context, phrase string, subject ...string) error {
	output, err := d.run(ctx, noLine, append([]string{"joiner", "explain"}, subject...)...)
	if err != nil || !strings.Contains(output, phrase) {
		return errors.Join(err, fmt.Errorf("the explanation should have said %q:\n%s", phrase, output))
	}
	d.quote(output)
	return nil
}

func (d *demo) explain(ctx context.Context) error {
	d.say("This pod asks for a GPU, and the pool allows no type that has one.")
	if err := errors.Join(d.write("trainer.yaml", trainer), d.show(ctx, anyLine, "kubectl", "apply", "-f", "trainer.yaml")); err != nil {
		return err
	}
	if err := d.box.Cmd(ctx, "kubectl", "wait", "pod/trainer", "--for=condition=PodScheduled=false", fmt.Sprint("--timeout=", stepTimeout)).Run(); err != nil {
		return fmt.Errorf("waiting for the scheduler to turn the pod down: %w", err)
	}
	if err := d.explains(ctx, "add g to the requirement on karpenter.k8s.aws/instance-category", "pod", "trainer"); err != nil {
		return err
	}
	pods, err := d.runningPods(ctx)
	if err != nil || len(pods) == 0 {
		return errors.Join(err, errors.New("no pod runs"))
	}
	node := slices.Min(slices.Collect(maps.Keys(pods)))
	if err := d.explains(ctx, "of pool default", "node", node); err != nil {
		return err
	}
	return d.show(ctx, anyLine, "kubectl", "delete", "pod", "trainer")
}

func (d *demo) preview(ctx context.Context) error {
	const before, after = "      template = {\n", "      template = {\n        labels = { team = \"shop\" }\n"
	d.say("Suppose that someone adds a label to the pool's template:")
	d.quote(strings.TrimSpace(strings.TrimPrefix(after, before)))
	if err := d.write("main.tf", strings.Replace(configuration, before, after, 1)); err != nil {
		return err
	}
	output, err := d.run(ctx, noLine, "terraform", "plan")
	warning, _, _ := strings.Cut(driftWarning.FindString(output), "\n─")
	if err != nil || warning == "" {
		return errors.Join(err, fmt.Errorf("the plan should have said how many nodes it replaces:\n%s", output))
	}
	d.quote(warning)
	d.say("The edit is not applied.")
	return d.write("main.tf", configuration)
}
