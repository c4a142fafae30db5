package nodeclass

import (
	"context"
	"fmt"
	"slices"
	"time"

	"joiner.dev/joiner/controller/kube"
	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/image"
	"joiner.dev/joiner/internal/engine/model"
)

// selectImages is Images.Resolve with the class's soak and rejections applied. It stores the class's record before the
// status follows it.
func (r *reconciler) selectImages(ctx context.Context, class *awsv1.EC2NodeClass) ([]awsv1.AMI, error) {
	found, err := r.svc.Cloud.Images.Find(ctx, class)
	if err != nil {
		return nil, err
	}
	runs := func(id string) bool {
		return slices.ContainsFunc(claimsOf(r.svc, class.Name), func(claim *v1.NodeClaim) bool {
			return claim.Status.ImageID == id && eligibility.Ready(r.svc.Cluster.NodeOf(claim))
		})
	}
	inherited := image.Inherit(class, r.svc.Cluster.Classes())
	if rejection := inherited.Annotations[image.AnnotationRejection]; rejection != class.Annotations[image.AnnotationRejection] {
		// A class that has a record inherits nothing more, so the rejection is stored first.
		if err := kube.Annotate(ctx, r.svc, class, image.AnnotationRejection, rejection); err != nil {
			return nil, err
		}
	}
	record := image.Select(inherited, found, runs, r.svc.Clock.Now())
	if !image.Same(record.Current, found.Images) {
		// An image that is held on to may be deregistered, and then any other is better.
		exist, err := r.svc.Cloud.Images.Exist(ctx, record.Current)
		if err != nil {
			return nil, err
		}
		if !exist {
			record = image.Follow(class, found)
		}
	}
	value := image.Encode(record)
	if _, _, aliased := class.Spec.Alias(); image.Pinned(class) && !aliased {
		value = ""
	}
	if value != class.Annotations[image.AnnotationRecord] {
		err = kube.Annotate(ctx, r.svc, class, image.AnnotationRecord, value)
	}
	if len(record.Soaking) > 0 {
		r.svc.Events.Publish(model.Event{Object: class, Reason: "ImageSoaking", Every: time.Hour, Message: fmt.Sprintf(
			"The class starts to use the image %s at %s, which replaces its nodes; lower the annotation %s to use it sooner", record.Soaking[0].Name, record.Soaked.UTC().Format(time.RFC3339), image.AnnotationSoak)})
	}
	return record.Current, err
}
