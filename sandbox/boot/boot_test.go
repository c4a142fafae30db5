package boot

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

var cluster = Cluster{Name: "prod", Endpoint: "https://127.0.0.1:6443", CAPEM: []byte("certificate"), ServiceCIDR: "10.100.0.0/16"}

// Each form asks for the same node.
var forms = map[string]string{
	"AL2023": `MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="//"

--//
Content-Type: application/node.eks.aws

apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster: {name: overridden}
  instance: {localStorage: {strategy: Mount}}
  kubelet:
    config: {maxPods: 5, systemReserved: {cpu: 100m}}
    flags: [--node-labels=team=web]
--//
Content-Type: text/x-shellscript

#!/bin/bash
--//
Content-Type: application/node.eks.aws

apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster: {name: prod, apiServerEndpoint: "https://127.0.0.1:6443", certificateAuthority: @CA@, cidr: 10.100.0.0/16}
  kubelet:
    config: {maxPods: 20, registerWithTaints: [{key: new, effect: NoExecute}]}
    flags: ['--node-labels="tier=1"']
--//
`,
	"AL2": `#!/bin/bash -xe
exec > >(tee /var/log/user-data.log) 2>&1
# /etc/eks/bootstrap.sh commented
echo /etc/eks/bootstrap.sh printed
cat <<END
/etc/eks/bootstrap.sh quoted
END
name=prod
/etc/eks/bootstrap.sh "$name" --apiserver-endpoint 'https://127.0.0.1:6443' --b64-cluster-ca @CA@ \
  --use-max-pods false --kubelet-extra-args '--node-labels="team=web,tier=1" --register-with-taints=new:NoExecute --max-pods 20 --system-reserved=cpu=100m'
`,
	"Bottlerocket": `[settings.kubernetes]
cluster-name = "prod"
api-server = "https://127.0.0.1:6443"
cluster-certificate = "@CA@"
max-pods = 20
node-labels = { team = "web", tier = "1" }
node-taints = { new = [":NoExecute"] }
system-reserved = { cpu = "100m" }
`,
	"Windows2022": `<powershell>
# -EKSClusterName commented
$script = "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1"
& $script -EKSClusterName "prod" -APIServerEndpoint 'https://127.0.0.1:6443' -Base64ClusterCA @CA@ ` + "`" + `
  -KubeletExtraArgs '--node-labels="team=web,tier=1" --register-with-taints=''new:NoExecute'' --max-pods=20 --system-reserved=cpu=100m'
</powershell>`,
}

func join(family, data string) (Settings, error) {
	settings, err := Parse(family, []byte(strings.ReplaceAll(data, "@CA@", base64.StdEncoding.EncodeToString(cluster.CAPEM))))
	if err != nil {
		return settings, err
	}
	return settings, settings.Reaches(cluster)
}

func TestEveryFormGivesTheSameKubelet(t *testing.T) {
	want := Kubelet{
		Labels: map[string]string{"team": "web", "tier": "1"}, Taints: []corev1.Taint{{Key: "new", Effect: corev1.TaintEffectNoExecute}},
		MaxPods: 20, SystemReserved: map[string]string{"cpu": "100m"},
	}
	for family, data := range forms {
		for _, image := range []string{family, ""} {
			settings, err := join(image, data)
			if diff := cmp.Diff(want, settings.Kubelet); err != nil || diff != "" {
				t.Errorf("%s data on image %q: error %v, difference:\n%s", family, image, err, diff)
			}
		}
	}
}

func TestAnImageUnderstandsOnlyItsOwnForm(t *testing.T) {
	for image := range forms {
		for family, data := range forms {
			if _, err := join(image, data); image != family && err == nil {
				t.Errorf("a %s image joined with %s data", image, family)
			}
		}
	}
}

func TestWrongDataDoesNotJoin(t *testing.T) {
	for _, edit := range []struct{ from, to, want string }{
		{"prod", "other", `names cluster "other"`},
		{"6443", "6444", "names endpoint"},
		{"@CA@", "b3RoZXI=", "certificate authority"},
		{"web", "w/b", `node label "team"`},
		{"NoExecute", "Never", "no valid effect"},
	} {
		for family, data := range forms {
			if _, err := join(family, strings.ReplaceAll(data, edit.from, edit.to)); err == nil || !strings.Contains(err.Error(), edit.want) {
				t.Errorf("%s with %s: got %v, want an error with %q", family, edit.to, err, edit.want)
			}
		}
	}
	for _, c := range []struct{ family, data, want string }{
		{"AL2023", strings.Replace(forms["AL2023"], "10.100.", "172.20.", 1), "service range"},
		{"AL2023", " \n", "empty"},
		{"AL2", strings.Replace(forms["AL2"], `"$name"`, `"$(hostname)"`, 1), "not plain text"},
		{"AL2", strings.Replace(forms["AL2"], "--max-pods 20", "--max-pods=20 stray", 1), `no argument "stray"`},
		{"AL2", forms["AL2"] + "echo 'unfinished", "quote"},
	} {
		if _, err := join(c.family, c.data); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want an error with %q", c.family, err, c.want)
		}
	}
}

func TestBootstrapScriptCanAskEKSForTheEndpoint(t *testing.T) {
	if _, err := join("AL2", "#!/bin/sh\n/etc/eks/bootstrap.sh prod\n"); err != nil {
		t.Error(err)
	}
}
