package infra_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/sandbox/awssim"
)

const managedInstanceCore = "arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore"

func (f fixture) allowed(roleARN, action string) bool {
	simulation := must(f.IAM.SimulatePrincipalPolicy(f.t.Context(), &iam.SimulatePrincipalPolicyInput{PolicySourceArn: &roleARN, ActionNames: []string{action}}))
	return simulation.EvaluationResults[0].EvalDecision == "allowed"
}

func TestNodesGetSessionManagerAndNoParameters(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{})
	var r *infra.NodeRole
	var arn string
	for writes, err := 1, errKilled; err != nil; writes++ {
		// The role as release 0.1.0 left it.
		r = nodeRole(f.cluster)
		r.SSMPolicy = false
		arn = f.apply(r).ARN
		must(f.IAM.AttachRolePolicy(t.Context(), &iam.AttachRolePolicyInput{RoleName: &r.Name, PolicyArn: aws.String(managedInstanceCore)}))

		r.SSMPolicy = true
		if _, err = f.killedAfter(writes).Apply(t.Context(), r); err != nil && !errors.Is(err, errKilled) {
			t.Fatal(err)
		}
		if !f.allowed(arn, "ssmmessages:OpenDataChannel") || !f.allowed(arn, "ssm:UpdateInstanceInformation") {
			t.Fatalf("after %d writes Session Manager does not work", writes)
		}
	}
	if f.allowed(arn, "ssm:GetParameter") {
		t.Error("nodes can read parameters")
	}

	r.PolicyARNs = []string{managedInstanceCore}
	f.apply(r)
	imported := nodeRole(f.cluster)
	if status := must(f.Refresh(t.Context(), imported, true)); len(status.Drift) > 0 || !slices.Equal(imported.PolicyARNs, r.PolicyARNs) {
		t.Errorf("with the managed policy listed, an import has the policies %v and the drift %v", imported.PolicyARNs, status.Drift)
	}
}

func TestAnObserversRoleOnlyReads(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{})
	r := controllerRole(f.cluster)
	for _, readOnly := range []bool{true, false, true} {
		r.Access.ReadOnly = readOnly
		if arn := f.apply(r).ARN; f.allowed(arn, "iam:ListInstanceProfiles") == readOnly || !f.allowed(arn, "pricing:GetProducts") {
			t.Errorf("with ReadOnly = %t the role has the other policy", readOnly)
		}
	}
	for _, action := range r.Access.Actions() {
		if !strings.Contains(action, ":Describe") && !strings.Contains(action, ":Get") {
			t.Errorf("an observer may call %s", action)
		}
	}
	imported := controllerRole(f.cluster)
	if status := must(f.Refresh(t.Context(), imported, true)); len(status.Drift) > 0 || !imported.Access.ReadOnly {
		t.Errorf("an import has %+v and the drift %v", imported.Access, status.Drift)
	}

	supplied, document := f.foreignRole("supplied"), must(r.Access.Document(must(f.Account(t.Context()))))
	must(f.IAM.PutRolePolicy(t.Context(), &iam.PutRolePolicyInput{RoleName: aws.String("supplied"), PolicyName: aws.String("policy"), PolicyDocument: &document}))
	if missing := must(f.MissingActions(t.Context(), supplied, r.Access)); missing != nil {
		t.Errorf("an observer with its own policy lacks %v", missing)
	}
}

func TestTheQueueDeniesOtherSenders(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{})
	senders := map[string]*sqs.Client{"admin": f.SQS}
	for _, name := range []string{"app", "tester"} {
		f.foreignRole(name)
		must(f.IAM.PutRolePolicy(t.Context(), &iam.PutRolePolicyInput{RoleName: &name, PolicyName: aws.String("send"), PolicyDocument: aws.String(
			`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"sqs:*","Resource":"*"}]}`)}))
		senders[name] = sqs.NewFromConfig(f.sim.AsRole(t, name))
	}
	const tester, send = `"arn:aws:iam::111122223333:role/tester"`, `"Action":"sqs:SendMessage",`
	for i, c := range []struct{ grant, want string }{
		{"", ""},
		{`"Action":"sqs:ReceiveMessage","Principal":"*"`, ""},
		{send + `"Principal":{"Service":"sns.amazonaws.com"}`, ""},
		{send + `"Principal":"*","Condition":{"ArnEquals":{"aws:SourceArn":"arn:aws:sns:us-east-1:111122223333:topic"}}`, ""},
		{send + `"Principal":{"AWS":"444455556666"}`, ""},
		{send + `"Principal":{"AWS":[` + tester + `]}`, "tester"},
		{`"Action":"SQS:*","Principal":{"AWS":"arn:aws:sts::111122223333:assumed-role/tester/session"}`, "tester"},
		{`"NotAction":"sqs:Delete*","Principal":{"AWS":"*"},"Condition":{"ArnLike":{"aws:PrincipalArn":` + tester + `}}`, "tester"},
		{send + `"Principal":{"AWS":"arn:aws:iam::111122223333:root"}`, "admin app tester"},
		{send + `"Principal":"*"`, "admin app tester"},
	} {
		q := queue(f.cluster)
		if c.grant != "" {
			q.AdditionalPolicy = `{"Statement":{"Effect":"Allow","Resource":"*",` + c.grant + `}}`
		}
		url := f.apply(q).QueueURL
		f.wantNoDrift(q)
		var admitted []string
		for name, client := range senders {
			if _, err := client.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: &url, MessageBody: aws.String("{}")}); !infra.Denied(err) {
				f.check(err)
				admitted = append(admitted, name)
			}
		}
		if slices.Sort(admitted); strings.Join(admitted, " ") != c.want {
			t.Errorf("with {%s} the queue admits %v, want %q", c.grant, admitted, c.want)
		}

		f.sim.ResetCalls()
		must(f.launch(f.EC2, fmt.Sprint("template-", i), "", map[string]string{"Name": "node"}))
		deliveries := slices.DeleteFunc(f.sim.Calls(), func(call awssim.Call) bool { return call.Action != "sqs:SendMessage" })
		if len(deliveries) == 0 || deliveries[0].Error != "" {
			t.Errorf("with {%s} the rules' deliveries are %+v", c.grant, deliveries)
		}
	}
}
