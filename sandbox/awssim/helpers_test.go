package awssim_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/smithy-go"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/awssim/awssimtest"
)

const clusterName = "sandbox"

// account is a simulator with one cluster, and the administrator's clients.
type account struct {
	*awssimtest.AWS
	t   *testing.T
	ec2 *ec2.Client
	eks *eks.Client
	iam *iam.Client
}

func start(t *testing.T, config awssim.Config) account {
	t.Helper()
	t.Parallel()
	a := awssimtest.Start(t, config, awssim.Cluster{Name: clusterName})
	return account{a, t, ec2.NewFromConfig(a.Config), eks.NewFromConfig(a.Config), iam.NewFromConfig(a.Config)}
}

// outcome holds a call's two results, so that the call can be written inside the check of it.
type outcome[T any] struct {
	value T
	err   error
}

func call[T any](value T, err error) outcome[T] { return outcome[T]{value, err} }

func (o outcome[T]) ok(t *testing.T) T {
	t.Helper()
	check(t, o.err)
	return o.value
}

func (o outcome[T]) fails(t *testing.T, code string) {
	t.Helper()
	if apiErr, ok := errors.AsType[smithy.APIError](o.err); !ok || apiErr.ErrorCode() != code {
		t.Fatalf("got error %v, want code %s", o.err, code)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func document(statements string) *string {
	return aws.String(`{"Version": "2012-10-17", "Statement": [` + statements + `]}`)
}

func trusting(service string) string {
	return fmt.Sprintf(`{"Effect": "Allow", "Principal": {"Service": %q}, "Action": ["sts:AssumeRole", "sts:TagSession"]}`, service)
}

// role makes a role with a trust policy and, unless permissions is empty, an inline policy. It returns the ARN.
func (a account) role(name, trust, permissions string) *string {
	a.t.Helper()
	created := call(a.iam.CreateRole(a.t.Context(), &iam.CreateRoleInput{RoleName: &name, AssumeRolePolicyDocument: document(trust)})).ok(a.t)
	if permissions != "" {
		call(a.iam.PutRolePolicy(a.t.Context(), &iam.PutRolePolicyInput{RoleName: &name, PolicyName: &name, PolicyDocument: document(permissions)})).ok(a.t)
	}
	return created.Role.Arn
}

// profile makes a role for EC2 and a profile that holds it, both with one name. It returns the role's ARN.
func (a account) profile(name string) *string {
	a.t.Helper()
	arn := a.role(name, trusting("ec2.amazonaws.com"), "")
	call(a.iam.CreateInstanceProfile(a.t.Context(), &iam.CreateInstanceProfileInput{InstanceProfileName: &name})).ok(a.t)
	call(a.iam.AddRoleToInstanceProfile(a.t.Context(), &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &name, RoleName: &name})).ok(a.t)
	return arn
}

// asJSON makes the SDK's structs, which have unexported members, comparable.
func asJSON(t *testing.T, value any) string {
	t.Helper()
	return string(call(json.Marshal(value)).ok(t))
}
