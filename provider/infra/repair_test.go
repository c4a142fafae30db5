package infra_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	eventtypes "github.com/aws/aws-sdk-go-v2/service/eventbridge/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/sandbox/awssim"
)

func TestOutsideEditsAreFoundAndRepaired(t *testing.T) {
	t.Parallel()
	cluster, node, controller, rule := aws.String("blue"), aws.String("KarpenterNodeRole-blue"), aws.String("JoinerController-blue"), aws.String("Joiner-blue-SpotInterruption")
	deleteRole := func(f fixture, ctx context.Context, name *string) {
		for _, arn := range f.attached(*name) {
			must(f.IAM.DetachRolePolicy(ctx, &iam.DetachRolePolicyInput{RoleName: name, PolicyArn: &arn}))
		}
		for _, policy := range must(f.IAM.ListRolePolicies(ctx, &iam.ListRolePoliciesInput{RoleName: name})).PolicyNames {
			must(f.IAM.DeleteRolePolicy(ctx, &iam.DeleteRolePolicyInput{RoleName: name, PolicyName: &policy}))
		}
		must(f.IAM.DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: name}))
	}
	emptyProfile := func(f fixture, ctx context.Context, _ infra.Status) {
		must(f.IAM.RemoveRoleFromInstanceProfile(ctx, &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: node, RoleName: node}))
	}
	setAttribute := func(name, value string) func(fixture, context.Context, infra.Status) {
		return func(f fixture, ctx context.Context, s infra.Status) {
			must(f.SQS.SetQueueAttributes(ctx, &sqs.SetQueueAttributesInput{QueueUrl: &s.QueueURL, Attributes: map[string]string{name: value}}))
		}
	}
	for _, c := range []struct {
		kind, want string
		edit       func(f fixture, ctx context.Context, s infra.Status)
	}{
		{"node role", "different trust policy", func(f fixture, ctx context.Context, _ infra.Status) {
			must(f.IAM.UpdateAssumeRolePolicy(ctx, &iam.UpdateAssumeRolePolicyInput{RoleName: node, PolicyDocument: aws.String(strings.Replace(ec2Trust, "ec2", "lambda", 1))}))
		}},
		{"node role", "lacks the policy", func(f fixture, ctx context.Context, _ infra.Status) {
			must(f.IAM.DetachRolePolicy(ctx, &iam.DetachRolePolicyInput{RoleName: node, PolicyArn: &f.attached(*node)[0]}))
		}},
		{"node role", "description or session duration", func(f fixture, ctx context.Context, _ infra.Status) {
			must(f.IAM.UpdateRole(ctx, &iam.UpdateRoleInput{RoleName: node, Description: aws.String("edited")}))
		}},
		{"node role", "permissions boundary", func(f fixture, ctx context.Context, _ infra.Status) {
			must(f.IAM.PutRolePermissionsBoundary(ctx, &iam.PutRolePermissionsBoundaryInput{RoleName: node, PermissionsBoundary: &f.attached(*node)[0]}))
		}},
		{"node role", "tags: joiner.dev/owner, team", func(f fixture, ctx context.Context, _ infra.Status) {
			must(f.IAM.UntagRole(ctx, &iam.UntagRoleInput{RoleName: node, TagKeys: []string{"team", "joiner.dev/owner"}}))
		}},
		{"node role", "does not hold", emptyProfile},
		{"node role", "made for an earlier role", func(f fixture, ctx context.Context, s infra.Status) {
			emptyProfile(f, ctx, s)
			deleteRole(f, ctx, node)
		}},
		{"node role", "access entry for the role KarpenterNodeRole-blue is missing", func(f fixture, ctx context.Context, s infra.Status) {
			must(f.EKS.DeleteAccessEntry(ctx, &eks.DeleteAccessEntryInput{ClusterName: cluster, PrincipalArn: &s.ARN}))
		}},
		{"controller role", "was edited", func(f fixture, ctx context.Context, _ infra.Status) {
			for range 4 { // This uses up IAM's five versions.
				must(f.IAM.CreatePolicyVersion(ctx, &iam.CreatePolicyVersionInput{PolicyArn: &f.attached(*controller)[0], PolicyDocument: aws.String(readPolicy), SetAsDefault: true}))
			}
		}},
		{"controller role", "the role JoinerController-blue is missing", func(f fixture, ctx context.Context, _ infra.Status) { deleteRole(f, ctx, controller) }},
		{"controller role", "association for kube-system/karpenter is missing", func(f fixture, ctx context.Context, s infra.Status) {
			must(f.EKS.DeletePodIdentityAssociation(ctx, &eks.DeletePodIdentityAssociationInput{ClusterName: cluster, AssociationId: aws.String(infra.NameInARN(s.AssociationARN))}))
		}},
		{"controller role", "no session tags", func(f fixture, ctx context.Context, s infra.Status) {
			must(f.EKS.UpdatePodIdentityAssociation(ctx, &eks.UpdatePodIdentityAssociationInput{
				ClusterName: cluster, AssociationId: aws.String(infra.NameInARN(s.AssociationARN)), DisableSessionTags: aws.Bool(true),
			}))
		}},
		{"queue", "different Policy", setAttribute("Policy", "")},
		{"queue", "different KmsMasterKeyId", setAttribute("KmsMasterKeyId", "alias/aws/sqs")},
		{"queue", "different DelaySeconds", setAttribute("DelaySeconds", "600")},
		{"queue", "the queue Joiner-blue is missing", func(f fixture, ctx context.Context, s infra.Status) {
			must(f.SQS.DeleteQueue(ctx, &sqs.DeleteQueueInput{QueueUrl: &s.QueueURL}))
			f.sim.Advance(59500 * time.Millisecond) // The repair has to wait out the rest of SQS's minute.
		}},
		{"queue", "is disabled", func(f fixture, ctx context.Context, _ infra.Status) {
			pattern := must(f.EventBridge.DescribeRule(ctx, &eventbridge.DescribeRuleInput{Name: rule})).EventPattern
			must(f.EventBridge.PutRule(ctx, &eventbridge.PutRuleInput{Name: rule, EventPattern: pattern, State: eventtypes.RuleStateDisabled}))
		}},
		{"queue", "matches other events", func(f fixture, ctx context.Context, _ infra.Status) {
			must(f.EventBridge.PutRule(ctx, &eventbridge.PutRuleInput{Name: rule, EventPattern: aws.String(`{"source":["aws.s3"]}`)}))
		}},
		{"queue", "does not deliver", func(f fixture, ctx context.Context, _ infra.Status) {
			must(f.EventBridge.RemoveTargets(ctx, &eventbridge.RemoveTargetsInput{Rule: rule, Ids: []string{"KarpenterInterruptionQueueTarget"}}))
		}},
	} {
		t.Run(c.kind+"/"+c.want, func(t *testing.T) {
			t.Parallel()
			f := start(t, awssim.Config{})
			state, configuration := kinds[c.kind]("blue"), kinds[c.kind]("blue")
			c.edit(f, t.Context(), f.apply(state).Status)
			configuration.Base().Claim, configuration.Base().UniqueID = state.Base().Claim, state.Base().UniqueID
			if drift := f.drift(state); !strings.Contains(drift, c.want) {
				t.Fatalf("the drift is %q, want %q", drift, c.want)
			}
			f.apply(configuration)
			f.wantNoDrift(configuration)
			f.remove(configuration)
			f.wantInventory(nil)
		})
	}
}

func TestOthersAttachmentsStayUnlessExclusive(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{})
	theirs, mine := f.foreignPolicy("theirs", readPolicy), f.foreignPolicy("mine", readPolicy)
	before := f.inventory()
	r := nodeRole(f.cluster)
	r.PolicyARNs = []string{mine}
	f.apply(r)
	must(f.IAM.AttachRolePolicy(t.Context(), &iam.AttachRolePolicyInput{RoleName: &r.Name, PolicyArn: &theirs}))
	must(f.IAM.PutRolePolicy(t.Context(), &iam.PutRolePolicyInput{RoleName: &r.Name, PolicyName: aws.String("theirs"), PolicyDocument: aws.String(readPolicy)}))
	f.wantNoDrift(r)

	r.PolicyARNs, r.FormerPolicyARNs = nil, []string{mine}
	f.apply(r)
	if attached := f.attached(r.Name); !slices.Contains(attached, theirs) || slices.Contains(attached, mine) {
		t.Errorf("attached: %v; want theirs and not mine", attached)
	}
	r.ExclusivePolicies = true
	if drift := f.drift(r); !strings.Contains(drift, theirs) || !strings.Contains(drift, "inline policy theirs") {
		t.Errorf("the drift %q lacks their policies", drift)
	}
	f.apply(r)
	f.wantNoDrift(r)
	f.remove(r)
	f.wantInventory(before)
}

func TestASuppliedRoleAndItsAccessEntryAreOnlyUsed(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{})
	r := nodeRole(f.cluster)
	r.Name, r.ExistingARN = "workers", f.foreignRole("workers")
	must(f.EKS.CreateAccessEntry(t.Context(), &eks.CreateAccessEntryInput{ClusterName: &f.cluster, PrincipalArn: &r.ExistingARN, Type: aws.String("EC2_LINUX")}))
	before := f.inventory()
	if status := f.apply(r); status.AccessEntryARN == "" || !strings.HasSuffix(status.InstanceProfileARN, "/workers-blue") {
		t.Errorf("got %+v, want their entry and our profile", status)
	}
	if attached := f.attached("workers"); len(attached) > 0 {
		t.Errorf("their role was given %v", attached)
	}
	f.remove(r)
	f.wantInventory(before)
}

func TestASuppliedRoleWithOurTagsIsNeitherResumedNorMissed(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{})
	leftBehind, user := nodeRole(f.cluster), nodeRole(f.cluster)
	leftBehind.AccessEntry = false
	user.ExistingARN = f.apply(leftBehind).ARN
	before := f.inventory()
	if f.apply(user).Found {
		t.Error("the apply took the role for that of an interrupted one")
	}
	if f.remove(user).ClaimedByAnother {
		t.Error("the removal reported a role that it was never to delete")
	}
	f.wantInventory(before)
	f.wantNoDrift(leftBehind)
}

func TestAnIPv6ClusterGetsItsOwnCNIPolicy(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{}, awssim.Cluster{Name: "six", ServiceCIDR: "fd00:1::/108"})
	r := nodeRole(f.cluster)
	f.apply(r)
	inline := must(f.IAM.GetRolePolicy(t.Context(), &iam.GetRolePolicyInput{RoleName: &r.Name, PolicyName: aws.String("Joiner")}))
	if !strings.Contains(*inline.PolicyDocument, "AssignIpv6Addresses") || slices.Contains(f.attached(r.Name), "arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy") {
		t.Errorf("the role has %v and %s; want the IPv6 policy alone", f.attached(r.Name), *inline.PolicyDocument)
	}
}

func TestTheQueueGetsInterruptionsFromItsRulesOnly(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{})
	ctx, status := t.Context(), f.apply(queue(f.cluster))
	stranger := aws.String("stranger")
	must(f.EventBridge.PutRule(ctx, &eventbridge.PutRuleInput{Name: stranger, EventPattern: aws.String(`{"detail-type":["AWS Health Event"]}`)}))
	must(f.EventBridge.PutTargets(ctx, &eventbridge.PutTargetsInput{Rule: stranger, Targets: []eventtypes.Target{{Id: stranger, Arn: &status.ARN}}}))
	f.check(f.sim.ScheduleMaintenance(awssim.Maintenance{InstanceID: must(f.launch(f.EC2, "template", "", nodeTags("blue", "pool", "class")))}))

	var notices int
	for _, message := range must(f.SQS.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{QueueUrl: &status.QueueURL, MaxNumberOfMessages: 10})).Messages {
		notices += strings.Count(*message.Body, "AWS Health Event")
	}
	if notices != 1 {
		t.Errorf("the queue got %d notices, want one from our rule and none from the stranger's", notices)
	}
}
