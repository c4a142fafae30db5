package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/internal/phrase"
)

// nodeClass is a class with the pools that use it. Its status is what this run has resolved.
type nodeClass struct {
	*awsv1.EC2NodeClass
	pools []*v1.NodePool
	// launchable is true if nothing that was checked would stop its launch.
	launchable bool
}

func (c *nodeClass) check(what string) string { return "Class " + c.Name + ", " + what }

// checkClasses checks the cluster's classes, or the module's default one if it has none.
func (r *run) checkClasses(ctx context.Context) (classes []*nodeClass) {
	const check = "Classes"
	stored, pools, err := r.readClasses(ctx)
	if err != nil {
		r.report.unanswered(check, err)
		return nil
	}
	if len(stored) == 0 {
		r.report.pass(check, "None was read from the cluster, so the module's default class and pool are checked.")
		stored, pools = []awsv1.EC2NodeClass{r.withPodNetwork(ctx, defaultClass(r.ClusterName))}, []v1.NodePool{defaultPool()}
	}
	errTypes := r.probe.Load(ctx)
	for i := range stored {
		class := &nodeClass{EC2NodeClass: &stored[i]}
		for j := range pools {
			if pools[j].Spec.Template.Spec.NodeClassRef == v1.EC2NodeClassRef(class.Name) {
				class.pools = append(class.pools, &pools[j])
			}
		}
		subnets, groups, images := r.checkSubnets(ctx, class), r.checkSecurityGroups(ctx, class), r.checkImages(ctx, class)
		switch {
		case !subnets || !groups || !images:
			r.report.add(Skipped, class.check("dry run"), "It needs subnets, security groups and an image.", "")
		case errTypes != nil:
			r.report.unanswered(class.check("dry run"), errTypes)
		default:
			class.launchable = r.checkDryRun(ctx, class)
		}
		r.checkConditions(class)
		classes = append(classes, class)
	}
	if errTypes == nil {
		r.checkQuotas(ctx, classes)
	}
	return classes
}

func (r *run) readClasses(ctx context.Context) ([]awsv1.EC2NodeClass, []v1.NodePool, error) {
	if r.kube == nil {
		return nil, nil, nil
	}
	var classes awsv1.EC2NodeClassList
	var pools v1.NodePoolList
	for _, list := range []client.ObjectList{&classes, &pools} {
		if err := r.kube.List(ctx, list); err != nil && !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) {
			return nil, nil, err
		}
	}
	return slices.DeleteFunc(classes.Items, func(class awsv1.EC2NodeClass) bool { return class.DeletionTimestamp != nil }), pools.Items, nil
}

// withPodNetwork adds what the controller would read from the VPC CNI.
func (r *run) withPodNetwork(ctx context.Context, class awsv1.EC2NodeClass) awsv1.EC2NodeClass {
	var set appsv1.DaemonSet
	if r.kube != nil && r.kube.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: awsv1.VPCCNIDaemonSet}, &set) == nil {
		metav1.SetMetaDataAnnotation(&class.ObjectMeta, awsv1.AnnotationObservedPodNetwork, awsv1.ReadVPCCNI(&set.Spec.Template.Spec).String())
	}
	return class
}

// resolved records an error of a resolver, and reports whether there was none.
func (r *run) resolved(check string, err error, fix string) bool {
	known, classified := errors.AsType[*ec2.Error](err)
	switch {
	case err == nil:
	case classified && !ec2.IsUnauthorized(err) && (known.Kind == ec2.NotFound || known.Kind == ec2.Configuration):
		r.report.add(Failed, check, quotable(known.Reason, err.Error()), fix)
	default:
		r.report.unanswered(check, err)
	}
	return err == nil
}

// quotable leaves out a parser's message, which may quote the secrets in user data.
func quotable(reason, message string) string {
	if reason == ec2.ReasonUserDataInvalid {
		return "spec.userData is not valid for the image's family; kubectl describe ec2nodeclass says where."
	}
	return message
}

// selectorFix names the tag of the module's default terms, if the class selects by it.
func (r *run) selectorFix(what string, byDiscoveryTag bool) string {
	if !byDiscoveryTag {
		return fmt.Sprintf("Tag the nodes' %s as the terms say, or correct the class's selector terms.", what)
	}
	return fmt.Sprintf("Tag the nodes' %s with aws ec2 create-tags --tags Key=%s,Value=%s --resources ID..., or give the class its own selector terms.", what, discoveryTag, r.ClusterName)
}

func (r *run) checkSubnets(ctx context.Context, class *nodeClass) bool {
	check := class.check("subnets")
	subnets, err := r.probe.Subnets.Resolve(ctx, class.EC2NodeClass)
	tagged := slices.ContainsFunc(class.Spec.SubnetSelectorTerms, func(term awsv1.SubnetSelectorTerm) bool { return term.Tags[discoveryTag] == r.ClusterName })
	if !r.resolved(check, err, r.selectorFix("subnets", tagged)) {
		return false
	}
	class.Status.Subnets = subnets
	free, full := r.probe.Addresses(class.EC2NodeClass)
	detail := fmt.Sprintf("%s in %s, with %d free addresses.", phrase.Counted(len(subnets), "subnet"), phrase.Counted(len(instancetype.SubnetZones(subnets)), "zone"), free)
	if len(full) == 0 {
		r.report.add(OK, check, detail, "")
		return true
	}
	status := Warning
	if len(full) == len(subnets) {
		status = Failed
	}
	r.report.add(status, check, fmt.Sprintf("%s Too few are left for a node and its pods in %s.", detail, phrase.Some(full)), "Add a larger subnet to the class, or free some addresses.")
	return status != Failed
}

func (r *run) checkSecurityGroups(ctx context.Context, class *nodeClass) bool {
	check := class.check("security groups")
	groups, err := r.probe.SecurityGroups.Resolve(ctx, class.EC2NodeClass)
	tagged := slices.ContainsFunc(class.Spec.SecurityGroupSelectorTerms, func(term awsv1.SecurityGroupSelectorTerm) bool { return term.Tags[discoveryTag] == r.ClusterName })
	if !r.resolved(check, err, r.selectorFix("security groups", tagged)) {
		return false
	}
	class.Status.SecurityGroups = groups
	r.report.pass(check, "It selects %s.", phrase.Counted(len(groups), "group"))
	return true
}

func (r *run) checkImages(ctx context.Context, class *nodeClass) bool {
	check := class.check("images")
	images, err := r.probe.Images.Resolve(ctx, class.EC2NodeClass)
	if !r.resolved(check, err, "Give the class amiSelectorTerms that select an image for the cluster's Kubernetes version.") {
		return false
	}
	// The controller may be holding on to an older release while a new one soaks, and that is what it launches.
	if len(class.Status.AMIs) == 0 || !condition.IsCurrent(class.EC2NodeClass, awsv1.ConditionAMIsReady) {
		class.Status.AMIs = images
	}
	var names []string
	for _, image := range class.Status.AMIs {
		names = append(names, cmp.Or(image.Name, image.ID))
	}
	slices.Sort(names)
	r.report.pass(check, "It selects %s.", phrase.AtMost(2, slices.Compact(names)))
	return true
}

func (r *run) checkDryRun(ctx context.Context, class *nodeClass) bool {
	check := class.check("dry run")
	class.Status.InstanceProfile = cmp.Or(class.Spec.InstanceProfile, class.Status.InstanceProfile)
	err := r.probe.Validator.Validate(ctx, class.EC2NodeClass, class.pools...)
	switch {
	case ec2.IsUnauthorized(err):
		// It is the controller that launches, so an identity that may not can still install it.
		r.report.add(Warning, check, err.Error(), "Allow ec2:RunInstances, ec2:CreateTags and iam:PassRole to this identity to try a launch. "+
			"If a service control policy refuses it, that policy binds the controller too.")
	case ec2.ReasonOf(err) == ec2.ReasonProfileInvalid:
		r.report.add(Failed, check, err.Error(), "Create the instance profile, or name another in the class.")
	case r.resolved(check, err, "Correct the field of the class, or the setting of the account, that the message names."):
		r.report.pass(check, "EC2 would accept a launch.")
	}
	return err == nil
}

// checkConditions reports the controller's own verdict, which comes from a dry run with the controller's role.
func (r *run) checkConditions(class *nodeClass) {
	if r.controller == nil || class.UID == "" {
		return
	}
	check := class.check("status")
	for _, name := range class.ReadyDependsOn() {
		if found := condition.Get(class.EC2NodeClass, name); found != nil && found.Status != metav1.ConditionTrue {
			r.report.add(Failed, check, fmt.Sprintf("%s is %s (%s): %s", name, found.Status, found.Reason, quotable(found.Reason, found.Message)),
				"Correct what the message names. The controller tries again within a minute.")
			return
		}
	}
	if condition.IsTrue(class.EC2NodeClass, condition.Ready) {
		r.report.pass(check, "The controller finds it ready.")
	} else {
		r.report.add(Unknown, check, "The controller has not checked it yet.", "Run joiner check again when the controller's pods are ready.")
	}
}
