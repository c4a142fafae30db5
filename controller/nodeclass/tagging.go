package nodeclass

import (
	"context"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
)

// tagger names the instances of registered claims, and carries edits of a class's tags to them.
type tagger struct{ svc *services.Services }

func claimsToTag(svc *services.Services) func(before, after client.Object) []string {
	return func(before, after client.Object) (names []string) {
		switch after := after.(type) {
		case *v1.NodeClaim:
			if old, _ := before.(*v1.NodeClaim); after.Status.NodeName != "" && (old == nil || old.Status.NodeName == "" || !maps.Equal(old.Annotations, after.Annotations)) {
				names = append(names, after.Name)
			}
		case *awsv1.EC2NodeClass:
			if old, _ := before.(*awsv1.EC2NodeClass); old == nil || !maps.Equal(old.Spec.Tags, after.Spec.Tags) {
				for _, claim := range claimsOf(svc, after.Name) {
					names = append(names, claim.Name)
				}
			}
		}
		return names
	}
}

func (t tagger) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	claim := t.svc.Cluster.Claim(request.Name)
	if claim == nil || claim.DeletionTimestamp != nil || claim.Status.NodeName == "" || !claim.Spec.NodeClassRef.IsEC2NodeClass() {
		return reconcile.Result{}, nil
	}
	class := t.svc.Cluster.Class(claim.Spec.NodeClassRef.Name)
	if class == nil {
		return reconcile.Result{}, nil
	}
	annotations, err := t.svc.Cloud.Tagger.Sync(ctx, claim, class)
	if ec2.IsNotFound(err) || err == nil && annotations == nil {
		return reconcile.Result{}, nil
	}
	if err != nil {
		if ec2.KindOf(err) == ec2.Configuration {
			t.svc.Events.Warning(claim, "TaggingFailed", "The instance keeps running without its current tags: %v", err)
		}
		return reconcile.Result{}, err
	}
	tagged := claim.DeepCopy()
	for key, value := range annotations {
		metav1.SetMetaDataAnnotation(&tagged.ObjectMeta, key, value)
	}
	return reconcile.Result{}, client.IgnoreNotFound(t.svc.Client.Patch(ctx, tagged, client.MergeFrom(claim)))
}
