package nodeclass

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	"joiner.dev/joiner/internal/api/kubeletconfig"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/image"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/instancetype"
)

const (
	// annotationManagesProfile stays on a class that has ever had a role. Only such a class makes us call IAM.
	annotationManagesProfile = "joiner.dev/manages-instance-profile"

	refreshInterval = time.Minute
	// unreadyInterval is short because the fix, such as a new tag or policy, raises no event here.
	unreadyInterval = 10 * time.Second
	// cacheLag is time enough for the cache to show the write that caused a conflict.
	cacheLag = 250 * time.Millisecond
)

type reconciler struct {
	svc *services.Services
	// readings holds a reading for each class name.
	readings sync.Map
}

// reading remembers when the selectors with intervals of their own were last written to a class's status.
type reading struct {
	uid             types.UID
	images, subnets time.Time
	// imagePolicy is what the class's annotations said about images then.
	imagePolicy [2]string
}

func annotationsEdited() predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, after := maps.Clone(e.ObjectOld.GetAnnotations()), maps.Clone(e.ObjectNew.GetAnnotations())
		maps.DeleteFunc(before, writtenByController)
		maps.DeleteFunc(after, writtenByController)
		return !maps.Equal(before, after)
	}}
}

func writtenByController(key, _ string) bool {
	return key == instancetype.AnnotationObservedNodes || key == awsv1.AnnotationObservedPodNetwork || key == image.AnnotationRecord ||
		key == annotationManagesProfile || key == v1.AnnotationNodeClassHash || key == v1.AnnotationNodeClassHashVersion
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	class := &awsv1.EC2NodeClass{}
	err := r.svc.Client.Get(ctx, request.NamespacedName, class)
	var again time.Duration
	if err == nil && class.DeletionTimestamp != nil {
		again, err = r.finalize(ctx, class)
	} else if err == nil {
		again, err = r.refresh(ctx, class)
	}
	switch {
	case apierrors.IsNotFound(err):
		r.readings.Delete(request.Name)
		return reconcile.Result{}, nil
	case apierrors.IsConflict(err):
		return reconcile.Result{RequeueAfter: cacheLag}, nil
	case err != nil:
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

func (r *reconciler) refresh(ctx context.Context, class *awsv1.EC2NodeClass) (time.Duration, error) {
	// These must be stored before anything is made in AWS.
	before := class.DeepCopy()
	controllerutil.AddFinalizer(class, v1.FinalizerNodeClass)
	if class.Spec.Role != "" {
		metav1.SetMetaDataAnnotation(&class.ObjectMeta, annotationManagesProfile, "true")
	}
	unread := r.observePodNetwork(ctx, class)
	if !equality.Semantic.DeepEqual(before.ObjectMeta, class.ObjectMeta) {
		if err := r.svc.Client.Patch(ctx, class, lockedFrom(before)); err != nil {
			return 0, err
		}
		before = class.DeepCopy()
	}

	last, _ := r.readings.Load(class.Name)
	read, _ := last.(reading)
	if read.uid != class.UID {
		read = reading{uid: class.UID}
	}
	failures := errors.Join(unread, r.resolve(ctx, class, &read))
	if !equality.Semantic.DeepEqual(before.Status, class.Status) {
		// No lock: the class may well have been annotated meanwhile, and each condition names its generation.
		if err := r.svc.Client.Status().Patch(ctx, class, client.MergeFrom(before)); err != nil {
			return 0, err
		}
	}
	r.readings.Store(class.Name, read)
	r.warn(class)
	if !condition.IsTrue(class, condition.Ready) {
		return wait.Jitter(unreadyInterval, 0.2), failures
	}
	return wait.Jitter(refreshInterval, 0.1), failures
}

// resolve fills in the status, and returns the errors that say nothing about the class.
func (r *reconciler) resolve(ctx context.Context, class *awsv1.EC2NodeClass, read *reading) error {
	cloud, settings, now := r.svc.Cloud, r.svc.Settings, r.svc.Clock.Now()
	condition.Initialize(class, now)
	status := &class.Status
	var errs []error
	due := func(conditionType string, last time.Time, interval time.Duration) bool {
		return !isCurrentlyTrue(class, conditionType) || now.Sub(last) >= interval
	}
	policy := [2]string{class.Annotations[image.AnnotationSoak], class.Annotations[image.AnnotationRejection]}
	if policy != read.imagePolicy && !read.images.IsZero() {
		cloud.Images.ForgetParameters() // Whoever edits a soak expects the newest release.
	}
	if policy != read.imagePolicy || due(awsv1.ConditionAMIsReady, read.images, settings.AMIRefreshInterval) {
		err := fill(ctx, class, &status.AMIs, r.selectImages)
		errs = append(errs, setCondition(class, awsv1.ConditionAMIsReady, err, now))
		if err == nil {
			read.images, read.imagePolicy = now, policy
		}
	}
	if due(awsv1.ConditionSubnetsReady, read.subnets, settings.SubnetRefreshInterval) {
		err := fill(ctx, class, &status.Subnets, cloud.Subnets.Resolve)
		errs = append(errs, setCondition(class, awsv1.ConditionSubnetsReady, err, now))
		if err == nil {
			read.subnets = now
		}
	}
	errs = append(errs,
		setCondition(class, awsv1.ConditionSecurityGroupsReady, fill(ctx, class, &status.SecurityGroups, cloud.SecurityGroups.Resolve), now),
		setCondition(class, awsv1.ConditionCapacityReservationsReady, fill(ctx, class, &status.CapacityReservations, cloud.Reservations.Resolve), now),
		setCondition(class, awsv1.ConditionPlacementGroupReady, cloud.PlacementGroups.Resolve(ctx, class), now),
		setCondition(class, awsv1.ConditionInstanceProfileReady, fill(ctx, class, &status.InstanceProfile, cloud.InstanceProfiles.Resolve), now),
	)

	var waiting []string
	validated := metav1.ConditionUnknown
	for _, dependency := range class.ReadyDependsOn() {
		if dependency != awsv1.ConditionValidationSucceeded && !isCurrentlyTrue(class, dependency) {
			waiting = append(waiting, dependency)
			if condition.IsFalse(class, dependency) {
				validated = metav1.ConditionFalse
			}
		}
	}
	if len(waiting) > 0 {
		condition.Set(class, awsv1.ConditionValidationSucceeded, validated, "DependenciesNotReady", "waiting for "+strings.Join(waiting, ", "), now)
		return errors.Join(errs...)
	}
	if !settings.Gates.NodeClassCEL && kubeletconfig.Used(class.Spec.Kubelet) {
		condition.SetFalse(class, awsv1.ConditionValidationSucceeded, "KubeletExpressionsDisabled", "the kubelet settings hold an expression; write plain values, or set the feature gate NodeClassCEL=true", now)
		return errors.Join(errs...)
	}
	var pools []*v1.NodePool
	for _, pool := range r.svc.Cluster.Pools() {
		if pool.Spec.Template.Spec.NodeClassRef == v1.EC2NodeClassRef(class.Name) {
			pools = append(pools, pool)
		}
	}
	return errors.Join(append(errs, setCondition(class, awsv1.ConditionValidationSucceeded, cloud.Validator.Validate(ctx, class, pools...), now))...)
}

func isCurrentlyTrue(class *awsv1.EC2NodeClass, conditionType string) bool {
	return condition.IsTrue(class, conditionType) && condition.IsCurrent(class, conditionType)
}

// isConclusive tells an answer that counts against the class from a failure to get an answer.
func isConclusive(err error) bool {
	known, ok := errors.AsType[*ec2.Error](err)
	return ok && (known.Kind == ec2.NotFound || known.Kind == ec2.Configuration)
}

// fill keeps the field's last value when AWS gives no answer.
func fill[T any](ctx context.Context, class *awsv1.EC2NodeClass, field *T, resolve func(context.Context, *awsv1.EC2NodeClass) (T, error)) error {
	found, err := resolve(ctx, class)
	if err == nil || isConclusive(err) {
		*field = found
	}
	return err
}

// setCondition sets a condition, and returns err if it was not conclusive. An outage of AWS does not make a
// ready class unready.
func setCondition(class *awsv1.EC2NodeClass, conditionType string, err error, now time.Time) error {
	switch {
	case err == nil:
		condition.SetTrue(class, conditionType, now)
		return nil
	case isConclusive(err):
		condition.SetFalse(class, conditionType, ec2.ReasonOf(err), err.Error(), now)
		return nil
	case !isCurrentlyTrue(class, conditionType):
		reason := ec2.ReasonOf(err)
		if reason == "LaunchFailed" {
			reason = "ResolutionFailed"
		}
		condition.SetUnknown(class, conditionType, reason, err.Error(), now)
	}
	return fmt.Errorf("%s: %w", conditionType, err)
}

// warn names the fields that are valid but can have no effect.
func (r *reconciler) warn(class *awsv1.EC2NodeClass) {
	say := func(message string) {
		r.svc.Events.Publish(model.Event{Object: class, Warning: true, Reason: "FieldHasNoEffect", Message: message, Every: time.Hour})
	}
	if _, err := image.Soak(class); err != nil {
		say(fmt.Sprintf("%v; the default of %s applies", err, image.DefaultSoak))
	}
	if _, err := awsv1.ParsePodNetwork(class.Annotations[awsv1.AnnotationPodNetwork]); err != nil {
		say(fmt.Sprintf("the annotation %s is not used: %v", awsv1.AnnotationPodNetwork, err))
	}
	spec := &class.Spec
	if spec.Family() == awsv1.AMIFamilyBottlerocket && spec.Kubelet != nil && spec.Kubelet.PodsPerCore != nil {
		say("Bottlerocket has no setting for kubelet.podsPerCore; use kubelet.maxPods")
	}
	if len(spec.CapacityReservationSelectorTerms) > 0 && !r.svc.Settings.Gates.ReservedCapacity {
		say("capacityReservationSelectorTerms needs the feature gate ReservedCapacity=true")
	}
}
