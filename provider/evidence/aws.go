package evidence

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/provider/infra"
)

// role finds the controller's role. A web identity comes before Pod Identity in the SDK's chain of credentials.
func (r *Reader) role(ctx context.Context) (string, error) {
	namespace := r.Controller.Namespace
	deployment, err := r.Cluster.Typed.AppsV1().Deployments(namespace).Get(ctx, r.Controller.Name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	name := cmp.Or(deployment.Spec.Template.Spec.ServiceAccountName, "default")
	account, err := r.Cluster.Typed.CoreV1().ServiceAccounts(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	if role := account.Annotations["eks.amazonaws.com/role-arn"]; role != "" {
		return role, nil
	}
	role, err := r.AWS.PodIdentityRole(ctx, r.Cluster.Name, namespace, name)
	if err == nil && role == "" {
		err = fmt.Errorf("the service account %s/%s has neither a role annotation nor a Pod Identity association", namespace, name)
	}
	return role, err
}

// deniedActions simulates each action as Karpenter calls it on this cluster.
func (r *Reader) deniedActions(ctx context.Context) ([]compat.Object, error) {
	role, err := r.role(ctx)
	if err != nil {
		return nil, err
	}
	account, err := r.AWS.Account(ctx)
	if err != nil {
		return nil, err
	}
	arn := func(service, resource string) []string {
		return []string{fmt.Sprintf("arn:%s:%s:%s:%s:%s", account.Partition, service, account.Region, account.ID, resource)}
	}
	resources := map[string][]string{"ec2:CreateTags": arn("ec2", "instance/i-0123456789abcdef0"), "eks:DescribeCluster": arn("eks", "cluster/"+r.Cluster.Name)}
	entries := []iamtypes.ContextEntry{{
		ContextKeyName: aws.String("aws:TagKeys"), ContextKeyType: iamtypes.ContextKeyTypeEnumStringList, ContextKeyValues: []string{"eks:eks-cluster-name"},
	}}
	for key, value := range map[string]string{
		"aws:RequestedRegion":                                     account.Region,
		"aws:RequestTag/eks:eks-cluster-name":                     r.Cluster.Name,
		"aws:ResourceTag/kubernetes.io/cluster/" + r.Cluster.Name: "owned",
		"aws:ResourceTag/karpenter.sh/nodepool":                   "default",
	} {
		entries = append(entries, iamtypes.ContextEntry{ContextKeyName: &key, ContextKeyType: iamtypes.ContextKeyTypeEnumString, ContextKeyValues: []string{value}})
	}
	var denied []compat.Object
	for _, action := range compat.ProbedActions() {
		out, err := r.AWS.IAM.SimulatePrincipalPolicy(ctx, &iam.SimulatePrincipalPolicyInput{
			PolicySourceArn: &role, ActionNames: []string{action}, ResourceArns: resources[action], ContextEntries: entries,
		})
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(out.EvaluationResults, infra.DeniedByRole) {
			denied = append(denied, compat.Object{Label: action})
		}
	}
	return denied, nil
}

func (r *Reader) openReservations(ctx context.Context) ([]compat.Object, error) {
	var open []compat.Object
	pages := ec2.NewDescribeCapacityReservationsPaginator(r.AWS.EC2, &ec2.DescribeCapacityReservationsInput{})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, reservation := range page.CapacityReservations {
			if reservation.State == ec2types.CapacityReservationStateActive && reservation.InstanceMatchCriteria == ec2types.InstanceMatchCriteriaOpen {
				open = append(open, compat.Object{Label: aws.ToString(reservation.CapacityReservationId)})
			}
		}
	}
	return open, nil
}
