package judges

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go/middleware"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/awssim/awssimtest"
)

// oneOrMore is a list in a policy, where a list of one may be written as a string.
type oneOrMore []string

func (v *oneOrMore) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		text = fmt.Appendf(nil, "[%s]", text)
	}
	return json.Unmarshal(text, (*[]string)(v))
}

type statement struct {
	Sid              string
	Action, Resource oneOrMore
	Condition        map[string]map[string]oneOrMore
}

func (s statement) keys() (keys []string) {
	for _, byKey := range s.Condition {
		keys = slices.AppendSeq(keys, maps.Keys(byKey))
	}
	return keys
}

// writtenStatements applies the provider's resources with each option on, and returns the statements of ours that AWS
// was sent. The module has no policy but these.
func writtenStatements(t *testing.T, region string) (statements []statement) {
	sim := awssimtest.Start(t, awssim.Config{Region: region}, awssim.Cluster{Name: "blue", ServiceCIDR: "fd00:ec2::/108"})
	read := func(text string) {
		var document struct{ Statement []statement }
		check(json.Unmarshal([]byte(text), &document))
		statements = append(statements, slices.DeleteFunc(document.Statement, func(s statement) bool { return !strings.HasPrefix(s.Sid, "Joiner") })...)
	}
	config := sim.Config
	config.APIOptions = append(config.APIOptions, func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("policies", func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
			switch input := in.Parameters.(type) {
			case *iam.CreateRoleInput:
				read(*input.AssumeRolePolicyDocument)
			case *iam.CreatePolicyInput:
				read(*input.PolicyDocument)
			case *iam.PutRolePolicyInput:
				read(*input.PolicyDocument)
			case *sqs.CreateQueueInput:
				read(input.Attributes["Policy"])
			}
			return next.HandleInitialize(ctx, in)
		}), middleware.Before)
	})
	ctx, admin := t.Context(), infra.NewClients(config)
	arn := func(service, resource string) string {
		return strings.Join([]string{"arn", sim.Partition(), service, region, sim.Account(), resource}, ":")
	}
	access := infra.ControllerAccess{
		Cluster: "blue", Queue: "notices", QueueKeyARN: arn("kms", "key/notices"), InstanceProfiles: true, SSMParameterARNs: []string{arn("ssm", "parameter/images/*")},
	}
	senders := `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"sqs:SendMessage","Resource":"*",
		"Principal":{"Service":"sns.amazonaws.com","AWS":["444455556666","arn:` + sim.Partition() + `:iam::444455556666:role/sender"]}}]}`
	for _, resource := range []infra.Resource{
		&infra.NodeRole{Role: roleNamed("blue", "nodes"), CNIPolicy: true, SSMPolicy: true},
		&infra.Queue{Common: infra.Common{Cluster: "blue", Name: "notices"}, RulePrefix: "notices", ManagedEncryption: true, AdditionalPolicy: senders},
		&infra.ControllerRole{Role: roleNamed("blue", "controller"), Access: access, Identity: infra.PodIdentity, Namespace: "a", ServiceAccount: "b"},
		&infra.ControllerRole{
			Role: roleNamed("blue", "observer"), Access: infra.ControllerAccess{Cluster: "blue", ReadOnly: true}, Inline: true, Identity: infra.IRSA, Namespace: "a", ServiceAccount: "c",
		},
	} {
		must(admin.Apply(ctx, resource))
	}
	return statements
}

// A statement may pair each of its actions with each of its resources, although AWS never asks about some pairs. So each
// action and each resource needs one pair that works, and each pair that AWS does ask about needs one statement that works.
func TestOurPoliciesNameWhatIAMHas(t *testing.T) {
	reference := readIAMReference(t)
	for _, region := range []string{"us-east-1", "cn-north-1", "us-gov-west-1"} {
		statements := writtenStatements(t, region)
		works, lacks := map[string]bool{}, map[string]string{}
		for _, s := range statements {
			used := map[string]bool{}
			resources := s.Resource
			if len(resources) == 0 {
				resources = oneOrMore{"arn:aws:iam::111122223333:role/trusting"}
			}
			for _, name := range s.Action {
				for _, action := range reference.actions(name) {
					for _, arn := range resources {
						resource, takes := action.resourceAt(arn)
						if !takes && arn != "*" {
							continue
						}
						pair, keys := name+" on "+arn, s.keys()
						// An identity provider's own keys are named after it, so the reference cannot list them.
						keys = slices.DeleteFunc(keys, func(key string) bool {
							return action.hasKey(resource, key) || name == "sts:AssumeRoleWithWebIdentity" && providerKey.MatchString(key)
						})
						if len(keys) > 0 {
							lacks[pair] = fmt.Sprintf("%s tests %v", s.Sid, keys)
						} else {
							works[pair], used[name], used[arn] = true, true, true
						}
					}
				}
			}
			for _, name := range slices.Concat(s.Action, resources) {
				if !used[name] {
					t.Errorf("%s: no request can match %s in %s", region, name, s.Sid)
				}
			}
		}
		for pair, why := range lacks {
			if !works[pair] {
				t.Errorf("%s: %s, which a request for %s does not have", region, why, pair)
			}
		}
		expectEveryStatement(t, statements)
		t.Logf("%s: %d statements, %d pairs of an action and a resource", region, len(statements), len(works))
	}
}

var providerKey = regexp.MustCompile(`^oidc\.eks\..*:(aud|sub)$`)

// expectEveryStatement fails when the provider has a statement that no option here has turned on.
func expectEveryStatement(t *testing.T, statements []statement) {
	sid := regexp.MustCompile(`(?:allow\(|Sid: |sid\w+ += )"(Joiner\w+)"`)
	for _, path := range must(filepath.Glob("../../provider/infra/*.go")) {
		for _, match := range sid.FindAllStringSubmatch(string(must(os.ReadFile(path))), -1) {
			if !strings.HasSuffix(path, "_test.go") && !slices.ContainsFunc(statements, func(s statement) bool { return s.Sid == match[1] }) {
				t.Errorf("%s of %s was not judged", match[1], filepath.Base(path))
			}
		}
	}
}

// Messages and guides tell users which actions to grant, and examples grant some.
func TestEveryActionThatWeNameExists(t *testing.T) {
	reference, count := readIAMReference(t), 0
	search := exec.Command("git", "grep", "-EoI", `\b(arc-zonal-shift|ec2|ecr|eks|events|iam|kms|pricing|savingsplans|servicequotas|sqs|ssm|ssmmessages|sts):[A-Z][A-Za-z0-9*]*`,
		"--", ":!*_test.go", ":!test", ":!*/testdata/*")
	search.Dir = "../.."
	for line := range strings.FieldsSeq(string(must(search.Output()))) {
		path, name, _ := strings.Cut(line, ":")
		if name == "ec2:Describe" {
			continue // Prose calls them "the ec2:Describe actions".
		}
		prefix, _, _ := strings.Cut(name, ":")
		keys := string(must(os.ReadFile(filepath.Join(iamData, "conditionKeys", prefix+".json"))))
		if count++; len(reference.actions(name)) == 0 && !strings.Contains(keys, `"`+name+`"`) && !strings.Contains(keys, `"`+name+`/`) {
			t.Errorf("%s names %s, which is neither an action nor a condition key", path, name)
		}
	}
	t.Logf("%d mentions", count)
}
