package infra_test

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/sandbox/awssim"
)

func TestAProfilesRoleIsAssumedAtTheGivenEndpoint(t *testing.T) {
	f := start(t, awssim.Config{})
	trust := `{"Version":"2012-10-17","Statement":{"Effect":"Allow","Principal":{"AWS":"arn:aws:iam::111122223333:root"},"Action":"sts:AssumeRole"}}`
	role := must(f.IAM.CreateRole(t.Context(), &iam.CreateRoleInput{RoleName: aws.String("deployer"), AssumeRolePolicyDocument: &trust})).Role
	file := filepath.Join(t.TempDir(), "config")
	f.check(os.WriteFile(file, fmt.Appendf(nil, "[profile keys]\naws_access_key_id = %s\naws_secret_access_key = %s\n[profile deploy]\nrole_arn = %s\nsource_profile = keys\n",
		f.sim.Admin().AccessKeyID, f.sim.Admin().SecretAccessKey, *role.Arn), 0o600))
	empty := httptest.NewServer(nil)
	t.Cleanup(empty.Close)
	f.sim.Setenv(t)
	t.Setenv("AWS_CONFIG_FILE", file)
	t.Setenv("AWS_ENDPOINT_URL_STS", empty.URL)

	clients := must(infra.Connect(t.Context(), infra.Settings{Profile: "deploy", Endpoints: map[string]string{"sts": f.sim.URL}}))
	if caller := *must(clients.STS.GetCallerIdentity(t.Context(), &sts.GetCallerIdentityInput{})).Arn; !strings.Contains(caller, "assumed-role/deployer/") {
		t.Errorf("the caller is %s", caller)
	}
}
