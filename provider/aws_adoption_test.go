package provider_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/sandbox/awssim"
)

func TestRolesAndQueueOfALiveInstallation(t *testing.T) {
	parallel(t)
	env := cluster(t)
	sim := env.sim(t)
	w := env.workspace(t, moduleWith(`controller = { replicas = 1, mode = "active" }`))
	w.run("apply").says("JoinerPassNodeRoles", "role/"+infra.NodeRoleName(env.Cluster)).lacks("policy_documents = (known after apply)")

	t.Run("another state is refused before it writes", func(t *testing.T) {
		refused := []string{"not by this Terraform state", "set adopt = true", "The node role KarpenterNodeRole-", "The interruption queue Joiner-", "The controller role JoinerController-"}
		const three = `
resource "joiner_node_role" "test" { cluster_name = CLUSTER }
resource "joiner_interruption_queue" "test" { cluster_name = CLUSTER }
resource "joiner_controller_role" "test" { cluster_name = CLUSTER }`
		sim.ResetCalls()
		other := env.workspace(t, strings.ReplaceAll(three, "CLUSTER", "local.cluster"))
		other.fail("plan").says(refused...)
		other.write(strings.ReplaceAll(three, "CLUSTER", "terraform_data.later.output") + `
resource "terraform_data" "later" { input = local.cluster }`)
		other.fail("apply").says("4 to add").says(refused...)
		if i := slices.IndexFunc(sim.Calls(), func(call awssim.Call) bool {
			return !call.Reads() && !strings.Contains(call.Principal, infra.ControllerRoleName(env.Cluster)) && !strings.HasPrefix(call.Action, "eks-auth:")
		}); i >= 0 {
			t.Errorf("the other state called %+v", sim.Calls()[i])
		}
		other.write(strings.ReplaceAll(three, "{ cluster_name = CLUSTER }", "{\ncluster_name = local.cluster\nadopt = true\n}"))
		other.run("plan").says("3 to add")
	})

	t.Run("an interrupted addition resumes", func(t *testing.T) {
		other := env.workspace(t, `
resource "joiner_node_role" "more" {
  cluster_name = local.cluster
  name         = "more-nodes"
}
resource "joiner_interruption_queue" "more" {
  cluster_name = local.cluster
  name         = "more-notices"
}`)
		other.run("apply")
		check(t, os.Remove(filepath.Join(other.dir, "terraform.tfstate")))
		other.run("apply").says("2 added").lacks("Warning")
	})

	const role = "module.karpenter.joiner_controller_role.this[0]"
	w.run("plan", "-replace=module.karpenter.joiner_interruption_queue.this[0]", "-replace="+role).says("2 to add")

	// A replacement of the role that was killed before Terraform saved the new one.
	w.run("apply", "-replace="+role, "-target="+role)
	forget := w.command("state")
	forget.Args = []string{forget.Path, "state", "rm", role}
	check(t, forget.Run())
	w.run("apply").says("1 added")

	for _, mode := range []string{"observe", "active"} {
		w.write(moduleWith(`controller = { replicas = 1, mode = "` + mode + `" }`))
		w.run("apply").says("0 added", "0 destroyed")
		simulation, err := env.AWS.IAM.SimulatePrincipalPolicy(t.Context(), &iam.SimulatePrincipalPolicyInput{
			PolicySourceArn: aws.String("arn:aws:iam::" + env.Account.ID + ":role/" + infra.ControllerRoleName(env.Cluster)),
			ActionNames:     []string{"sqs:DeleteMessage"},
			ResourceArns:    []string{"arn:aws:sqs:" + env.Account.Region + ":" + env.Account.ID + ":" + infra.QueueName(env.Cluster)},
		})
		check(t, err)
		if decision := simulation.EvaluationResults[0].EvalDecision; (decision == "allowed") != (mode == "active") {
			t.Errorf("in the mode %s, a write is %s", mode, decision)
		}
	}
	runOnNewNode(t, env, false)
	w.destroy()
}
