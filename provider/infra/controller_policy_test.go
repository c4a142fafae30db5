package infra_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"pgregory.net/rapid"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/sandbox/awssim"
)

func statementsIn(t interface{ Fatal(...any) }, documents ...string) (statements []string) {
	for _, text := range documents {
		var policy struct{ Statement []json.RawMessage }
		if err := json.Unmarshal([]byte(text), &policy); err != nil {
			t.Fatal(err)
		}
		for _, statement := range policy.Statement {
			statements = append(statements, string(statement))
		}
	}
	return statements
}

func TestSplitPoliciesFitAndLoseNothing(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		account := infra.Account{Partition: "aws-us-gov", Region: "us-gov-east-1", ID: "111122223333"}
		cluster := rapid.StringMatching(`[0-9A-Za-z][\w-]{0,99}`).Draw(t, "cluster")
		access := infra.ControllerAccess{Cluster: cluster, Queue: infra.QueueName(cluster), InstanceProfiles: rapid.Bool().Draw(t, "profiles")}
		for i := range rapid.IntRange(0, 50).Draw(t, "roles") {
			access.NodeRoleARNs = append(access.NodeRoleARNs, fmt.Sprintf("arn:aws-us-gov:iam::111122223333:role/%064d", i))
		}
		documents := must(access.Documents(account))
		for _, text := range documents {
			if len(text) > 6144 {
				t.Fatalf("a document has %d characters", len(text))
			}
		}
		if len(documents) > 4 || !slices.Equal(statementsIn(t, documents...), statementsIn(t, must(access.Document(account)))) {
			t.Fatalf("%d documents, which are too many or differ from the whole", len(documents))
		}
	})
}

func TestOversizedPoliciesAreRefused(t *testing.T) {
	r := controllerRole("blue")
	for i := range 60 {
		r.Access.NodeRoleARNs = append(r.Access.NodeRoleARNs, fmt.Sprintf("arn:aws:iam::111122223333:role/%090d", i))
	}
	for inline, want := range map[bool]string{false: "list fewer node roles", true: "set inline_policy = false"} {
		r.Inline = inline
		if _, err := r.Documents(infra.Account{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("inline %t: got %v, want %q", inline, err, want)
		}
	}
}

func TestUsersPoliciesAreChecked(t *testing.T) {
	for text, want := range map[string]string{
		readPolicy: "", `{"Statement":{"Effect":"Deny","NotAction":["s3:*"]}}`: "",
		`Effect: Allow`: "not JSON", `[]`: "no statements", `{"Statement":[]}`: "no statements", `{"Statement":["x"]}`: "statement 1 is malformed",
		`{"Statement":[{"Effect":"allow","Action":"s3:*"}]}`:                              "needs an Effect",
		`{"Statement":[{"Effect":"Allow"}]}`:                                              "needs an Action",
		`{"Statement":[{"Sid":"JoinerX","Effect":"Allow","Action":"s3:*"}]}`:              "rename it",
		`{"Statement":[{"Effect":"Allow","Action":"` + strings.Repeat("x", 6144) + `"}]}`: "split it",
	} {
		if err := infra.CheckPolicy(text); (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%.60s: got %v, want %q", text, err, want)
		}
	}
}

// Whenever an update is killed, the role still has every permission that both the old and the new policy give.
func TestAPolicyChangeNeverLeavesAGap(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*infra.ControllerRole){
		"statements move": func(r *infra.ControllerRole) {
			r.Access.NodeRoleARNs = []string{"arn:aws:iam::111122223333:role/" + strings.Repeat("x", 64)}
		},
		"managed to inline": func(r *infra.ControllerRole) { r.Inline = true },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, awssim.Config{}, awssim.Cluster{Name: strings.Repeat("c", 100)})
			for writes, err := 1, errKilled; err != nil; writes++ {
				r := controllerRole(f.cluster)
				arn := f.apply(r).ARN
				change(r)
				if _, err = f.killedAfter(writes).Apply(t.Context(), r); err != nil && !errors.Is(err, errKilled) {
					t.Fatal(err)
				}
				simulation := must(f.IAM.SimulatePrincipalPolicy(t.Context(), &iam.SimulatePrincipalPolicyInput{
					PolicySourceArn: &arn, ActionNames: []string{"pricing:GetProducts", "iam:ListInstanceProfiles"},
				}))
				for _, result := range simulation.EvaluationResults {
					if result.EvalDecision != "allowed" {
						t.Fatalf("after %d writes the role lacks %s", writes, *result.EvalActionName)
					}
				}
				f.remove(r)
				f.wantInventory(nil)
			}
		})
	}
}

func TestTheControllerIsConfinedToItsCluster(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{}, awssim.Cluster{Name: "blue"}, awssim.Cluster{Name: "green"})
	ctx := t.Context()
	for _, build := range kinds {
		f.apply(build("blue"))
		f.apply(build("green"))
	}
	blue := infra.NewClients(f.sim.AsRole(t, "JoinerController-blue"))
	own := must(f.launch(blue.EC2, "own", "KarpenterNodeRole-blue", nodeTags("blue", "pool", "class")))
	theirs := must(f.launch(f.EC2, "theirs", "KarpenterNodeRole-green", nodeTags("green", "pool", "class")))
	nodeGroup := must(f.launch(f.EC2, "group", "", map[string]string{"kubernetes.io/cluster/blue": "owned", "eks:eks-cluster-name": "blue"}))
	f.check(f.controllerProfile(blue.IAM, "blue_1", "us-east-1", "blue", "class"))
	f.check(f.controllerProfile(f.IAM, "green_1", "us-east-1", "green", "class"))

	tag := func(id string, tags map[string]string) error {
		return failure(blue.EC2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{id}, Tags: ec2Tags(tags)}))
	}
	terminate := func(id string) error {
		return failure(blue.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{id}}))
	}
	addRole := func(profile, role string) error {
		return failure(blue.IAM.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &profile, RoleName: &role}))
	}
	theirQueue := must(f.SQS.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: aws.String("Joiner-green")})).QueueUrl
	for name, err := range map[string]error{
		"terminate another cluster's instance": terminate(theirs),
		"terminate a node group's instance":    terminate(nodeGroup),
		"tag another cluster's instance":       tag(theirs, map[string]string{"Name": "x"}),
		"claim another cluster's instance":     tag(theirs, nodeTags("blue", "pool", "class")),
		"give its instance to another cluster": tag(own, map[string]string{"kubernetes.io/cluster/green": "owned"}),
		"strip its instance of all tags":       failure(blue.EC2.DeleteTags(ctx, &ec2.DeleteTagsInput{Resources: []string{own}})),
		"launch for another cluster":           failure(f.launch(blue.EC2, "as-green", "KarpenterNodeRole-blue", nodeTags("green", "pool", "class"))),
		"launch with another cluster's role":   failure(f.launch(blue.EC2, "their-role", "KarpenterNodeRole-green", nodeTags("blue", "pool", "class"))),
		"delete another cluster's template":    failure(blue.EC2.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateName: aws.String("theirs")})),
		"pass another cluster's role":          addRole("blue_1", "KarpenterNodeRole-green"),
		"change another cluster's profile":     addRole("green_1", "KarpenterNodeRole-blue"),
		"make a profile for another cluster":   f.controllerProfile(blue.IAM, "green_2", "us-east-1", "green", "class"),
		"read another cluster's queue":         failure(blue.SQS.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{QueueUrl: theirQueue})),
		"describe another cluster":             failure(blue.EKS.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: aws.String("green")})),
	} {
		if !infra.Denied(err) {
			t.Errorf("%s: got %v, want a denial", name, err)
		}
	}
	f.check(errors.Join(tag(own, map[string]string{"Name": "x", "team": "y"}), addRole("blue_1", "KarpenterNodeRole-blue"), terminate(own)))
}

func failure[Output any](_ Output, err error) error { return err }

func TestWithoutProfilesTheOnlyIAMActionIsPassRole(t *testing.T) {
	actions := slices.DeleteFunc(infra.ControllerAccess{Cluster: "blue"}.Actions(), func(action string) bool { return !strings.HasPrefix(action, "iam:") })
	if !slices.Equal(actions, []string{"iam:PassRole"}) {
		t.Errorf("got %v", actions)
	}
}

func TestMissingActionsOfASuppliedRole(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{})
	ctx, arn := t.Context(), f.foreignRole("supplied")
	access := infra.ControllerAccess{Cluster: f.cluster, Queue: "events", InstanceProfiles: true, NodeRoleARNs: []string{"arn:aws:iam::111122223333:role/nodes"}}
	whole := must(access.Document(must(f.Account(ctx))))
	wantMissing := func(document string, want ...string) {
		t.Helper()
		must(f.IAM.PutRolePolicy(ctx, &iam.PutRolePolicyInput{RoleName: aws.String("supplied"), PolicyName: aws.String("policy"), PolicyDocument: &document}))
		if got := must(f.MissingActions(ctx, arn, access)); !slices.Equal(got, want) {
			t.Errorf("missing %v, want %v", got, want)
		}
	}
	wantMissing(readPolicy, access.Actions()...)
	wantMissing(whole)
	wantMissing(strings.Replace(whole, `"ec2:DescribeInstanceStatus",`, "", 1), "ec2:DescribeInstanceStatus")
	wantMissing(strings.Replace(whole, ":events", ":other", 1), "sqs:DeleteMessage", "sqs:GetQueueUrl", "sqs:ReceiveMessage")

	if got := must(f.MissingActions(ctx, f.apply(controllerRole(f.cluster)).ARN, access)); got != nil {
		t.Errorf("Joiner's own role, which the same apply updates, lacks %v", got)
	}
}
