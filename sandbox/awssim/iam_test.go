package awssim_test

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"

	"joiner.dev/joiner/sandbox/awssim"
)

const describeAnything = `{"Effect": "Allow", "Action": "ec2:Describe*", "Resource": "*"}`

func TestRoleIsDeletedOnlyAfterWhatHangsOnIt(t *testing.T) {
	a, ctx, name := start(t, awssim.Config{Region: "cn-northwest-1"}), t.Context(), aws.String("node")
	equal(t, "ARN", *a.profile(*name), "arn:aws-cn:iam::111122223333:role/node")
	managed := aws.String("arn:aws-cn:iam::aws:policy/AmazonEKSWorkerNodePolicy")
	call(a.iam.AttachRolePolicy(ctx, &iam.AttachRolePolicyInput{RoleName: name, PolicyArn: new(strings.Replace(*managed, "aws-cn", "aws", 1))})).fails(t, "InvalidInput")
	call(a.iam.AttachRolePolicy(ctx, &iam.AttachRolePolicyInput{RoleName: name, PolicyArn: managed})).ok(t)
	call(a.iam.TagRole(ctx, &iam.TagRoleInput{RoleName: name, Tags: []types.Tag{{Key: new("team"), Value: new("a b")}}})).ok(t)

	role := call(a.iam.GetRole(ctx, &iam.GetRoleInput{RoleName: new("NODE")})).ok(t).Role
	equal(t, "tag", *role.Tags[0].Value, "a b")
	equal(t, "trust policy", call(url.PathUnescape(*role.AssumeRolePolicyDocument)).ok(t), *document(trusting("ec2.amazonaws.com")))
	equal(t, "inventory", a.Inventory(), []awssim.Resource{{Type: "iam:instance-profile", ID: "node"}, {Type: "iam:role", ID: "node"}})

	call(a.iam.DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: name})).fails(t, "DeleteConflict")
	call(a.iam.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: name})).fails(t, "DeleteConflict")
	call(a.iam.RemoveRoleFromInstanceProfile(ctx, &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: name, RoleName: name})).ok(t)
	call(a.iam.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: name})).ok(t)
	call(a.iam.DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: name})).fails(t, "DeleteConflict")
	call(a.iam.DetachRolePolicy(ctx, &iam.DetachRolePolicyInput{RoleName: name, PolicyArn: managed})).ok(t)
	call(a.iam.DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: name})).ok(t)

	_, err := a.iam.GetRole(ctx, &iam.GetRoleInput{RoleName: name})
	if _, typed := errors.AsType[*types.NoSuchEntityException](err); !typed {
		t.Errorf("got %v, want the SDK's NoSuchEntityException", err)
	}
	equal(t, "inventory", a.Inventory(), nil)
}

func TestIAMLimits(t *testing.T) {
	a, ctx, trust := start(t, awssim.Config{}), t.Context(), document(trusting("ec2.amazonaws.com"))
	call(a.iam.CreateRole(ctx, &iam.CreateRoleInput{RoleName: new(strings.Repeat("r", 64)), AssumeRolePolicyDocument: trust})).ok(t)
	call(a.iam.CreateRole(ctx, &iam.CreateRoleInput{RoleName: new(strings.Repeat("R", 64)), AssumeRolePolicyDocument: trust})).fails(t, "EntityAlreadyExists")
	call(a.iam.CreateRole(ctx, &iam.CreateRoleInput{RoleName: new(strings.Repeat("r", 65)), AssumeRolePolicyDocument: trust})).fails(t, "ValidationError")
	call(a.iam.CreateRole(ctx, &iam.CreateRoleInput{RoleName: new("r"), Path: new("/open"), AssumeRolePolicyDocument: trust})).fails(t, "ValidationError")
	call(a.iam.CreateRole(ctx, &iam.CreateRoleInput{RoleName: new("r"), AssumeRolePolicyDocument: document(describeAnything)})).fails(t, "MalformedPolicyDocument")

	ofSize := func(size int) *string {
		frame := *document(`{"Sid": "%s", "Effect": "Allow", "Action": "ec2:Describe*", "Resource": "*"}`)
		return new(fmt.Sprintf(frame, strings.Repeat("s", size-len(strings.ReplaceAll(frame, " ", ""))+len("%s"))))
	}
	call(a.iam.CreatePolicy(ctx, &iam.CreatePolicyInput{PolicyName: new("p"), PolicyDocument: ofSize(6145)})).fails(t, "LimitExceeded")
	arn := call(a.iam.CreatePolicy(ctx, &iam.CreatePolicyInput{PolicyName: new("p"), PolicyDocument: ofSize(6144)})).ok(t).Policy.Arn
	version := &iam.CreatePolicyVersionInput{PolicyArn: arn, PolicyDocument: ofSize(200), SetAsDefault: true}
	for range 4 {
		call(a.iam.CreatePolicyVersion(ctx, version)).ok(t)
	}
	call(a.iam.CreatePolicyVersion(ctx, version)).fails(t, "LimitExceeded")
	call(a.iam.DeletePolicyVersion(ctx, &iam.DeletePolicyVersionInput{PolicyArn: arn, VersionId: new("v5")})).fails(t, "DeleteConflict")
	call(a.iam.DeletePolicy(ctx, &iam.DeletePolicyInput{PolicyArn: arn})).fails(t, "DeleteConflict")

	spot := &iam.CreateServiceLinkedRoleInput{AWSServiceName: new("spot.amazonaws.com")}
	equal(t, "name", *call(a.iam.CreateServiceLinkedRole(ctx, spot)).ok(t).Role.RoleName, "AWSServiceRoleForEC2Spot")
	call(a.iam.CreateServiceLinkedRole(ctx, spot)).fails(t, "InvalidInput")
}

func TestPagesSkipNothingWhileTheListShrinks(t *testing.T) {
	a := start(t, awssim.Config{PageSize: 2})
	want := []string{"a", "b", "c", "d", "e"}
	for _, name := range want {
		call(a.iam.CreateInstanceProfile(t.Context(), &iam.CreateInstanceProfileInput{InstanceProfileName: &name})).ok(t)
	}
	var got []string
	for pages := iam.NewListInstanceProfilesPaginator(a.iam, nil); pages.HasMorePages(); {
		for _, p := range call(pages.NextPage(t.Context())).ok(t).InstanceProfiles {
			got = append(got, *p.InstanceProfileName)
			call(a.iam.DeleteInstanceProfile(t.Context(), &iam.DeleteInstanceProfileInput{InstanceProfileName: p.InstanceProfileName})).ok(t)
		}
	}
	equal(t, "profiles", got, want)
	equal(t, "pages", a.CallCounts()["iam:ListInstanceProfiles"], 3)
}

func TestBoundaryNarrowsWhatPoliciesAllow(t *testing.T) {
	a, ctx := start(t, awssim.Config{}), t.Context()
	arn := a.role("reader", trusting("ec2.amazonaws.com"), describeAnything)
	client := ec2.NewFromConfig(a.AsRole(t, "reader"))
	call(client.DescribeVpcs(ctx, nil)).ok(t)

	boundary := call(a.iam.CreatePolicy(ctx, &iam.CreatePolicyInput{
		PolicyName: new("boundary"), PolicyDocument: document(`{"Effect": "Allow", "Action": ["ec2:DescribeSubnets", "iam:*"], "Resource": "*"}`),
	})).ok(t)
	call(a.iam.PutRolePermissionsBoundary(ctx, &iam.PutRolePermissionsBoundaryInput{RoleName: new("reader"), PermissionsBoundary: boundary.Policy.Arn})).ok(t)
	call(client.DescribeSubnets(ctx, nil)).ok(t)
	call(client.DescribeVpcs(ctx, nil)).fails(t, "UnauthorizedOperation")
	call(iam.NewFromConfig(a.AsRole(t, "reader")).GetRole(ctx, &iam.GetRoleInput{RoleName: new("absent")})).fails(t, "AccessDenied")

	results := call(a.iam.SimulatePrincipalPolicy(ctx, &iam.SimulatePrincipalPolicyInput{
		PolicySourceArn: arn, ActionNames: []string{"ec2:DescribeSubnets", "ec2:DescribeVpcs"},
	})).ok(t).EvaluationResults
	equal(t, "decisions", fmt.Sprint(results[0].EvalDecision, " ", results[1].EvalDecision), "allowed implicitDeny")
}
