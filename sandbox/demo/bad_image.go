package demo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/internal/engine/image"
	"joiner.dev/joiner/sandbox/awssim"
)

// badImage has AWS release an image on which pods fail, which the default class follows.
func (d *demo) badImage(ctx context.Context) error {
	instances := d.box.AWS.Instances()
	good := sets.New[string]()
	for _, instance := range instances {
		good.Insert(instance.Image.ID)
	}
	d.say("AWS releases %s, on which pods never become ready. Nobody runs a plan.", d.box.AWS.ReleaseBrokenImages(awssim.BreaksPods))
	d.say("The class would take it after a soak of three days. To save the wait:")
	if err := d.show(ctx, anyLine, "kubectl", "annotate", "ec2nodeclass", "default", image.AnnotationSoak+"=0s"); err != nil {
		return err
	}
	pods, err := d.runningPods(ctx)
	if err != nil {
		return err
	}
	canary, fewest := slices.Max(slices.Collect(maps.Values(pods))), replicas
	err = d.await(ctx, "The canary has failed, the image is rejected, and every pod is ready on the last good one", func(ctx context.Context) error {
		web, err := d.box.Client.AppsV1().Deployments(metav1.NamespaceDefault).Get(ctx, "web", metav1.GetOptions{})
		if err != nil {
			return err
		}
		fewest = min(fewest, int(web.Status.ReadyReplicas))
		spare := slices.ContainsFunc(d.box.AWS.Instances(), func(i awssim.Instance) bool { return !good.Has(i.Image.ID) })
		if fewest == replicas || web.Status.ReadyReplicas < replicas || spare {
			return fmt.Errorf("%d pods are ready, and some node has the bad image: %t", web.Status.ReadyReplicas, spare)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if fewest < replicas-canary {
		return fmt.Errorf("only %d of %d pods stayed ready, though no node had more than %d", fewest, replicas, canary)
	}
	d.say("Although the budget lets every node go at once, only one did, and %d of %d pods stayed ready.", fewest, replicas)
	output, err := d.run(ctx, anyLine, "kubectl", "get", "nodepools")
	if err == nil && !strings.Contains(output, "Halted") {
		err = errors.New("the pool does not show the halt")
	}
	return err
}
