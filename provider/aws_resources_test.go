package provider_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/knownvalue"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
	"github.com/hashicorp/terraform-plugin-testing/terraform"
	"github.com/hashicorp/terraform-plugin-testing/tfjsonpath"

	"joiner.dev/joiner/provider/infra"
)

// updatedInPlace checks that the plan updates a resource, with the named attributes still known.
func updatedInPlace(address string, stillKnown ...string) resource.ConfigPlanChecks {
	checks := []plancheck.PlanCheck{plancheck.ExpectResourceAction(address, plancheck.ResourceActionUpdate)}
	for _, name := range stillKnown {
		checks = append(checks, plancheck.ExpectKnownValue(address, tfjsonpath.New(name), knownvalue.NotNull()))
	}
	return resource.ConfigPlanChecks{PreApply: checks}
}

func importedWhole(address string) resource.TestStep {
	return resource.TestStep{ResourceName: address, ImportState: true, ImportStateVerify: true, ImportStateVerifyIgnore: []string{"timeouts"}}
}

func TestNodeRole(t *testing.T) {
	env := awsOnly(t)
	const address = "joiner_node_role.test"
	name := infra.NodeRoleName(env.Cluster)
	readOnly := fmt.Sprintf("arn:%s:iam::aws:policy/AmazonEC2ContainerRegistryReadOnly", env.Account.Partition)
	config := func(defaultTags, arguments string) string {
		return fmt.Sprintf(`
provider "joiner" {
  default_tags {
    tags = { %s }
  }
}
resource "joiner_node_role" "test" {
  cluster_name = local.cluster
  %s
}`, defaultTags, arguments)
	}
	updated := config(`team = "default", env = "test"`, fmt.Sprintf(`
  description              = "Nodes"
  max_session_duration     = 7200
  attach_ssm_policy        = false
  additional_policy_arns   = [%q]
  permissions_boundary_arn = %[1]q
  tags                     = { team = "platform" }
  timeouts                 = { update = "3m" }`, readOnly))
	liveRole := func(*terraform.State) error {
		out, err := env.AWS.IAM.GetRole(t.Context(), &iam.GetRoleInput{RoleName: &name})
		if err != nil {
			return err
		}
		tags := map[string]string{}
		for _, tag := range out.Role.Tags {
			tags[*tag.Key] = *tag.Value
		}
		if aws.ToString(out.Role.Description) != "Nodes" || tags["team"] != "platform" || tags["env"] != "test" || tags["old"] != "" {
			return fmt.Errorf("the role has the description %q and the tags %v", aws.ToString(out.Role.Description), tags)
		}
		return nil
	}
	env.test(t,
		resource.TestStep{Config: config(`old = "tag"`, ""), Check: resource.ComposeAggregateTestCheckFunc(
			resource.TestCheckResourceAttr(address, "name", name),
			resource.TestCheckResourceAttr(address, "instance_profile_name", name),
			resource.TestMatchResourceAttr(address, "access_entry_arn", regexp.MustCompile(":access-entry/")),
		)},
		resource.TestStep{Config: updated, ConfigPlanChecks: updatedInPlace(address, "arn", "unique_id", "instance_profile_arn", "access_entry_arn"), Check: liveRole},
		resource.TestStep{
			PreConfig: func() {
				check(t, called(env.AWS.IAM.UpdateRole(t.Context(), &iam.UpdateRoleInput{RoleName: &name, Description: aws.String("edited")})))
				check(t, called(env.AWS.IAM.UntagRole(t.Context(), &iam.UntagRoleInput{RoleName: &name, TagKeys: []string{"env"}})))
				check(t, called(env.AWS.IAM.RemoveRoleFromInstanceProfile(t.Context(), &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: &name, RoleName: &name})))
			},
			Config: updated, ConfigPlanChecks: updatedInPlace(address), Check: liveRole,
		},
		importedWhole(address),
		resource.TestStep{
			Config:           config("", `path = "/joiner/"`),
			ConfigPlanChecks: resource.ConfigPlanChecks{PreApply: []plancheck.PlanCheck{plancheck.ExpectResourceAction(address, plancheck.ResourceActionReplace)}},
			Check:            resource.TestMatchResourceAttr(address, "arn", regexp.MustCompile(":role/joiner/")),
		},
	)
}

func TestControllerRole(t *testing.T) {
	env := awsOnly(t)
	const address = "joiner_controller_role.test"
	name := infra.ControllerRoleName(env.Cluster)
	config := func(arguments string) string {
		return fmt.Sprintf(`
resource "joiner_node_role" "test" {
  cluster_name = local.cluster
  name         = "joiner-test-nodes"
}
resource "joiner_controller_role" "test" {
  cluster_name   = local.cluster
  node_role_arns = [joiner_node_role.test.arn]
  %s
}`, arguments)
	}
	moved := config(`
  namespace          = "joiner"
  interruption_queue = "events"`)
	associated := func(namespace string, want bool) resource.TestCheckFunc {
		return func(*terraform.State) error {
			role, err := env.AWS.PodIdentityRole(t.Context(), env.Cluster, namespace, "karpenter")
			if err == nil && strings.HasSuffix(role, "/"+name) != want {
				err = fmt.Errorf("the service account in %s has the role %q", namespace, role)
			}
			return err
		}
	}
	env.test(t,
		resource.TestStep{Config: config(""), Check: resource.ComposeAggregateTestCheckFunc(
			associated("kube-system", true),
			resource.TestMatchResourceAttr(address, "policy_documents.0", regexp.MustCompile("role/joiner-test-nodes")),
		)},
		resource.TestStep{
			Config: moved, ConfigPlanChecks: updatedInPlace(address, "arn", "unique_id", "policy_documents"),
			Check: resource.ComposeAggregateTestCheckFunc(associated("kube-system", false), associated("joiner", true)),
		},
		resource.TestStep{
			PreConfig: func() {
				attached, err := env.AWS.IAM.ListAttachedRolePolicies(t.Context(), &iam.ListAttachedRolePoliciesInput{RoleName: &name})
				check(t, err)
				check(t, called(env.AWS.IAM.DetachRolePolicy(t.Context(), &iam.DetachRolePolicyInput{RoleName: &name, PolicyArn: attached.AttachedPolicies[0].PolicyArn})))
			},
			Config: moved, ConfigPlanChecks: updatedInPlace(address),
		},
		importedWhole(address),
		resource.TestStep{
			Config: config(`
  identity      = "irsa"
  inline_policy = true`),
			ConfigPlanChecks: updatedInPlace(address),
			Check:            resource.ComposeAggregateTestCheckFunc(associated("joiner", false), resource.TestCheckNoResourceAttr(address, "pod_identity_association_arn")),
		},
	)
}

func TestInterruptionQueue(t *testing.T) {
	env := awsOnly(t)
	const address = "joiner_interruption_queue.test"
	name := infra.QueueName(env.Cluster)
	config := func(arguments string) string {
		return fmt.Sprintf(`
resource "joiner_interruption_queue" "test" {
  cluster_name = local.cluster
  %s
}`, arguments)
	}
	key := fmt.Sprintf("arn:%s:kms:%s:%s:key/1234abcd-12ab-34cd-56ef-1234567890ab", env.Account.Partition, env.Account.Region, env.Account.ID)
	encrypted := config(fmt.Sprintf(`
  kms_key_arn                       = %q
  kms_data_key_reuse_period_seconds = 600
  tags                              = { team = "platform" }`, key))
	env.test(t,
		resource.TestStep{Config: config(""), Check: resource.ComposeAggregateTestCheckFunc(
			resource.TestCheckResourceAttr(address, "name", name),
			resource.TestCheckResourceAttr(address, "rule_arns.#", "5"),
		)},
		resource.TestStep{Config: encrypted, ConfigPlanChecks: updatedInPlace(address, "arn", "url", "rule_arns")},
		resource.TestStep{
			PreConfig: func() {
				queue, err := env.AWS.SQS.GetQueueUrl(t.Context(), &sqs.GetQueueUrlInput{QueueName: &name})
				check(t, err)
				check(t, called(env.AWS.SQS.SetQueueAttributes(t.Context(), &sqs.SetQueueAttributesInput{QueueUrl: queue.QueueUrl, Attributes: map[string]string{"Policy": ""}})))
				check(t, called(env.AWS.EventBridge.RemoveTargets(t.Context(), &eventbridge.RemoveTargetsInput{
					Rule: aws.String(infra.RulePrefix(name) + "-Health"), Ids: []string{"KarpenterInterruptionQueueTarget"},
				})))
			},
			Config: encrypted, ConfigPlanChecks: updatedInPlace(address),
		},
		importedWhole(address),
		resource.TestStep{Config: config(""), ConfigPlanChecks: updatedInPlace(address), Check: resource.TestCheckNoResourceAttr(address, "kms_key_arn")},
	)
}

func TestControllerPolicyMatchesTheRoles(t *testing.T) {
	awsOnly(t).test(t, resource.TestStep{
		Config: `
data "joiner_controller_policy" "test" {
  cluster_name       = local.cluster
  interruption_queue = "events"
}
resource "joiner_controller_role" "test" {
  cluster_name       = local.cluster
  interruption_queue = "events"
}`,
		Check: resource.ComposeAggregateTestCheckFunc(
			resource.TestCheckResourceAttrPair("data.joiner_controller_policy.test", "documents.#", "joiner_controller_role.test", "policy_documents.#"),
			resource.TestCheckResourceAttrPair("data.joiner_controller_policy.test", "documents.0", "joiner_controller_role.test", "policy_documents.0"),
			resource.TestCheckTypeSetElemAttr("data.joiner_controller_policy.test", "actions.*", "sqs:ReceiveMessage"),
			resource.TestMatchResourceAttr("data.joiner_controller_policy.test", "json", regexp.MustCompile(`:events"`)),
		),
	})
}
