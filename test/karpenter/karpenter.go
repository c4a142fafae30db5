// Package karpenter runs a binary of Karpenter's AWS controller, built outside this repository, as a Deployment in a sandbox.
//
// Its pods get the environment of Joiner's, so they call only the sandbox. No setting of Karpenter chooses the address of
// its metrics and health listeners: a binary that was not changed to bind them to loopback serves them on every interface.
package karpenter

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"k8s.io/apimachinery/pkg/util/wait"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/podrunner"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

const (
	// Variable names the binary for tests.
	Variable = "JOINER_TEST_KARPENTER"
	// Repository is that of the images whose pods run the binary.
	Repository = "registry.example.com/karpenter/controller"

	name, namespace = "karpenter", "kube-system"
	startTimeout    = 3 * time.Minute
)

// Programs returns the value of sandbox.Options.Programs with which Karpenter's pods run the binary.
func Programs(binary string) (map[string]string, error) {
	path, err := exec.LookPath(binary)
	if err != nil {
		return nil, err
	}
	path, err = filepath.Abs(path)
	return map[string]string{Repository: path}, err
}

// ProgramsForTest is Programs for the binary that Variable names. Without one it returns nil.
func ProgramsForTest(tb testing.TB) map[string]string {
	tb.Helper()
	binary := os.Getenv(Variable)
	if binary == "" {
		return nil
	}
	programs, err := Programs(binary)
	if err != nil {
		tb.Fatalf("%s: %v", Variable, err)
	}
	return programs
}

// Install gives Karpenter a role through Pod Identity, and then calls Deploy. The cluster must have the CRDs.
func Install(ctx context.Context, s *sandbox.Sandbox) error {
	const (
		trust = `{"Version": "2012-10-17", "Statement": [
			{"Effect": "Allow", "Action": ["sts:AssumeRole", "sts:TagSession"], "Principal": {"Service": "pods.eks.amazonaws.com"}}]}`
		policy = `{"Version": "2012-10-17", "Statement": [
			{"Effect": "Allow", "Action": ["ec2:*", "eks:DescribeCluster", "iam:*", "pricing:GetProducts", "ssm:GetParameter"], "Resource": "*"}]}`
	)
	config := (&sandboxtest.Sandbox{Sandbox: s}).AWSConfig()
	roles, roleName := iam.NewFromConfig(config), new("KarpenterController")
	created, err := roles.CreateRole(ctx, &iam.CreateRoleInput{RoleName: roleName, AssumeRolePolicyDocument: new(trust)})
	if err != nil {
		return err
	}
	if _, err := roles.PutRolePolicy(ctx, &iam.PutRolePolicyInput{RoleName: roleName, PolicyName: roleName, PolicyDocument: new(policy)}); err != nil {
		return err
	}
	_, err = eks.NewFromConfig(config).CreatePodIdentityAssociation(ctx, &eks.CreatePodIdentityAssociationInput{
		ClusterName: &s.Name, Namespace: new(namespace), ServiceAccount: new(name), RoleArn: created.Role.Arn,
	})
	if err != nil {
		return err
	}
	// A pod that is admitted before the association takes effect never gets credentials.
	err = await(ctx, func() bool {
		_, associated := s.AWS.PodIdentityRole(awssim.ServiceAccount{Cluster: s.Name, Namespace: namespace, Name: name})
		return associated
	})
	if err != nil {
		return fmt.Errorf("waiting for Karpenter's Pod Identity association: %w", err)
	}
	return Deploy(ctx, s)
}

// manifests takes the repository and the cluster's name. Outside a container, Karpenter must be told the namespace of its lease.
const manifests = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: karpenter, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: karpenter}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: karpenter, namespace: kube-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: karpenter, namespace: kube-system, labels: {app.kubernetes.io/name: karpenter}}
spec:
  replicas: 1
  selector: {matchLabels: {app.kubernetes.io/name: karpenter}}
  template:
    metadata: {labels: {app.kubernetes.io/name: karpenter}}
    spec:
      serviceAccountName: karpenter
      nodeSelector: {eks.amazonaws.com/nodegroup: system}
      tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
      containers:
        - name: controller
          image: %s:1.14.1
          env:
            - {name: CLUSTER_NAME, value: %q}
            - {name: LEADER_ELECTION_NAMESPACE, value: kube-system}
          readinessProbe: {httpGet: {path: /readyz, port: 8081}, timeoutSeconds: 30}
`

// Deploy applies Karpenter's Deployment of one replica, and returns when that is ready.
func Deploy(ctx context.Context, s *sandbox.Sandbox) error {
	cmd := s.Cmd(ctx, "kubectl", "apply", "--server-side", "--force-conflicts", "-f", "-")
	cmd.Stdin = strings.NewReader(fmt.Sprintf(manifests, Repository, s.Name))
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("applying Karpenter's manifests: %w\n%s", err, out)
	}
	err := await(ctx, func() bool {
		return slices.ContainsFunc(s.Controllers.Processes(), func(p podrunner.Process) bool { return p.Ready && strings.HasPrefix(p.Pod, name+"-") })
	})
	if err != nil {
		return fmt.Errorf("waiting for Karpenter to become ready: %w; the controllers last wrote:\n%s", err, s.Controllers.Tail(20))
	}
	return nil
}

func await(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, startTimeout, true, func(context.Context) (bool, error) { return done(), nil })
}
