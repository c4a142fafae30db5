package infra_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go/middleware"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/sandbox/awssim"
)

var readOnly = regexp.MustCompile(`^(\w+:)?(Get|List|Describe|Simulate)`)

var errKilled = errors.New("killed")

// killedAfter returns clients whose process dies once AWS has carried out a number of writes.
func (f fixture) killedAfter(writes int) *infra.Clients {
	config := f.sim.Config.Copy()
	config.APIOptions = append(config.APIOptions, func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("kill", func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
			if writes == 0 {
				return middleware.InitializeOutput{}, middleware.Metadata{}, errKilled
			}
			if !readOnly.MatchString(middleware.GetOperationName(ctx)) {
				writes--
			}
			return next.HandleInitialize(ctx, in)
		}), middleware.After)
	})
	return infra.NewClients(config)
}

func (f fixture) writes() (actions []string) {
	for _, call := range f.sim.Calls() {
		if !readOnly.MatchString(call.Action) {
			actions = append(actions, call.Action)
		}
	}
	return actions
}

func TestEveryNameRegionAndPartition(t *testing.T) {
	t.Parallel()
	for region, name := range map[string]string{
		"us-east-1": "a", "ap-northeast-1": "ten_chars-", "us-gov-east-1": strings.Repeat("g", 100), "cn-northwest-1": strings.Repeat("C", 100), "us-isob-east-1": strings.Repeat("9", 100),
	} {
		t.Run(region, func(t *testing.T) {
			t.Parallel()
			// The twin differs only past the point where names are cut.
			clusters := []awssim.Cluster{{Name: name}, {Name: name[:len(name)-1] + "z"}}
			f := start(t, awssim.Config{Region: region, PageSize: 1}, clusters...)
			var made []infra.Resource
			for _, cluster := range clusters {
				for _, build := range kinds {
					made = append(made, build(cluster.Name))
					if arn := f.apply(made[len(made)-1]).ARN; !strings.HasPrefix(arn, "arn:"+f.sim.Partition()+":") {
						t.Errorf("%s is not in the partition %s", arn, f.sim.Partition())
					}
				}
			}
			for _, r := range made {
				f.wantNoDrift(r)
				f.remove(r)
			}
			f.wantInventory(nil)
		})
	}
}

func TestShortenedNamesNeverChange(t *testing.T) {
	got := infra.NodeRoleName(strings.Repeat("a", 100))
	if want := "KarpenterNodeRole-" + strings.Repeat("a", 37) + "-e5439b07"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAKillAtAnyWriteCanBeFinished(t *testing.T) {
	t.Parallel()
	for name, build := range kinds {
		for _, killed := range []string{"create, then apply", "create, then destroy", "destroy, then destroy", "destroy, then apply"} {
			t.Run(name+"/"+killed, func(t *testing.T) {
				t.Parallel()
				f := start(t, awssim.Config{})
				for writes := 1; ; writes++ {
					r := build(f.cluster)
					var err error
					if strings.HasPrefix(killed, "create") {
						_, err = f.killedAfter(writes).Apply(t.Context(), r)
					} else {
						f.apply(r)
						_, err = f.killedAfter(writes).Delete(t.Context(), r)
					}
					if err == nil && writes > 3 {
						return
					} else if !errors.Is(err, errKilled) {
						t.Fatalf("after %d writes: got %v, want a kill", writes, err)
					}
					f.sim.Advance(61 * time.Second) // SQS holds a deleted queue's name for a minute.
					if strings.HasSuffix(killed, "apply") {
						r = build(f.cluster) // A kill leaves no state.
						f.apply(r)
						f.wantNoDrift(r)
					} else if status := must(f.Refresh(t.Context(), r, false)); !status.Exists {
						f.wantInventory(nil) // Terraform would forget the resource now.
					}
					f.remove(r)
					f.wantInventory(nil)
					f.sim.Advance(61 * time.Second)
				}
			})
		}
	}
}

func TestThrottlingLostRepliesAndSlowPropagation(t *testing.T) {
	t.Parallel()
	for name, build := range kinds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, awssim.Config{Delays: awssim.Delays{RoleSeconds: 0.5}})
			f.check(f.sim.Inject(awssim.Fault{Action: "*:Create*", Kind: awssim.LoseReply, Count: 2}))
			f.check(f.sim.Inject(awssim.Fault{Action: "*:List*", Kind: awssim.Throttle, Count: 2}))
			r := build(f.cluster)
			f.apply(r)
			f.wantNoDrift(r)
			f.check(f.sim.Inject(awssim.Fault{Action: "*:Delete*", Kind: awssim.LoseReply, Count: 2}))
			f.remove(r)
			f.wantInventory(nil)
		})
	}
}

func TestWhatIsSomeoneElsesIsNeverTouched(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		resource infra.Resource
		existing func(f fixture, ctx context.Context)
		want     string
	}{
		"role": {nodeRole("blue"), func(f fixture, _ context.Context) { f.foreignRole("KarpenterNodeRole-blue") }, `import it with the id "blue/KarpenterNodeRole-blue"`},
		"role of another cluster": {nodeRole("blue"), func(f fixture, _ context.Context) {
			other := nodeRole("green")
			other.Name = "KarpenterNodeRole-blue"
			f.apply(other)
		}, "belongs to us-east-1/green"},
		"instance profile": {nodeRole("blue"), func(f fixture, ctx context.Context) {
			must(f.IAM.CreateInstanceProfile(ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: aws.String("KarpenterNodeRole-blue")}))
		}, "create_instance_profile = false"},
		"association": {controllerRole("blue"), func(f fixture, ctx context.Context) {
			trust := `{"Version":"2012-10-17","Statement":{"Effect":"Allow","Principal":{"Service":"pods.eks.amazonaws.com"},"Action":["sts:AssumeRole","sts:TagSession"]}}`
			role := must(f.IAM.CreateRole(ctx, &iam.CreateRoleInput{RoleName: aws.String("theirs"), AssumeRolePolicyDocument: &trust})).Role
			must(f.EKS.CreatePodIdentityAssociation(ctx, &eks.CreatePodIdentityAssociationInput{
				ClusterName: aws.String("blue"), Namespace: aws.String("kube-system"), ServiceAccount: aws.String("karpenter"), RoleArn: role.Arn,
			}))
		}, "already gives the role"},
		"queue": {queue("blue"), func(f fixture, ctx context.Context) {
			must(f.SQS.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: aws.String("Joiner-blue")}))
		}, `import it with the id "blue/Joiner-blue"`},
		"rule": {queue("blue"), func(f fixture, ctx context.Context) {
			must(f.EventBridge.PutRule(ctx, &eventbridge.PutRuleInput{Name: aws.String("Joiner-blue-Health"), EventPattern: aws.String(`{"source":["theirs"]}`)}))
		}, "choose another rule_name_prefix"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, awssim.Config{}, awssim.Cluster{Name: "blue"}, awssim.Cluster{Name: "green"})
			c.existing(f, t.Context())
			f.sim.ResetCalls()
			f.wantError(f.Obstacle(t.Context(), c.resource), c.want)
			_, err := f.Apply(t.Context(), c.resource)
			f.wantError(err, c.want)
			f.remove(c.resource)
			if writes := f.writes(); len(writes) > 0 {
				t.Errorf("wrote %v", writes)
			}
		})
	}
}

func TestARoleThatTookOurNameSurvivesDestroy(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{})
	r := nodeRole(f.cluster)
	f.apply(r)
	f.remove(r)
	f.foreignRole(r.Name)
	theirs := f.inventory()
	if must(f.Refresh(t.Context(), r, false)).Exists {
		t.Error("a refresh takes the new role for ours")
	}
	f.remove(r)
	f.wantInventory(theirs)
}

func TestOnlyTheLastWriterDeletes(t *testing.T) {
	t.Parallel()
	for name, build := range kinds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, awssim.Config{})
			deposed, successor := build(f.cluster), build(f.cluster)
			f.apply(deposed)
			if !f.apply(successor).Found {
				t.Error("the second apply did not report what it found")
			}
			if !f.remove(deposed).ClaimedByAnother {
				t.Error("the deletion did not report what it left")
			}
			f.wantNoDrift(successor)
			f.remove(successor)
			f.wantInventory(nil)
		})
	}
}

func TestImportRecoversEverySetting(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{})
	const key = "arn:aws:kms:us-east-1:111122223333:key/1234abcd"
	node, controller, inline, q := nodeRole("blue"), controllerRole("blue"), controllerRole("blue"), queue("blue")
	node.Path, node.Description, node.MaxSessionSeconds, node.SSMPolicy, node.AccessEntryType = "/nodes/", "Nodes", 7200, false, "EC2_WINDOWS"
	node.PermissionsBoundary, node.PolicyARNs = f.foreignPolicy("boundary", readPolicy), []string{f.foreignPolicy("extra", readPolicy)}
	controller.Namespace, controller.ServiceAccount = "joiner", "controller"
	controller.Access = infra.ControllerAccess{
		Cluster: "blue", Queue: "events", QueueKeyARN: key, AdditionalPolicy: readPolicy,
		NodeRoleARNs: []string{"arn:aws:iam::111122223333:role/a"}, SSMParameterARNs: []string{"arn:aws:ssm:us-east-1:111122223333:parameter/images/*"},
	}
	inline.Name, inline.Inline, inline.Identity, inline.Namespace, inline.AdditionalTrust = "inline", true, infra.IRSA, "fargate", ec2Trust
	q.RulePrefix, q.KeyARN, q.KeyReuseSeconds = "rules", key, 600

	blankController := func(name string) *infra.ControllerRole {
		r := controllerRole("blue")
		r.Name, r.Access = name, infra.ControllerAccess{Cluster: "blue"}
		return r
	}
	for original, imported := range map[infra.Resource]infra.Resource{node: nodeRole("blue"), controller: blankController(controller.Name), inline: blankController("inline"), q: queue("blue")} {
		f.apply(original)
		imported.Base().Tags = nil
		if status := must(f.Refresh(t.Context(), imported, true)); len(status.Drift) > 0 {
			t.Errorf("%s has drift after import: %v", original.Base().Name, status.Drift)
		}
		if diff := cmp.Diff(original, imported, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s was imported differently (-want +got):\n%s", original.Base().Name, diff)
		}
	}
}

func TestAnImportedForeignRoleBecomesOurs(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{})
	r := nodeRole(f.cluster)
	f.foreignRole(r.Name)
	if status := must(f.Refresh(t.Context(), r, true)); !status.Exists || len(status.Drift) == 0 {
		t.Fatalf("got %+v, want an existing role with drift", status)
	}
	f.apply(r)
	f.wantNoDrift(r)
	f.remove(r)
	f.wantInventory(nil)
}

func TestErrorsNameTheCauseAndTheFix(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{}, awssim.Cluster{Name: "blue"}, awssim.Cluster{Name: "old", AuthenticationMode: "CONFIG_MAP"})
	typo, absent := nodeRole("blue"), nodeRole("blue")
	typo.PolicyARNs = []string{"arn:aws:iam::111122223333:policy/typo"}
	absent.ExistingARN = "arn:aws:iam::111122223333:role/absent"
	for r, want := range map[infra.Resource]string{
		queue("bleu"): `"bleu" is not in us-east-1, which has blue, old`, nodeRole("old"): "change it to API_AND_CONFIG_MAP",
		typo: "policy/typo does not exist", absent: "check existing_role_arn",
	} {
		outcome, err := f.Apply(t.Context(), r)
		if f.wantError(err, want); outcome.Wrote {
			t.Errorf("%q came after a write", want)
		}
	}
	f.wantInventory(nil)

	for action, r := range map[string]infra.Resource{"iam:CreateRole": nodeRole("blue"), "events:PutRule": queue("blue"), "iam:CreateServiceLinkedRole": controllerRole("blue")} {
		f.check(f.sim.Inject(awssim.Fault{Action: action, Kind: awssim.Deny, Count: 1}))
		_, err := f.Apply(t.Context(), r)
		f.wantError(err, fmt.Sprintf("Allow %s for the identity that runs Terraform", action))
	}
}

func TestATimeoutSaysWhatWasAwaited(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{Delays: awssim.Delays{RoleSeconds: 3600}})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for ctx.Err() == nil && f.sim.CallCounts()["eks:CreateAccessEntry"] < 2 {
			time.Sleep(10 * time.Millisecond)
		}
		cancel()
	}()
	_, err := f.Apply(ctx, nodeRole(f.cluster))
	f.wantError(err, "the access entry for the role KarpenterNodeRole-blue is missing")
}

func TestTheSpotRoleIsSharedAndKept(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{}, awssim.Cluster{Name: "blue"}, awssim.Cluster{Name: "green"})
	blue, green := controllerRole("blue"), controllerRole("green")
	f.apply(blue)
	// The other cluster looks before IAM shows the role, and so tries to make it too.
	f.check(f.sim.Inject(awssim.Fault{Action: "iam:GetRole", Kind: awssim.Fail, Code: "NoSuchEntity", Status: 404, Count: 2}))
	f.apply(green)
	f.remove(blue)
	f.remove(green)
	if tries := f.sim.CallCounts()["iam:CreateServiceLinkedRole"]; tries != 2 {
		t.Errorf("%d tries to make the role, want 2", tries)
	}
	if left := f.sim.Inventory(); len(left) != 1 || !slices.ContainsFunc(left, func(r awssim.Resource) bool { return r.Type == "iam:service-linked-role" }) {
		t.Errorf("AWS holds %v, want the service-linked role alone", left)
	}
}
