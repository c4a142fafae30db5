package guard

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

// Request says what to survey.
type Request struct {
	Intent
	Cluster string
	Facts   Facts
	// Terms replace those of the live classes of the same names. No terms leave a class out of the checks.
	Terms map[string][]awsv1.AMISelectorTerm
	// FormerTerms are the Terms of the last apply.
	FormerTerms map[string][]awsv1.AMISelectorTerm
	// Connect opens the cluster's API server.
	Connect func(context.Context) (*install.Cluster, error)
}

// Survey fails only if EKS cannot tell where the cluster stands. What else cannot be read goes into Unchecked.
func Survey(ctx context.Context, clients *infra.Clients, request Request) (Situation, error) {
	s := Situation{Intent: request.Intent, Cluster: request.Cluster, Facts: request.Facts, Now: time.Now()}
	var err error
	if s.Lifecycle, err = clients.Lifecycle(ctx, s.Cluster); err != nil {
		return s, err
	}
	if s.Live, err = compat.ParseKubernetes(s.Lifecycle.Version); err != nil {
		return s, err
	}
	var live map[string]awsv1.EC2NodeClass
	cluster, err := request.Connect(ctx)
	if err == nil {
		s.Controllers, err = runningControllers(ctx, cluster)
	}
	if err == nil {
		live, err = liveClasses(ctx, cluster)
	}
	if err != nil {
		s.Unchecked = append(s.Unchecked, "The cluster could not be read: "+infra.Explain(err))
	}
	s.resolveImages(ctx, clients, live, request)

	unsupported := func(controller Controller) bool { return s.controllerProblem(controller, s.Live) != "" }
	if s.Target().Compare(s.Live) < 0 {
		if s.History, err = clients.History(ctx, s.Cluster); err != nil {
			return s, fmt.Errorf("finding out whether the cluster can be rolled back: %w", err)
		}
	} else if slices.ContainsFunc(s.Controllers, unsupported) {
		// Here a rollback is only a hint, which is not worth failing the plan that upgrades the controller.
		if history, err := clients.History(ctx, s.Cluster); err == nil {
			s.History = history
		}
	}
	return s, nil
}

// runningControllers leaves out one that is scaled to zero: an upgrade cannot break it.
func runningControllers(ctx context.Context, cluster *install.Cluster) ([]Controller, error) {
	found, err := cluster.Controllers(ctx)
	var controllers []Controller
	for _, deployment := range found {
		if deployment.Replicas == 0 {
			continue
		}
		controller := Controller{Product: deployment.Product(), Where: "Deployment " + deployment.Namespace + "/" + deployment.Name}
		controller.Version, _ = compat.ParseVersion(deployment.Version) // Review reports a version that is nil.
		controllers = append(controllers, controller)
		older, err := cluster.OlderReleases(ctx, deployment)
		if err != nil {
			return controllers, err
		}
		controller.Where = "pods left by an unfinished rollout of " + controller.Where
		for _, release := range older {
			controller.Version, _ = compat.ParseVersion(release)
			controllers = append(controllers, controller)
		}
	}
	return controllers, err
}

func liveClasses(ctx context.Context, cluster *install.Cluster) (map[string]awsv1.EC2NodeClass, error) {
	resource := install.NodeClass.GroupVersion().WithResource("ec2nodeclasses")
	classes, err := cluster.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		// Karpenter below 1.0 may serve only this version, whose terms have the same form.
		resource.Version = "v1beta1"
		classes, err = cluster.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{})
	}
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	live := map[string]awsv1.EC2NodeClass{}
	for _, object := range classes.Items {
		var class awsv1.EC2NodeClass
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &class); err != nil {
			return nil, fmt.Errorf("reading the node class %s: %w", object.GetName(), err)
		}
		if class.DeletionTimestamp == nil {
			live[class.Name] = class
		}
	}
	return live, nil
}

func (s *Situation) resolveImages(ctx context.Context, clients *infra.Clients, live map[string]awsv1.EC2NodeClass, request Request) {
	planned := map[string][]awsv1.AMISelectorTerm{}
	for name, class := range live {
		planned[name] = class.Spec.AMISelectorTerms
	}
	maps.Copy(planned, request.Terms)
	for _, name := range slices.Sorted(maps.Keys(planned)) {
		terms, current, inUse := planned[name], live[name].Spec.AMISelectorTerms, live[name].Status.AMIs
		class, err := s.resolveClass(ctx, clients, name, terms, inUse)
		if err != nil {
			s.Unchecked = append(s.Unchecked, fmt.Sprintf("The images of the node class %s could not be looked up: %s", name, infra.Explain(err)))
		}
		class.Changed = !reflect.DeepEqual(terms, current)
		// At apply the live class may have its new terms already.
		for _, former := range [][]awsv1.AMISelectorTerm{request.FormerTerms[name], current} {
			if class.Former == nil && len(former) > 0 && !reflect.DeepEqual(former, terms) {
				before, _ := s.resolveClass(ctx, clients, name, former, inUse) // What cannot be looked up has no known problem.
				class.Former = &before
			}
		}
		s.Classes = append(s.Classes, class)
	}
}

func (s *Situation) resolveClass(ctx context.Context, clients *infra.Clients, name string, terms []awsv1.AMISelectorTerm, inUse []awsv1.AMI) (Class, error) {
	class := Class{Name: name, Selector: describeTerms(terms), Images: map[compat.Kubernetes][]Image{}}
	for _, version := range []compat.Kubernetes{s.Live, s.Target(), shifted(s.base(), 1)} {
		// No image can exist yet for a version that EKS has not released.
		_, released := s.support(version)
		if _, done := class.Images[version]; done || !released || len(terms) == 0 {
			continue
		}
		found, err := ec2.ResolveImages(ctx, clients.Config, &awsv1.EC2NodeClassSpec{AMISelectorTerms: terms}, version.String(), inUse...)
		if err != nil {
			return class, err
		}
		class.Images[version] = toImages(found)
	}
	return class, nil
}

func toImages(found []awsv1.AMI) []Image {
	images := make([]Image, len(found))
	for i, image := range found {
		images[i].Name = image.Name
		for _, requirement := range image.Requirements {
			if requirement.Key == corev1.LabelArchStable {
				images[i].Architecture = strings.Join(requirement.Values, ", ")
			}
		}
	}
	return images
}

func describeTerms(terms []awsv1.AMISelectorTerm) string {
	var parts []string
	for _, term := range terms {
		for _, text := range []string{term.Alias, term.ID, term.Name, term.SSMParameter} {
			if text != "" {
				parts = append(parts, text)
			}
		}
		for _, key := range slices.Sorted(maps.Keys(term.Tags)) {
			parts = append(parts, "tag "+key+"="+term.Tags[key])
		}
	}
	return strings.Join(parts, ", ")
}
