package takeover

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/provider/install"
)

// Joiner may be given the service account that Karpenter ran under. It borrows the account while its controller starts,
// and then either keeps it or returns it.

// borrowedAnnotation holds the labels and annotations that a borrowed account had, as JSON.
const borrowedAnnotation = "joiner.dev/borrowed-from-karpenter"

func (k karpenter) runsAs(controller install.Controller) bool {
	return k.Namespace == controller.Namespace && k.ServiceAccount == controller.ServiceAccount
}

// editAccount writes a service account if it exists and edit changes it.
func (t *Takeover) editAccount(ctx context.Context, namespace, name string, edit func(*corev1.ServiceAccount) (changed bool, err error)) error {
	accounts := t.cluster.Typed.CoreV1().ServiceAccounts(namespace)
	account, err := accounts.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	if changed, err := edit(account); err != nil || !changed {
		return err
	}
	_, err = accounts.Update(ctx, account, writing)
	return err
}

// editSharedAccount is editAccount for the controller's account, if a stopped Karpenter ran under it.
func (t *Takeover) editSharedAccount(ctx context.Context, controller install.Controller, edit func(*corev1.ServiceAccount) (changed bool, err error)) error {
	theirs, _, err := t.controllers(ctx)
	if err != nil || !slices.ContainsFunc(theirs, func(old karpenter) bool { return old.Stopped && old.runsAs(controller) }) {
		return err
	}
	return t.editAccount(ctx, controller.Namespace, controller.ServiceAccount, edit)
}

func (t *Takeover) borrowAccount(ctx context.Context, controller install.Controller) error {
	return t.editSharedAccount(ctx, controller, func(account *corev1.ServiceAccount) (bool, error) {
		if account.Annotations[borrowedAnnotation] != "" || account.Labels[managedBy] == install.FieldManager {
			return false, nil
		}
		former, err := json.Marshal(metav1.ObjectMeta{Labels: account.Labels, Annotations: account.Annotations})
		annotate(account, borrowedAnnotation, string(former))
		// Karpenter's role must not compete with Pod Identity. With IRSA the controller's own is applied next.
		delete(account.Annotations, install.IRSAAnnotation)
		return true, err
	})
}

// KeepAccount takes the service account of a controller that is ready out of Karpenter's Helm release, if that is
// where it came from. Where there was no takeover it writes nothing.
func (t *Takeover) KeepAccount(ctx context.Context, controller install.Controller) error {
	return persist(ctx, func() error {
		return t.editSharedAccount(ctx, controller, func(account *corev1.ServiceAccount) (bool, error) {
			releases := releasesOf(account)
			changed := len(releases) > 0 || account.Annotations[borrowedAnnotation] != ""
			for _, r := range releases {
				if err := t.leave(ctx, r, func(listed listing) bool { return listed.Kind == "ServiceAccount" && listed.Name == account.Name }); err != nil {
					return false, err
				}
			}
			dropHelmMarks(account)
			delete(account.Annotations, borrowedAnnotation)
			return changed, nil
		})
	})
}

func (t *Takeover) returnAccount(ctx context.Context, old karpenter) error {
	if old.ServiceAccount == "" {
		return nil
	}
	return t.editAccount(ctx, old.Namespace, old.ServiceAccount, func(account *corev1.ServiceAccount) (bool, error) {
		text := account.Annotations[borrowedAnnotation]
		if text == "" {
			return false, nil
		}
		var former metav1.ObjectMeta
		if err := json.Unmarshal([]byte(text), &former); err != nil {
			return false, fmt.Errorf("reading the annotation %s of its service account: %w", borrowedAnnotation, err)
		}
		account.Labels, account.Annotations = former.Labels, former.Annotations
		return true, nil
	})
}
