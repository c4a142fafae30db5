package sandbox_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

func TestClustersComeAndGo(t *testing.T) {
	t.Parallel()
	box := sandboxtest.Start(t, sandbox.Options{
		BinDir: binDir, Cluster: awssim.Cluster{Name: "later", ServiceCIDR: "fd00:ec2::/108"}, ClusterAbsent: true, ExtraClusters: []string{"other"},
	})
	other := box.Named("other")
	if record, exists := box.AWS.Cluster("other"); !exists || record.Endpoint != other.Endpoint || other.Endpoint == box.Endpoint {
		t.Errorf("EKS has %+v for the cluster at %s", record, other.Endpoint)
	}
	if dns := must(other.Client.CoreV1().Services("kube-system").Get(t.Context(), "kube-dns", metav1.GetOptions{})); dns.Spec.ClusterIP != "fd00:ec2::a" {
		t.Errorf("kube-dns is at %s", dns.Spec.ClusterIP)
	}

	// Adding it would fail if the cluster were not absent.
	for _, step := range []struct {
		change    func() error
		reachable bool
	}{
		{func() error { return box.AWS.AddCluster(awssim.Cluster{Name: "later"}) }, true},
		{func() error { return box.AWS.RemoveCluster("later") }, false},
		{func() error { return box.AWS.AddCluster(awssim.Cluster{Name: "later"}) }, true},
	} {
		if err := step.change(); err != nil {
			t.Fatal(err)
		}
		eventually(t, "the endpoint to follow EKS", func() error {
			err := box.Command(t, "", "kubectl", "create", "configmap", "probe", "--dry-run=server").Run()
			return expect((err == nil) == step.reachable, err)
		})
	}
	if record, _ := box.AWS.Cluster("later"); record.Endpoint != box.Endpoint {
		t.Errorf("EKS gives the endpoint %s, want %s", record.Endpoint, box.Endpoint)
	}
}
