package judges

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/mail"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	nodeadm "github.com/awslabs/amazon-eks-ami/nodeadm/api/v1alpha1"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/sandbox/boot"
)

func decodeStrictly(text []byte, into any) error {
	faults, err := strictjson.UnmarshalStrict(text, into)
	if err == nil && len(faults) > 0 {
		return faults[0]
	}
	return err
}

func kubeletOf(t *testing.T, config *nodeadm.NodeConfig) (kubelet kubeletv1beta1.KubeletConfiguration) {
	t.Helper()
	if err := decodeStrictly(must(json.Marshal(config.Spec.Kubelet.Config)), &kubelet); err != nil {
		t.Fatalf("the kubelet's configuration: %v", err)
	}
	return kubelet
}

// lastPart returns Joiner's own part of an archive, as JSON.
func lastPart(userData []byte) (body []byte) {
	message := must(mail.ReadMessage(bytes.NewReader(userData)))
	_, parameters, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	check(err)
	for reader := multipart.NewReader(message.Body, parameters["boundary"]); ; {
		part, err := reader.NextPart()
		if err != nil {
			return must(yaml.YAMLToJSONStrict(body))
		}
		body = must(io.ReadAll(part))
	}
}

// expectClassPrevails checks that a NodeConfig has the cluster's facts, and every setting of the class.
func expectClassPrevails(t *testing.T, n launchedNode, config *nodeadm.NodeConfig) {
	t.Helper()
	want := nodeadm.ClusterDetails{Name: n.cluster.Name, APIServerEndpoint: n.cluster.Endpoint, CertificateAuthority: n.cluster.CAPEM, CIDR: n.cluster.ServiceCIDR}
	if diff := cmp.Diff(want, config.Spec.Cluster); diff != "" {
		t.Errorf("the cluster (-want +got):\n%s", diff)
	}
	if raid := config.Spec.Instance.LocalStorage.Strategy == nodeadm.LocalStorageRAID0; raid != (n.class.Spec.InstanceStorePolicy != "") {
		t.Errorf("the strategy is %q", config.Spec.Instance.LocalStorage.Strategy)
	}
	var asked, got map[string]any
	check(yaml.Unmarshal([]byte(n.variant.reaches), &asked))
	check(json.Unmarshal(must(json.Marshal(config.Spec.Kubelet.Config)), &got))
	if strings.Contains(n.own.text, "--max-pods") {
		// The flag prevails, so Joiner writes its figure and gives it to expressions.
		delete(asked, "maxPods")
		delete(asked, "kubeReserved")
	}
	for name, value := range asked {
		if table, ok := got[name].(map[string]any); ok {
			maps.DeleteFunc(table, func(key string, _ any) bool { return value.(map[string]any)[key] == nil })
		}
		if diff := cmp.Diff(value, got[name]); diff != "" {
			t.Errorf("kubelet.%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestOurNodeConfigDecodesStrictly(t *testing.T) {
	forEachNode(t, func(t *testing.T, n launchedNode) {
		var config nodeadm.NodeConfig
		if err := decodeStrictly(lastPart(n.userData), &config); err != nil {
			t.Fatal(err)
		}
		if got := config.GroupVersionKind(); got != nodeadm.GroupVersion.WithKind("NodeConfig") {
			t.Errorf("the part is a %s", got)
		}
		expectClassPrevails(t, n, &config)
		if diff := cmp.Diff(nodeTaints, kubeletOf(t, &config).RegisterWithTaints); diff != "" {
			t.Errorf("taints (-want +got):\n%s", diff)
		}
	})
}

func nodeadmProgram(t *testing.T) string {
	program := os.Getenv("JOINER_TEST_NODEADM")
	if program == "" {
		t.Skip("JOINER_TEST_NODEADM names no nodeadm")
	}
	return program
}

// runNodeadm always names a file as the source. Without one, nodeadm would ask the instance metadata service.
func runNodeadm(t *testing.T, command string, userData []byte) ([]byte, error) {
	path := filepath.Join(t.TempDir(), "user-data")
	check(os.WriteFile(path, userData, 0o600))
	var log strings.Builder
	run := exec.CommandContext(t.Context(), nodeadmProgram(t), "config", command, "--config-source", "file://"+path)
	run.Stderr = &log
	output, err := run.Output()
	if err != nil {
		return nil, fmt.Errorf("nodeadm config %s: %w\n%s", command, err, &log)
	}
	return output, nil
}

func TestNodeadmMergesToTheNodeThatWasPlanned(t *testing.T) {
	nodeadmProgram(t)
	forEachNode(t, func(t *testing.T, n launchedNode) {
		dump, err := runNodeadm(t, "dump", n.userData)
		if err != nil {
			t.Fatal(err)
		}
		var config nodeadm.NodeConfig
		check(json.Unmarshal(dump, &config))
		kubeletOf(t, &config)
		expectClassPrevails(t, n, &config)
		if !bytes.Contains(dump, []byte(n.own.kept)) {
			t.Errorf("%q of the user's is not in %s", n.own.kept, dump)
		}

		// The simulated node reads one merged document here, so only nodeadm has merged.
		merged, err := boot.Parse("AL2023", dump)
		if err != nil {
			t.Fatal(err)
		}
		for _, taint := range nodeTaints {
			if !slices.Contains(merged.Kubelet.Taints, taint) {
				t.Errorf("the node registers with %v, and not %s", merged.Kubelet.Taints, taint.ToString())
			}
		}
		if pool := merged.Kubelet.Labels[v1.LabelNodePool]; pool != "web" {
			t.Errorf("the node's pool is %q", pool)
		}
		_, allocatable, err := merged.Shape(n.machine)
		check(err)
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods, corev1.ResourceEphemeralStorage} {
			// A share of a capacity is rounded to a byte.
			if planned, got := n.allocatable[name], allocatable[name]; max(planned.MilliValue()-got.MilliValue(), got.MilliValue()-planned.MilliValue()) > tolerance(name) {
				t.Errorf("the node has %s of %s, and %s was planned", &got, name, &planned)
			}
		}
		simulated, err := boot.Parse("AL2023", n.userData)
		if diff := cmp.Diff(merged, simulated, cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(boot.Settings{})); err != nil || diff != "" {
			t.Errorf("the simulated node (%v) merges otherwise (-nodeadm +simulated):\n%s", err, diff)
		}
	})
}

func tolerance(name corev1.ResourceName) int64 {
	if name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
		return 1000
	}
	return 0
}

func TestWhatNodeadmRefusesIsRefusedBeforeALaunch(t *testing.T) {
	nodeadmProgram(t)
	c := startCluster(t, "10.100.0.0/16")
	ours := "Content-Type: application/node.eks.aws\n\n" + string(lastPart(c.launch(t, classVariants[0], ownData{}).userData))
	for name, part := range refusedParts {
		if _, err := runNodeadm(t, "check", []byte(archiveOf(part, ours))); err == nil {
			t.Errorf("%s: nodeadm takes it", name)
		}
		if _, err := boot.Parse("AL2023", []byte(archiveOf(part, ours))); err == nil {
			t.Errorf("%s: the simulated node takes it", name)
		}
		if err := c.cloud.Validator.Validate(t.Context(), c.class(t, "", archiveOf(part))); ec2.ReasonOf(err) != ec2.ReasonUserDataInvalid {
			t.Errorf("%s: the class's validation gives %v", name, err)
		}
	}
}
