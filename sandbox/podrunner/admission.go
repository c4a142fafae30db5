package podrunner

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/sandbox/awssim"
)

const (
	roleAnnotation = "eks.amazonaws.com/role-arn"

	podIdentityURIVariable   = "AWS_CONTAINER_CREDENTIALS_FULL_URI"
	podIdentityTokenVariable = "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"
	webIdentityTokenVariable = "AWS_WEB_IDENTITY_TOKEN_FILE"
)

// registerWebhook has the API server do what it does in EKS: give a pod the variables of its role when the pod is
// created, and never later. Only pods that may be the controller's are sent, since no other pod runs.
func (r *Runner) registerWebhook(ctx context.Context) error {
	runs := `has(c.args) && "run" in c.args || has(c.command) && "run" in c.command`
	for repository := range r.options.Programs {
		runs += fmt.Sprintf(" || c.image.startsWith(%q)", repository+":")
	}
	_, err := r.options.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(ctx, &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "pod-identity-webhook"},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "iam-for-pods.amazonaws.com", AdmissionReviewVersions: []string{"v1"},
			SideEffects: new(registrationv1.SideEffectClassNone), TimeoutSeconds: new(int32(30)),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &r.webhook.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.webhook.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
			MatchConditions: []registrationv1.MatchCondition{{
				Name: "controller", Expression: "object.spec.containers.exists(c, " + runs + ")",
			}},
		}},
	}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("registering the Pod Identity webhook: %w", err)
	}
	return nil
}

func (r *Runner) admit(w http.ResponseWriter, request *http.Request) {
	var review admissionv1.AdmissionReview
	var pod corev1.Pod
	if json.NewDecoder(request.Body).Decode(&review) != nil || review.Request == nil || json.Unmarshal(review.Request.Object.Raw, &pod) != nil {
		http.Error(w, "the body is not the review of a pod", http.StatusBadRequest)
		return
	}
	identity, err := r.identityVariables(request.Context(), review.Request.Namespace, pod.Spec.ServiceAccountName)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	env := pod.Spec.Containers[0].Env
	overridden := slices.ContainsFunc(identity, func(added corev1.EnvVar) bool {
		return slices.ContainsFunc(env, func(own corev1.EnvVar) bool { return own.Name == added.Name })
	})
	if len(identity) > 0 && !overridden {
		// Variables always encode.
		review.Response.Patch, _ = json.Marshal([]map[string]any{{"op": "add", "path": "/spec/containers/0/env", "value": append(env, identity...)}})
		review.Response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	review.Request = nil
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review) // The API server may have gone.
}

// identityVariables prefers Pod Identity to IRSA, as EKS does.
func (r *Runner) identityVariables(ctx context.Context, namespace, serviceAccount string) ([]corev1.EnvVar, error) {
	if r.options.HasPodIdentity(namespace, serviceAccount) {
		return []corev1.EnvVar{
			{Name: podIdentityURIVariable, Value: r.options.AWSURL + awssim.PodIdentityPath},
			{Name: podIdentityTokenVariable, Value: "/var/run/secrets/pods.eks.amazonaws.com/serviceaccount/eks-pod-identity-token"},
		}, nil
	}
	account, err := r.options.Client.CoreV1().ServiceAccounts(namespace).Get(ctx, serviceAccount, metav1.GetOptions{})
	if err != nil || account.Annotations[roleAnnotation] == "" {
		return nil, err
	}
	return []corev1.EnvVar{
		{Name: "AWS_ROLE_ARN", Value: account.Annotations[roleAnnotation]},
		{Name: webIdentityTokenVariable, Value: "/var/run/secrets/eks.amazonaws.com/serviceaccount/token"},
	}, nil
}
