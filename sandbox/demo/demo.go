// Package demo tells Joiner's story in a sandbox, from apply to destroy, and checks every step of it.
package demo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/internal/version"
	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/programs"
)

const replicas = 24

var (
	//go:embed main.tf
	configuration string
	//go:embed web.yaml
	workload string
)

type demo struct {
	narrator
	options sandbox.Options
	box     *sandbox.Sandbox
	dir     string
}

// Run plays the demo, and returns the error of the first step that does not go as it should.
func Run(ctx context.Context, options sandbox.Options, out io.Writer) error {
	d := &demo{narrator: narrator{out}, options: options}
	defer func() {
		if d.box != nil {
			d.box.Stop()
		}
	}()
	steps := []struct {
		title string
		play  func(context.Context) error
	}{
		{"Start a sandbox: real Kubernetes and Terraform, simulated AWS", d.start},
		{"One apply installs the autoscaler", d.apply},
		{"Pending pods get their nodes", d.scaleUp},
		{"Every pod and node has an explanation", d.explain},
		{"A plan says which nodes an edit replaces", d.preview},
		{"An interrupted spot instance is replaced", d.interrupt},
		{"A bad image is stopped at its canary", d.badImage},
		{"Idle nodes go away", d.scaleDown},
		{"A plan refuses an upgrade to an untested Kubernetes version", d.gate},
		{"One destroy leaves nothing behind", d.destroy},
	}
	begun := time.Now()
	for i, step := range steps {
		fmt.Fprintf(out, "\n[%d/%d] %s\n", i+1, len(steps), step.title)
		if err := step.play(ctx); err != nil {
			if ctx.Err() != nil {
				return errors.New("the demo was interrupted")
			}
			return fmt.Errorf("step %d failed: %w%s", i+1, err, d.clues())
		}
	}
	fmt.Fprintf(out, "\nEvery step passed, in %s. For a sandbox of your own: bin/joiner-sandbox up\n", time.Since(begun).Round(time.Second))
	return nil
}

func (d *demo) start(ctx context.Context) error {
	root, err := programs.Checkout()
	if err != nil {
		return err
	}
	if d.box, err = sandbox.Start(ctx, d.options); err != nil {
		return err
	}
	d.dir = filepath.Join(d.box.Dir, "demo")
	const requirements = `terraform {
  required_providers {
    joiner = { source = "terraform.local/joiner/joiner" }
  }
}
`
	err = errors.Join(
		os.Mkdir(d.dir, 0o700),
		os.Symlink(filepath.Join(root, "modules"), filepath.Join(d.dir, "modules")),
		d.write("versions.tf", requirements),
		d.write("main.tf", configuration),
		d.write("web.yaml", workload),
	)
	if err != nil {
		return err
	}
	d.say("The cluster has two small nodes for its own add-ons, and no room for applications.")
	return d.show(ctx, anyLine, "kubectl", "get", "nodes")
}

func (d *demo) apply(ctx context.Context) error {
	d.say("This is the whole configuration:")
	d.quote(configuration)
	if err := d.show(ctx, noLine, "terraform", "init"); err != nil {
		return err
	}
	if err := d.show(ctx, terraformProgress, "terraform", "apply", "-auto-approve"); err != nil {
		return err
	}
	d.say("The next plan is empty.")
	return d.show(ctx, terraformProgress, "terraform", "plan", "-detailed-exitcode")
}

func (d *demo) scaleUp(ctx context.Context) error {
	d.say("Each replica asks for 0.9 CPU and 1 GiB, and they spread over the zones.")
	if err := d.show(ctx, anyLine, "kubectl", "apply", "-f", "web.yaml"); err != nil {
		return err
	}
	if err := d.scale(ctx, replicas); err != nil {
		return err
	}
	if err := d.await(ctx, "Every pod is Running", d.allRunning); err != nil {
		return err
	}
	return d.printNodes(ctx)
}

func (d *demo) scale(ctx context.Context, count int) error {
	return d.show(ctx, anyLine, "kubectl", "scale", "deployment", "web", fmt.Sprint("--replicas=", count))
}

func (d *demo) interrupt(ctx context.Context) error {
	pods, err := d.runningPods(ctx)
	if err != nil {
		return err
	}
	instances := d.box.AWS.Instances()
	at := slices.IndexFunc(instances, func(i awssim.Instance) bool { return i.CapacityType == "spot" && pods[i.PrivateDNSName] > 0 })
	if at < 0 {
		return errors.New("no pod runs on a spot instance")
	}
	victim := instances[at]
	const notice = 2 * time.Minute
	d.say("EC2 gives two minutes' notice for %s, which runs %d pods.", victim.ID, pods[victim.PrivateDNSName])
	warned := time.Now()
	if err := d.box.AWS.InterruptSpot(awssim.Interruption{InstanceID: victim.ID, NoticeSeconds: notice.Seconds()}); err != nil {
		return err
	}
	err = d.await(ctx, "Its pods are Running elsewhere", func(ctx context.Context) error {
		if pods, err := d.runningPods(ctx); err != nil || pods[victim.PrivateDNSName] > 0 {
			return errors.Join(err, fmt.Errorf("%s still runs pods", victim.PrivateDNSName))
		}
		return d.allRunning(ctx)
	})
	if err != nil {
		return err
	}
	if time.Since(warned) > notice {
		return errors.New("the pods moved only after EC2 had taken the instance")
	}
	err = d.await(ctx, "Joiner has terminated it", func(context.Context) error {
		if now, exists := d.box.AWS.Instance(victim.ID); exists && now.State != "terminated" {
			return fmt.Errorf("%s is %s", victim.ID, now.State)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return d.printNodes(ctx)
}

func (d *demo) scaleDown(ctx context.Context) error {
	if err := d.scale(ctx, 0); err != nil {
		return err
	}
	if err := d.await(ctx, "Every instance is terminated", d.noNodes); err != nil {
		return err
	}
	return d.show(ctx, anyLine, "kubectl", "get", "nodes")
}

func (d *demo) gate(ctx context.Context) error {
	// The cluster goes to the last version that this release supports, so that the next one is its only problem.
	release, _ := compat.JoinerReleases().Find(compat.Current())
	last, next := release.Newest.String(), compat.Kubernetes{Major: release.Newest.Major, Minor: release.Newest.Minor + 1}.String()
	d.say("Suppose that the cluster runs Kubernetes %s, that EKS offers %s, and that someone asks for it.", last, next)
	err := errors.Join(
		d.box.AWS.SetClusterVersion(d.box.Name, last),
		d.box.AWS.SetCalendar([]awssim.Support{{Version: next, StandardEndsInDays: 780, ExtendedEndsInDays: 1145}}),
	)
	if err != nil {
		return err
	}
	d.box.AWS.ReleaseImages()
	pin := fmt.Sprintf("  cluster_config   = { version = %q }\n", next)
	d.quote(pin)
	if err := d.write("main.tf", strings.Replace(configuration, "\n\n", "\n"+pin+"\n", 1)); err != nil {
		return err
	}
	output, err := d.run(ctx, noLine, "terraform", "plan")
	_, refusal, refused := strings.Cut(output, "\nError: ")
	if err == nil || !refused || !strings.Contains(refusal, next) || !strings.Contains(refusal, version.Release) {
		return fmt.Errorf("the plan should have failed, naming Kubernetes %s and Joiner %s:\n%s", next, version.Release, output)
	}
	d.quote("Error: " + refusal)

	d.say("Suppose that the edit is undone, and that EKS moves the cluster to %s all the same. Plans then warn, and go through.", next)
	if err := errors.Join(d.write("main.tf", configuration), d.box.AWS.SetClusterVersion(d.box.Name, next)); err != nil {
		return err
	}
	return d.show(ctx, terraformProgress, "terraform", "plan")
}

func (d *demo) destroy(ctx context.Context) error {
	d.say("No version rule ever blocks a destroy.")
	if err := d.show(ctx, terraformProgress, "terraform", "destroy", "-auto-approve"); err != nil {
		return err
	}
	left := slices.DeleteFunc(d.box.AWS.Inventory(), func(r awssim.Resource) bool { return r.Type == "iam:service-linked-role" })
	if len(left) > 0 {
		return fmt.Errorf("AWS still holds %v", left)
	}
	definitions, err := d.box.Cmd(ctx, "kubectl", "get", "customresourcedefinitions", "--output=name").Output()
	if err != nil || len(definitions) > 0 {
		return errors.Join(err, fmt.Errorf("the cluster still has definitions: %s", definitions))
	}
	d.say("AWS holds nothing of Joiner's but the spot service-linked role, which belongs to the whole account.")
	return nil
}

// clues returns what a person would look at first after a failure.
func (d *demo) clues() string {
	if d.box == nil {
		return ""
	}
	var clues strings.Builder
	if err := d.box.Err(); err != nil {
		fmt.Fprintf(&clues, "\n%v", err)
	}
	for id, reason := range d.box.Nodes.JoinErrors() {
		fmt.Fprintf(&clues, "\ninstance %s has not joined: %s", id, reason)
	}
	return clues.String() + "\n" + d.box.Controllers.Tail(25)
}
