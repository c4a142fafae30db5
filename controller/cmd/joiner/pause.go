package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/controller/kube"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/snapshot/survey"
)

func newPauseCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "pause",
		Short: "Stop all voluntary disruption in the cluster",
		Long: `Stops consolidation, drift, expiry, repair and the retirement of pools, until joiner resume. Moves under way are undone.
Pending pods still get nodes, and nodes that EC2 takes back are still drained. An apply does not lift the pause.
Nodes that expire during the pause go afterwards, one a minute in each pool.

It annotates every NodePool, and so needs permission to patch them.`,
		Example: `  joiner pause --reason "checkout incident"`,
		Args:    cobra.NoArgs,
	}
	reason, flags := command.Flags().String("reason", "", "why, for whoever sees the pause in a plan or in joiner explain"), addClusterFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		cluster, pools, err := flags.pools(command)
		if err != nil {
			return err
		}
		if len(pools) == 0 {
			return fmt.Errorf("the cluster at %s has no NodePool, so there is nothing to pause", cluster.host)
		}
		// A user who may not read Deployments may still pause.
		running, _ := survey.ReadController(command.Context(), cluster)
		if release, err := compat.ParseVersion(running.Release); err == nil {
			if findings := compat.CheckFeatures(release, compat.FeaturePause); len(findings) > 0 {
				return fmt.Errorf("nothing is paused, because the controller is Joiner %s, which does not heed a pause; give each pool a budget of 0 nodes instead", release)
			}
		}
		value := v1.PausedByHand(pools)
		if value == "" || *reason != "" {
			value = strings.TrimSuffix("since "+time.Now().UTC().Format(time.RFC3339)+": "+*reason, ": ")
		}
		if err := cluster.annotate(command.Context(), pools, v1.AnnotationPaused, &value); err != nil {
			return err
		}
		fmt.Fprintf(command.OutOrStdout(), "Voluntary disruption is paused (%s). No node is consolidated, replaced or repaired until you run joiner resume. Pending pods still get nodes.\n", value)
		if running.Runner == survey.RunnerKarpenter {
			return errors.New("nodes are still being disrupted, because Karpenter runs the cluster and ignores the pause; give each pool a budget of 0 nodes instead")
		}
		return nil
	}
	return command
}

func newResumeCommand() *cobra.Command {
	command := &cobra.Command{Use: "resume", Short: "Lift the pause that joiner pause has set", Args: cobra.NoArgs}
	flags := addClusterFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		cluster, pools, err := flags.pools(command)
		if err == nil {
			err = cluster.annotate(command.Context(), pools, v1.AnnotationPaused, nil)
		}
		if err != nil {
			return err
		}
		switch running, err := survey.ReadController(command.Context(), cluster); {
		case err == nil && running.Settings.PauseDisruption:
			return errors.New("disruption stays paused, because Terraform's pause_disruption is true; set that to false and apply")
		case v1.PausedByHand(pools) == "":
			fmt.Fprintln(command.OutOrStdout(), "Voluntary disruption was not paused.")
		default:
			fmt.Fprintln(command.OutOrStdout(), "Voluntary disruption has resumed. Nodes that waited may be drained now, as their budgets allow.")
		}
		return nil
	}
	return command
}

func newRetryCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "retry POOL",
		Short: "Try a halted rollout again, with a new canary",
		Long:  "Starts the pool's halted rollout afresh. If the rollout rejected an image, the pool's class takes that image again.",
		Args:  cobra.ExactArgs(1),
	}
	flags := addClusterFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		cluster, pools, err := flags.pools(command)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(pools, func(pool *v1.NodePool) bool { return pool.Name == args[0] })
		if i < 0 {
			return fmt.Errorf("there is no NodePool %q; kubectl get nodepools lists them", args[0])
		}
		halt := condition.Get(pools[i], v1.ConditionRolloutHealthy)
		if halt == nil || halt.Status != metav1.ConditionFalse {
			return fmt.Errorf("pool %s has no halted rollout; joiner explain pool %[1]s says what it is doing", args[0])
		}
		if running, err := survey.ReadController(command.Context(), cluster); err == nil && running.Settings.Observe {
			return errors.New("the controller only observes, and replaces no node; set its mode to active first")
		}
		// The time must be after the halt, whatever this machine's clock says.
		at := slices.MaxFunc([]time.Time{time.Now(), halt.LastTransitionTime.Time}, time.Time.Compare).Add(time.Second).UTC().Format(time.RFC3339)
		if err := cluster.annotate(command.Context(), pools[i:i+1], eligibility.AnnotationRetry, &at); err != nil {
			return err
		}
		fmt.Fprintf(command.OutOrStdout(), "The rollout of pool %s starts again. Follow it with kubectl get nodepools --watch.\n", args[0])
		return nil
	}
	return command
}

func (f *clusterFlags) pools(command *cobra.Command) (connection, []*v1.NodePool, error) {
	cluster, err := f.connect(command)
	if err != nil {
		return cluster, nil, err
	}
	var pools v1.NodePoolList
	if err := cluster.List(command.Context(), &pools); meta.IsNoMatchError(err) {
		return cluster, nil, fmt.Errorf("the cluster at %s has no NodePool API, so Joiner is not installed there; check your kubeconfig's context", cluster.host)
	} else if err != nil {
		return cluster, nil, fmt.Errorf("listing the NodePools of the cluster at %s: %w", cluster.host, err)
	}
	return cluster, kube.Pointers(pools.Items), nil
}

// annotate sets an annotation on each pool, or with nil removes it.
func (c connection) annotate(ctx context.Context, pools []*v1.NodePool, key string, value *string) error {
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": map[string]*string{key: value}}})
	for _, pool := range pools {
		if err := c.Patch(ctx, pool.DeepCopy(), client.RawPatch(types.MergePatchType, patch)); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("annotating pool %s: %w; run the command again once that is fixed", pool.Name, err)
		}
	}
	return nil
}
