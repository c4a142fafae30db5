package demo

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/sandbox/awssim"
)

// runningPods counts the workload's pods by node.
func (d *demo) runningPods(ctx context.Context) (map[string]int, error) {
	pods, err := d.box.Client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{LabelSelector: "app=web"})
	if err != nil {
		return nil, err
	}
	counts := map[string]int{}
	for _, pod := range pods.Items {
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			counts[pod.Spec.NodeName]++
		}
	}
	return counts, nil
}

// allRunning counts only pods on instances that EC2 says are running.
func (d *demo) allRunning(ctx context.Context) error {
	pods, err := d.runningPods(ctx)
	running := 0
	for _, instance := range d.box.AWS.Instances() {
		if instance.State == "running" {
			running += pods[instance.PrivateDNSName]
		}
	}
	if err == nil && running != replicas {
		err = fmt.Errorf("%d of %d pods are running", running, replicas)
	}
	return err
}

func (d *demo) noNodes(ctx context.Context) error {
	nodes, err := d.box.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: "!eks.amazonaws.com/nodegroup"})
	if instances := d.box.AWS.Instances(); err == nil && len(instances)+len(nodes.Items) > 0 {
		err = fmt.Errorf("%d instances and %d nodes remain", len(instances), len(nodes.Items))
	}
	return err
}

func (d *demo) printNodes(ctx context.Context) error {
	pods, err := d.runningPods(ctx)
	if err != nil {
		return err
	}
	instances := d.box.AWS.Instances()
	slices.SortFunc(instances, func(a, b awssim.Instance) int { return cmp.Or(cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.ID, b.ID)) })
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tTYPE\tZONE\tCAPACITY\tPODS\t$/HOUR")
	totalPods, totalPrice := 0, 0.0
	for _, i := range instances {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%.4f\n", i.PrivateDNSName, i.Type, i.Zone, i.CapacityType, pods[i.PrivateDNSName], i.HourlyPrice)
		totalPods, totalPrice = totalPods+pods[i.PrivateDNSName], totalPrice+i.HourlyPrice
	}
	fmt.Fprintf(table, "total\t\t\t\t%d\t%.4f\n", totalPods, totalPrice)
	if err := table.Flush(); err != nil {
		return err
	}
	d.quote(text.String() + "(The sandbox makes up spot prices from AWS's on-demand list prices.)")
	return nil
}
