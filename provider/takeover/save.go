package takeover

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/provider/install"
)

// SavedNamespace holds the Secrets in which a takeover saves what it changes. User data and settings may be secret.
const SavedNamespace = metav1.NamespaceSystem

// partSize fits a Secret. It is a multiple of three, so that the parts' base64 can be joined and decoded as one.
const partSize = 3 * 256 << 10

func (t *Takeover) saveInstallation(ctx context.Context, s *survey) error {
	return t.save(ctx, s.id, "installation", func() ([]*object, error) {
		objects, err := t.webhooks(ctx)
		if err != nil {
			return nil, err
		}
		for _, controller := range s.controllers {
			deployment, err := t.cluster.Dynamic.Resource(deploymentResource).Namespace(controller.Namespace).Get(ctx, controller.Name, metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				continue
			} else if err != nil {
				return nil, fmt.Errorf("reading %s: %w", controller, err)
			}
			objects = append(objects, deployment)
		}
		for _, crd := range s.crds {
			objects = append(objects, crd.DeepCopy())
		}
		return objects, nil
	})
}

func (t *Takeover) saveObjects(ctx context.Context, s *survey) error {
	return t.save(ctx, s.id, "objects", func() (objects []*object, err error) {
		stored, err := t.read(ctx, s)
		for _, kind := range install.Kinds() {
			objects = append(objects, stored[kind]...)
		}
		return objects, err
	})
}

// save stores a set of objects as gzipped YAML, once. The first part is written last and marks the set as complete.
func (t *Takeover) save(ctx context.Context, id, set string, collect func() ([]*object, error)) error {
	secrets := t.cluster.Typed.CoreV1().Secrets(SavedNamespace)
	name := func(part int) string { return fmt.Sprintf("joiner-takeover-%s-%s-%03d", id, set, part) }
	if _, err := secrets.Get(ctx, name(0), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	objects, err := collect()
	if err != nil {
		return err
	}
	var text []byte
	for _, o := range objects {
		o.SetManagedFields(nil)
		document, err := yaml.Marshal(o.Object)
		if err != nil {
			return err
		}
		text = append(append(text, "---\n"...), document...)
	}
	labels := map[string]string{idAnnotation: id, "joiner.dev/saved": set}
	stale, err := secrets.List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&metav1.LabelSelector{MatchLabels: labels})})
	if err != nil {
		return err
	}
	for _, secret := range stale.Items {
		if err := secrets.Delete(ctx, secret.Name, metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	for i, part := range slices.Backward(slices.Collect(slices.Chunk(compress(text), partSize))) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name(i), Labels: labels}, Immutable: new(true), Data: map[string][]byte{"part": part}}
		if _, err := secrets.Create(ctx, secret, creating); err != nil {
			return err
		}
	}
	return nil
}

func compress(text []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(text) // A buffer takes every write.
	_ = writer.Close()
	return packed.Bytes()
}
