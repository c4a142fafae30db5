package image

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/go-logr/logr"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/process"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

// homeVariable names a home folder into which `make install` has put the provider. `make test-image` sets it.
const homeVariable = "JOINER_TEST_HOME"

func TestThePushedImageLaunchesANodeUnderARealKubelet(t *testing.T) {
	home := os.Getenv(homeVariable)
	if home == "" {
		t.Skip("run `make test-image` as root")
	}
	log.SetLogger(logr.Discard())
	s := sandboxtest.Start(t, sandbox.Options{})
	ports, err := process.ReservePorts(3)
	must(t, err)
	t.Cleanup(func() { process.ReleasePorts(ports) })
	injectPodIdentity(t, s)
	addPullSecret(t, s)
	startNode(t, s, ports[0])
	sandboxtest.Eventually(t, 2*time.Minute, "the kubelet's node", func() error {
		node, err := s.Client.CoreV1().Nodes().Get(t.Context(), nodeName, metav1.GetOptions{})
		if err == nil && len(node.Spec.Taints) > 1 {
			return fmt.Errorf("it has the taints %v", node.Spec.Taints)
		}
		return err
	})

	// There is no pod network and no kube-proxy, so the pod is told the loopback addresses. The proxy refuses any other.
	server, err := url.Parse(s.Endpoint)
	must(t, err)
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "main.tf"), fmt.Appendf(nil, `
module "karpenter" {
  source       = %q
  cluster_name = %q
  controller = {
    replicas                    = 1
    image_pull_secrets          = ["ecr"]
    host_network                = true
    node_selector               = { "kubernetes.io/hostname" = %[3]q }
    topology_spread_constraints = jsonencode([])
    settings                    = { bind_address = %[3]q, metrics_port = %[4]q, health_probe_port = %[5]q }
    env = {
      KUBERNETES_SERVICE_HOST   = %[3]q
      KUBERNETES_SERVICE_PORT   = %[6]q
      AWS_ENDPOINT_URL          = %[7]q
      HTTP_PROXY                = %[7]q
      HTTPS_PROXY               = %[7]q
      AWS_EC2_METADATA_DISABLED = "true"
    }
  }
}
`, filepath.Join(sandboxtest.Root(t), "modules", "karpenter"), s.Name, process.Loopback, ports[1].String(), ports[2].String(), server.Port(), s.AWSURL), 0o600))
	noSettings := filepath.Join(t.TempDir(), "terraformrc")
	must(t, os.WriteFile(noSettings, nil, 0o600))
	terraform := func(args ...string) {
		cmd := s.Command(t, dir, "terraform", append(args, "-no-color")...)
		cmd.Env = append(cmd.Env, "HOME="+home, "TF_CLI_CONFIG_FILE="+noSettings)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("terraform %v: %v\n%s", args, err, out)
		}
	}
	terraform("init")
	terraform("apply", "-auto-approve")

	s.Kubectl(t, "", "create", "deployment", "web", "--image=web")
	sandboxtest.Eventually(t, 5*time.Minute, "the pod to run on a new instance", func() error {
		web, err := s.Client.AppsV1().Deployments(metav1.NamespaceDefault).Get(t.Context(), "web", metav1.GetOptions{})
		if err == nil && (web.Status.ReadyReplicas != 1 || len(s.AWS.Instances()) != 1) {
			return fmt.Errorf("there are %d instances, and its status is %v", len(s.AWS.Instances()), web.Status)
		}
		return err
	})
	id := s.Kubectl(t, "", "get", "pods", "-n", "kube-system", "-l", "app.kubernetes.io/name=joiner", "-o", "jsonpath={..containerID}")
	if !strings.HasPrefix(id, "containerd://") || len(s.Controllers.Processes()) > 0 {
		t.Errorf("the controller ran as %q, beside the sandbox's %v", id, s.Controllers.Processes())
	}

	pulled := s.Kubectl(t, "", "get", "pods", "-n", "kube-system", "-l", "app.kubernetes.io/name=joiner", "-o", "jsonpath={..imageID}")
	if !strings.Contains(pulled, "/joiner/"+s.Name+"@sha256:") || s.AWS.CallCounts()["ecr:GetDownloadUrlForLayer"] == 0 {
		t.Errorf("containerd runs %q, after the calls %v", pulled, s.AWS.CallCounts())
	}

	terraform("destroy", "-auto-approve")
	if left := s.AWS.Instances(); len(left) > 0 {
		t.Errorf("the destroy left %v", left)
	}
}

// addPullSecret stands in for the credential provider by which a node of EKS logs in to ECR.
func addPullSecret(t *testing.T, s *sandboxtest.Sandbox) {
	logins, err := ecr.NewFromConfig(s.AWSConfig()).GetAuthorizationToken(t.Context(), &ecr.GetAuthorizationTokenInput{})
	must(t, err)
	login := logins.AuthorizationData[0]
	_, err = s.Client.CoreV1().Secrets(metav1.NamespaceSystem).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "ecr"}, Type: corev1.SecretTypeDockerConfigJson,
		StringData: map[string]string{corev1.DockerConfigJsonKey: fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, *login.ProxyEndpoint, *login.AuthorizationToken)},
	}, metav1.CreateOptions{})
	must(t, err)
}

// injectPodIdentity does to new pods of kube-system what EKS's webhook does to those that have a role.
func injectPodIdentity(t *testing.T, s *sandboxtest.Sandbox) {
	const folder = "/var/run/secrets/pods.eks.amazonaws.com/serviceaccount"
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, request admission.Request) admission.Response {
		var pod corev1.Pod
		decoded := json.Unmarshal(request.Object.Raw, &pod)
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "eks-pod-identity-token", VolumeSource: corev1.VolumeSource{
			Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{
				ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Audience: awssim.PodIdentityAudience, Path: "token"},
			}}},
		}})
		for i := range pod.Spec.Containers {
			container := &pod.Spec.Containers[i]
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "eks-pod-identity-token", MountPath: folder, ReadOnly: true})
			container.Env = append(container.Env,
				corev1.EnvVar{Name: "AWS_CONTAINER_CREDENTIALS_FULL_URI", Value: s.AWSURL + awssim.PodIdentityPath},
				corev1.EnvVar{Name: "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", Value: folder + "/token"})
		}
		changed, encoded := json.Marshal(pod)
		if err := errors.Join(decoded, encoded); err != nil {
			return admission.Denied(err.Error())
		}
		return admission.PatchResponseFromRaw(request.Object.Raw, changed)
	})})
	t.Cleanup(server.Close)
	_, err := s.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(t.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "pod-identity"},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "pod-identity.sandbox.joiner.dev", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: metav1.NamespaceSystem}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
		}},
	}, metav1.CreateOptions{})
	must(t, err)
}
