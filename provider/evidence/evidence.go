// Package evidence reads from a live cluster and its AWS account what the rules of package compat look at. It writes nothing.
package evidence

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

// Reader reads each source once. It is not safe for concurrent use.
type Reader struct {
	AWS        *infra.Clients
	Cluster    *install.Cluster
	Controller install.FoundController
	// Failures explains each source that could not be read.
	Failures []string

	results map[compat.Source]result
}

type result struct {
	objects []compat.Object
	err     error
}

// Evidence returns the reader in the form that the rules take.
func (r *Reader) Evidence(ctx context.Context) compat.Evidence {
	return func(source compat.Source) ([]compat.Object, bool) {
		objects, err := r.once(ctx, source)
		if err != nil {
			if failure := fmt.Sprintf("%s: %s", source, infra.Explain(err)); !slices.Contains(r.Failures, failure) {
				r.Failures = append(r.Failures, failure)
			}
			return nil, false
		}
		return objects, true
	}
}

func (r *Reader) once(ctx context.Context, source compat.Source) ([]compat.Object, error) {
	got, done := r.results[source]
	if !done {
		got.objects, got.err = r.read(ctx, source)
		if r.results == nil {
			r.results = map[compat.Source]result{}
		}
		r.results[source] = got
	}
	return got.objects, got.err
}

func (r *Reader) read(ctx context.Context, source compat.Source) ([]compat.Object, error) {
	v1 := func(group, resource string) schema.GroupVersionResource {
		return schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}
	}
	switch source {
	case compat.DeniedActions:
		return r.deniedActions(ctx)
	case compat.OpenReservations:
		return r.openReservations(ctx)
	case compat.ControllerDeployment:
		return r.list(ctx, v1("apps", "deployments"), "metadata.namespace="+r.Controller.Namespace+",metadata.name="+r.Controller.Name)
	case compat.CRDs:
		return r.list(ctx, v1("apiextensions.k8s.io", "customresourcedefinitions"), "")
	case compat.Pods:
		return r.list(ctx, v1("", "pods"), "status.phase!=Succeeded,status.phase!=Failed")
	case compat.Nodes:
		return r.list(ctx, v1("", "nodes"), "")
	case compat.Webhooks:
		mutating, err := r.list(ctx, v1("admissionregistration.k8s.io", "mutatingwebhookconfigurations"), "")
		if err != nil {
			return nil, err
		}
		validating, err := r.list(ctx, v1("admissionregistration.k8s.io", "validatingwebhookconfigurations"), "")
		return append(mutating, validating...), err
	}
	return r.custom(ctx, string(source))
}

// custom lists a CRD's objects in their stored version, which needs no conversion webhook. Without the CRD there are none.
func (r *Reader) custom(ctx context.Context, name string) ([]compat.Object, error) {
	crds, err := r.once(ctx, compat.CRDs)
	for _, crd := range crds {
		if (&unstructured.Unstructured{Object: crd.Fields}).GetName() != name {
			continue
		}
		versions, _, _ := unstructured.NestedSlice(crd.Fields, "spec", "versions")
		for _, version := range versions {
			if fields, _ := version.(map[string]any); fields["storage"] == true {
				plural, group, _ := strings.Cut(name, ".")
				return r.list(ctx, schema.GroupVersionResource{Group: group, Version: fmt.Sprint(fields["name"]), Resource: plural}, "")
			}
		}
	}
	return nil, err
}

func (r *Reader) list(ctx context.Context, resource schema.GroupVersionResource, selector string) ([]compat.Object, error) {
	var objects []compat.Object
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return r.Cluster.Dynamic.Resource(resource).List(ctx, options)
	})
	err := pages.EachListItemWithAlloc(ctx, metav1.ListOptions{FieldSelector: selector}, func(item runtime.Object) error {
		object := item.(*unstructured.Unstructured)
		name := strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
		objects = append(objects, compat.Object{Label: object.GetKind() + " " + name, Fields: trimmed(object)})
		return nil
	})
	return objects, err
}

// trimmed drops what no rule reads, from the kinds that a large cluster has many or large ones of.
func trimmed(object *unstructured.Unstructured) map[string]any {
	switch name := object.GetName(); object.GetKind() {
	case "Pod", "Node":
		object.SetManagedFields(nil)
		delete(object.Object, "status")
		for _, field := range []string{"containers", "initContainers", "volumes"} {
			unstructured.RemoveNestedField(object.Object, "spec", field)
		}
	case "CustomResourceDefinition":
		if !strings.Contains(name, ".karpenter.") && !strings.HasPrefix(name, "capacitybuffers.") && name != string(compat.PrometheusRules) {
			return map[string]any{}
		}
	}
	return object.Object
}
