package provider_test

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

const awsSide = `
resource "joiner_node_role" "test" { cluster_name = local.cluster }
resource "joiner_interruption_queue" "test" { cluster_name = local.cluster }
resource "joiner_controller_role" "test" {
  cluster_name       = local.cluster
  node_role_arns     = [joiner_node_role.test.arn]
  interruption_queue = joiner_interruption_queue.test.name
}`

func createRole(t *testing.T, env *environment, name, principal string) string {
	t.Helper()
	trust := fmt.Sprintf(`{"Version":"2012-10-17","Statement":{"Effect":"Allow","Principal":%s,"Action":["sts:AssumeRole","sts:TagSession"]}}`, principal)
	out, err := env.AWS.IAM.CreateRole(t.Context(), &iam.CreateRoleInput{RoleName: &name, AssumeRolePolicyDocument: &trust})
	check(t, err)
	env.markForeign()
	return *out.Role.Arn
}

func TestAFailedApplyIsFinishedByApplyOrDestroy(t *testing.T) {
	parallel(t)
	env := simulated(t, awssim.Config{Region: "us-gov-east-1", PageSize: 2}, awssim.Cluster{Name: strings.Repeat("long-name_", 10)})
	sim, w := env.sim(t), env.workspace(t, awsSide)
	failHalfway := func() {
		for _, action := range []string{"eks:CreateAccessEntry", "events:PutTargets"} {
			check(t, sim.Inject(awssim.Fault{Action: action, Kind: awssim.Deny}))
		}
		w.fail("apply").says("Allow eks:CreateAccessEntry for the identity that runs Terraform", "Allow events:PutTargets")
		sim.ClearFaults()
	}
	failHalfway()
	w.destroy()

	sim.Advance(time.Minute) // SQS holds a deleted queue's name for that long.
	failHalfway()
	w.run("untaint", "joiner_interruption_queue.test") // Replacing it would wait out that minute.
	w.run("apply")
	w.run("plan", "-detailed-exitcode")
	w.destroy()
}

func TestAKilledApplyIsResumed(t *testing.T) {
	parallel(t)
	env := awsOnly(t)
	sim, w := env.sim(t), env.workspace(t, `resource "joiner_node_role" "test" { cluster_name = local.cluster }`)
	sim.SetDelays(awssim.Delays{RoleSeconds: 3600})
	apply := w.command("apply")
	check(t, apply.Start())
	sandboxtest.Eventually(t, 5*time.Minute, "the apply to reach the access entry", func() error {
		if sim.CallCounts()["eks:CreateAccessEntry"] == 0 {
			return os.ErrNotExist
		}
		return nil
	})
	// An interrupt has Terraform stop the provider, where a kill would orphan it. Losing the state does the rest.
	check(t, apply.Process.Signal(os.Interrupt))
	if apply.Wait() == nil {
		t.Fatal("the interrupted apply succeeded")
	}
	check(t, os.Remove(filepath.Join(w.dir, "terraform.tfstate")))

	sim.SetDelays(awssim.Delays{})
	sim.Advance(time.Hour)
	w.run("apply").says("Resumed an existing node role")
	w.destroy()
}

func TestCreateBeforeDestroyKeepsTheNewRole(t *testing.T) {
	parallel(t)
	w := awsOnly(t).workspace(t, `
resource "joiner_node_role" "test" {
  cluster_name = local.cluster
  lifecycle { create_before_destroy = true }
}`)
	w.run("apply")
	w.run("taint", "joiner_node_role.test")
	w.run("apply").says("The node role was left in place")
	w.run("plan", "-detailed-exitcode")
	w.destroy()
}

func TestAWrongClusterNameWritesNothing(t *testing.T) {
	parallel(t)
	env := awsOnly(t)
	w := env.workspace(t, strings.ReplaceAll(awsSide, "local.cluster", `"no-such-cluster"`))
	w.fail("apply").says("The cluster does not exist yet", "Cannot create the node role", `"no-such-cluster" is not in`, env.Cluster)
	check(t, env.checkClean(nil))
}

func TestSuppliedRoles(t *testing.T) {
	parallel(t)
	env := awsOnly(t)
	env.sim(t)
	nodes := createRole(t, env, "KarpenterNodeRole-sandbox", `{"Service":"ec2.amazonaws.com"}`)
	controller := createRole(t, env, "theirs", `{"Service":"pods.eks.amazonaws.com"}`)
	w := env.workspace(t, `resource "joiner_node_role" "test" { cluster_name = local.cluster }`)
	w.fail("apply").says("cannot be created as things stand", "Joiner did not make it", "existing_role_arn")

	w.write(fmt.Sprintf(`
resource "joiner_node_role" "test" {
  cluster_name      = local.cluster
  existing_role_arn = %q
}
resource "joiner_controller_role" "test" {
  cluster_name      = local.cluster
  existing_role_arn = %q
}
output "role" { value = joiner_controller_role.test.arn }`, nodes, controller))
	w.run("apply").says("The role lacks permissions that the controller needs", "ec2:CreateFleet", `+ role = "`+controller)
	check(t, os.Remove(filepath.Join(w.dir, "terraform.tfstate")))
	w.run("import", "joiner_node_role.test", "sandbox/"+nodes)
	w.run("import", "joiner_controller_role.test", "sandbox/"+controller)
	w.run("plan", "-detailed-exitcode")
	w.destroy()
}

func TestWhatOthersMadeIsImportedAsItIs(t *testing.T) {
	parallel(t)
	env := awsOnly(t)
	sim := env.sim(t)
	createRole(t, env, "nodes", `{"Service":"ec2.amazonaws.com"}`)
	createRole(t, env, "controller", `{"Service":"pods.eks.amazonaws.com"}`)
	check(t, called(env.AWS.SQS.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: aws.String("events")})))
	env.foreign = nil
	var imports string
	for kind, name := range map[string]string{"node_role": "nodes", "controller_role": "controller", "interruption_queue": "events"} {
		imports += fmt.Sprintf("import {\n  provider = joiner\n  to = joiner_%s.test\n  id = \"sandbox/%s\"\n}\n", kind, name)
	}
	w := env.workspace(t, imports)
	w.run("plan", "-generate-config-out=generated.tf").says("3 to import, 0 to add, 0 to change, 0 to destroy")
	w.write(strings.ReplaceAll(imports, "provider = joiner", "")) // Terraform allows that line only while it generates.
	w.run("apply")
	w.run("plan", "-detailed-exitcode")
	if writes := sim.CallCounts()["iam:TagRole"] + sim.CallCounts()["events:PutRule"]; writes > 0 {
		t.Errorf("%d writes to what was only imported", writes)
	}

	env.markForeign()
	w.destroy().says("The imported node role stays in AWS", "The imported controller role stays in AWS", "The imported interruption queue stays in AWS")
	w.run("apply")
	env.foreign = nil

	check(t, os.Remove(filepath.Join(w.dir, "generated.tf")))
	handWritten := `
resource "joiner_node_role" "test" {
  cluster_name = local.cluster
  name         = "nodes"
  KEEP
}
resource "joiner_controller_role" "test" {
  cluster_name = local.cluster
  name         = "controller"
}
resource "joiner_interruption_queue" "test" {
  cluster_name = local.cluster
  name         = "events"
}`
	w.write(strings.Replace(handWritten, "KEEP", "keep_as_imported = true", 1))
	w.fail("plan").says("attach_cni_policy differs from the state")
	w.write(strings.Replace(handWritten, "KEEP", "", 1))
	w.run("apply").says("0 added, 3 changed, 0 destroyed")
	w.run("plan", "-detailed-exitcode")
	w.destroy()
}

func TestBadAWSArgumentsAreRefusedOffline(t *testing.T) {
	parallel(t)
	awsOnly(t).workspace(t, `
resource "joiner_node_role" "a" {
  cluster_name = "arn:aws:eks:us-east-1:111122223333:cluster/blue"
  path         = "nodes"
  tags         = { "aws:team" = "x" }
}
resource "joiner_controller_role" "b" {
  cluster_name           = "blue"
  existing_role_arn      = "arn:aws:iam::111122223333:role/theirs"
  additional_policy_json = "Effect: Allow"
}
resource "joiner_interruption_queue" "c" {
  cluster_name = "blue"
  kms_key_arn  = "alias/aws/sqs"
}
resource "joiner_upgrade_guard" "d" {
  cluster_name       = "blue"
  kubernetes_version = 1.30
}`).fail("validate").says("not its ARN", "must start and end with a slash", "The tag aws:team is reserved", "The policy is not JSON",
		`"existing_role_arn" cannot be specified when "additional_policy_json" is specified`, "no interruption would ever arrive", `write "1.30"`)
}

func TestAnOversizedPolicyFailsThePlan(t *testing.T) {
	parallel(t)
	awsOnly(t).workspace(t, `
resource "joiner_controller_role" "test" {
  cluster_name   = local.cluster
  inline_policy  = true
  node_role_arns = [for i in range(70) : format("arn:aws:iam::111122223333:role/%064d", i)]
}`).fail("plan").says("IAM allows a role 10240 inline; set inline_policy = false")
}

func TestProviderSettings(t *testing.T) {
	parallel(t)
	env := awsOnly(t)
	sim := env.sim(t)
	role := createRole(t, env, "deployer", fmt.Sprintf(`{"AWS":"arn:aws:iam::%s:root"}`, env.Account.ID))
	check(t, called(env.AWS.IAM.PutRolePolicy(t.Context(), &iam.PutRolePolicyInput{
		RoleName: aws.String("deployer"), PolicyName: aws.String("all"),
		PolicyDocument: aws.String(`{"Version":"2012-10-17","Statement":{"Effect":"Allow","Action":"*","Resource":"*"}}`),
	})))
	env.markForeign()
	// The environment now leads to a server that knows nothing, so only the provider block can work.
	url, empty := env.variables["AWS_ENDPOINT_URL"], httptest.NewServer(nil)
	t.Cleanup(empty.Close)
	env.variables["AWS_ENDPOINT_URL"] = empty.URL
	env.variables["AWS_REGION"] = ""

	w := env.workspace(t, awsSide)
	w.fail("plan").says("No AWS region is set")
	w.write(fmt.Sprintf(`
resource "terraform_data" "later" { input = %q }
provider "joiner" {
  region = "us-east-1"
  assume_role { role_arn = terraform_data.later.output }
  endpoints {
    ec2    = %[2]q
    eks    = %[2]q
    events = %[2]q
    iam    = %[2]q
    sqs    = %[2]q
    sts    = %[2]q
  }
}`, role, url) + awsSide)
	sim.ResetCalls()
	w.run("plan")
	if calls := sim.Calls(); len(calls) > 0 {
		t.Errorf("the provider called %s before its configuration was known", calls[0].Action)
	}
	w.run("apply")
	for _, call := range sim.Calls() {
		if call.Action != "sts:AssumeRole" && !strings.Contains(call.Principal, "assumed-role/deployer/") {
			t.Fatalf("%s was called as %s", call.Action, call.Principal)
		}
	}
	w.destroy()
}
