package provider_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"joiner.dev/joiner/sandbox/sandboxtest"
)

// mutateClasses starts a webhook that sets a field which no configuration does, and overrides a default.
func mutateClasses(t *testing.T, env *environment) {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op": "add", "path": "/spec/detailedMonitoring", "value": true},
				{"op": "add", "path": "/spec/metadataOptions/httpPutResponseHopLimit", "value": 2}]`),
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(server.Close)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	env.object(t, "mutatingwebhookconfigurations.v1.admissionregistration.k8s.io", "", "classes").create(fmt.Sprintf(`{
		apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, webhooks: [{name: classes.example.com,
		clientConfig: {url: %q, caBundle: %q}, sideEffects: None, admissionReviewVersions: [v1],
		rules: [{operations: [CREATE, UPDATE], apiGroups: [karpenter.k8s.aws], apiVersions: [v1], resources: [ec2nodeclasses]}]}]}`, server.URL, authority))
}

func TestAnOutsideEditOfTheSpecShowsAndIsRepaired(t *testing.T) {
	parallel(t)
	env := cluster(t)
	env.sandbox(t)
	var (
		class   = env.object(t, classResource, "", "web")
		pool    = env.object(t, poolResource, "", "web")
		overlay = env.object(t, overlayResource, "", "discount")
		buffer  = env.object(t, bufferResource, "default", "spare")
	)
	mutateClasses(t, env)
	objects := nodeClass("local.cluster", `instance_profile = "nodes"`) +
		typedObjects(`template = { node_class = joiner_node_class.web.name }`, `price = "0.5"`, `limits = { cpu = "2" }`)
	w := env.workspace(t, crdsAlone+strings.ReplaceAll(objects, "joiner_controller.this", "joiner_crds.this"))
	w.run("apply")

	pool.patch(`metadata: {labels: {owner: other}, annotations: {owner: other}}`)
	buffer.patch(`spec: {replicas: 3}`)
	sandboxtest.Eventually(t, time.Minute, "the webhook to be called", func() error {
		class.patch(`metadata: {labels: {owner: other}}`)
		if set, _, _ := unstructured.NestedBool(class.get().Object, "spec", "detailedMonitoring"); !set {
			return errors.New("the class is as it was applied")
		}
		return nil
	})
	w.run("plan", "-detailed-exitcode")

	class.patch(`spec: {userData: hunter2, associatePublicIPAddress: true, metadataOptions: {httpTokens: optional}}`)
	pool.patch(`spec: {disruption: {budgets: [{nodes: 100%}]}, template: {spec: {taints: [{key: intruder, effect: NoSchedule}]}}}`)
	overlay.patch(`spec: {weight: 9}`)
	buffer.patch(`spec: {limits: {memory: 1Gi}}`)
	w.run("apply").says("4 changed", "user_data = (sensitive value) -> null", "associate_public_ip_address = true -> null", `http_tokens = "optional"`, `nodes = "100%"`, "intruder").
		lacks("hunter2").lacks("detailed_monitoring")
	class.has(map[string]string{
		"spec.userData": "<nil>", "spec.associatePublicIPAddress": "<nil>", "spec.metadataOptions.httpTokens": "required",
		"spec.detailedMonitoring": "true", "spec.metadataOptions.httpPutResponseHopLimit": "2",
	})
	pool.has(map[string]string{"spec.disruption.budgets": "[map[nodes:10%]]", "spec.template.spec.taints": "<nil>", "metadata.labels.owner": "other"})
	overlay.has(map[string]string{"spec.weight": "<nil>"})
	buffer.has(map[string]string{"spec.limits": "map[cpu:2]", "spec.replicas": "3"})
	w.run("plan", "-detailed-exitcode")
	w.destroy()
	env.checkUninstalled(t)
}
