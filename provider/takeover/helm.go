package takeover

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/provider/install"
)

const (
	helmName      = "meta.helm.sh/release-name"
	helmNamespace = "meta.helm.sh/release-namespace"
	managedBy     = "app.kubernetes.io/managed-by"
)

type release struct{ name, namespace string }

func (r release) String() string { return r.namespace + "/" + r.name }

func releasesOf(objects ...metav1.Object) []release {
	var found []release
	for _, o := range objects {
		r := release{o.GetAnnotations()[helmName], o.GetAnnotations()[helmNamespace]}
		if r.name != "" && !slices.Contains(found, r) {
			found = append(found, r)
		}
	}
	return found
}

func dropHelmMarks(o metav1.Object) {
	annotations, labels := o.GetAnnotations(), o.GetLabels()
	delete(annotations, helmName)
	delete(annotations, helmNamespace)
	delete(labels, "helm.sh/chart")
	if labels[managedBy] == "Helm" {
		delete(labels, managedBy)
	}
	o.SetAnnotations(annotations)
	o.SetLabels(labels)
}

// releases returns those that installed Karpenter and, if v1beta1 goes, those that have objects of it: Helm can
// neither upgrade nor uninstall a release that lists a version which is not served.
func (s *survey) releases() []release {
	owners := s.owners()
	if s.crossing() {
		for _, o := range slices.Concat(s.stored[install.NodePool], s.stored[install.NodeClass]) {
			owners = append(owners, o)
		}
	}
	return s.withCRDHolders(releasesOf(owners...))
}

func (s *survey) withCRDHolders(releases []release) []release {
	for _, r := range s.records.holdingCRDs() {
		if !slices.Contains(releases, r) {
			releases = append(releases, r)
		}
	}
	return releases
}

// leaveReleases takes our CRDs and their objects out of Helm's releases. Removing Helm's labels is not
// enough: an uninstall deletes whatever the stored manifest lists, without looking at the live object.
func (t *Takeover) leaveReleases(ctx context.Context, s *survey) error {
	for _, r := range s.releases() {
		if err := t.leave(ctx, r, func(listed listing) bool { return isOurCRD(listed) || isOurObject(listed) }); err != nil {
			return err
		}
	}
	return nil
}

// leave removes objects from every revision of a release, so that a rollback does not claim them again. Helm keeps
// revisions in Secrets or ConfigMaps, which Flux may put in any namespace.
func (t *Takeover) leave(ctx context.Context, r release, leaves func(listing) bool) error {
	core, revisions := t.cluster.Typed.CoreV1(), metav1.ListOptions{LabelSelector: "owner=helm,name=" + r.name}
	edit := func(holder metav1.Object, record string, store func(string) error) error {
		edited, err := withoutObjects(record, r.namespace, leaves)
		if err == nil && edited != record {
			err = store(edited)
		}
		if err != nil {
			return fmt.Errorf("editing Helm's record %s/%s: %w", holder.GetNamespace(), holder.GetName(), err)
		}
		return nil
	}
	secrets, err := core.Secrets("").List(ctx, revisions)
	if err != nil {
		return err
	}
	for _, secret := range secrets.Items {
		if err := edit(&secret, string(secret.Data["release"]), func(record string) error {
			secret.Data["release"] = []byte(record)
			_, err := core.Secrets(secret.Namespace).Update(ctx, &secret, writing)
			return err
		}); err != nil {
			return err
		}
	}
	configMaps, err := core.ConfigMaps("").List(ctx, revisions)
	if err != nil {
		return err
	}
	for _, configMap := range configMaps.Items {
		if err := edit(&configMap, configMap.Data["release"], func(record string) error {
			configMap.Data["release"] = record
			_, err := core.ConfigMaps(configMap.Namespace).Update(ctx, &configMap, writing)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}
