package takeover

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/yaml"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/provider/install"
)

// listing is an object as a release's manifest names it.
type listing = metav1.PartialObjectMetadata

// records holds what uninstalling a release would delete, for each release that mentions Karpenter.
type records map[release][]listing

// readRecords searches all releases, since a CRD that was replaced with kubectl no longer names the one that lists it.
func (t *Takeover) readRecords(ctx context.Context) (records, error) {
	found, core := records{}, t.cluster.Typed.CoreV1()
	add := func(name, encoded string) {
		// Helm cannot uninstall from a record that does not decode.
		record, err := decodeRecord(encoded)
		if err != nil || !strings.Contains(strings.ToLower(name+record.Manifest), "karpenter") {
			return
		}
		r := release{name, record.Namespace}
		listings := found[r]
		for _, document := range record.documents() {
			var listed listing
			if yaml.Unmarshal([]byte(document), &listed) == nil && listed.Kind != "" {
				listings = append(listings, listed)
			}
		}
		found[r] = listings
	}
	for _, page := range []pager.ListPageFunc{
		func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return core.Secrets("").List(ctx, options)
		},
		func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return core.ConfigMaps("").List(ctx, options)
		},
	} {
		// A record can take a megabyte.
		err := pager.New(page).EachListItem(ctx, metav1.ListOptions{LabelSelector: "owner=helm,status!=superseded", Limit: 25}, func(item runtime.Object) error {
			switch holder := item.(type) {
			case *corev1.Secret:
				add(holder.Labels["name"], string(holder.Data["release"]))
			case *corev1.ConfigMap:
				add(holder.Labels["name"], holder.Data["release"])
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("listing Helm's records: %w", err)
		}
	}
	return found, nil
}

// holdingCRDs returns the releases that list one of our CRDs, in order.
func (all records) holdingCRDs() []release {
	var found []release
	for r, listings := range all {
		if slices.ContainsFunc(listings, isOurCRD) {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b release) int { return strings.Compare(a.String(), b.String()) })
	return found
}

func isOurCRD(listed listing) bool {
	return listed.Kind == "CustomResourceDefinition" && slices.Contains(install.CRDNames(), listed.Name)
}

func isOurObject(listed listing) bool {
	for _, kind := range install.Kinds() {
		if listed.GroupVersionKind().GroupKind() == kind.GroupKind() {
			return true
		}
	}
	return false
}

// chartKinds are those that Karpenter's chart has beside its Deployment.
var chartKinds = []string{
	"ClusterRole", "ClusterRoleBinding", "ConfigMap", "FlowSchema", "MutatingWebhookConfiguration", "PodDisruptionBudget", "Role",
	"RoleBinding", "Secret", "Service", "ServiceAccount", "ServiceMonitor", "ValidatingWebhookConfiguration",
}

// bystanders names what a release lists that is no part of Karpenter, as when Karpenter is one subchart of many.
func (s *survey) bystanders(r release) []string {
	var names []string
	for _, listed := range s.records[r] {
		controller := listed.Kind == "Deployment" && slices.ContainsFunc(s.controllers, func(k karpenter) bool { return k.Name == listed.Name })
		alphaCRD := listed.Kind == "CustomResourceDefinition" && (strings.HasSuffix(listed.Name, "."+v1.Group) || strings.HasSuffix(listed.Name, "."+install.NodeClass.Group))
		title := listed.Kind + " " + listed.Name
		if !controller && !alphaCRD && !isOurCRD(listed) && !isOurObject(listed) && !slices.Contains(chartKinds, listed.Kind) && !slices.Contains(names, title) {
			names = append(names, title)
		}
	}
	return names
}

// revision is one of Helm's records.
type revision struct {
	Namespace, Manifest string
	// fields has all of it.
	fields map[string]json.RawMessage
}

// decodeRecord reads JSON, gzipped, in base64.
func decodeRecord(record string) (*revision, error) {
	text, err := base64.StdEncoding.DecodeString(record)
	if err != nil {
		return nil, err
	}
	if reader, err := gzip.NewReader(bytes.NewReader(text)); err == nil {
		if text, err = io.ReadAll(reader); err != nil {
			return nil, err
		}
	}
	r := &revision{}
	if err := json.Unmarshal(text, r); err != nil {
		return nil, err
	}
	return r, json.Unmarshal(text, &r.fields)
}

const separator = "\n---"

func (r *revision) documents() []string { return strings.Split("\n"+r.Manifest, separator) }

// withoutObjects edits the manifest in a Helm record. It returns the very same record if there is nothing to remove,
// or if the release is that of another namespace.
func withoutObjects(record, namespace string, leaves func(listing) bool) (string, error) {
	known, err := decodeRecord(record)
	if err != nil {
		return "", err
	}
	manifest := strings.Join(slices.DeleteFunc(known.documents(), func(document string) bool {
		var listed listing
		return yaml.Unmarshal([]byte(document), &listed) == nil && leaves(listed)
	}), separator)
	if manifest == "\n"+known.Manifest || known.Namespace != namespace {
		return record, nil
	}
	if known.fields["manifest"], err = json.Marshal(strings.TrimPrefix(manifest, "\n")); err != nil {
		return "", err
	}
	text, err := json.Marshal(known.fields)
	if err != nil {
		return "", err
	}
	return base64.StdEncoding.EncodeToString(compress(text)), nil
}
