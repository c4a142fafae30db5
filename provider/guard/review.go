package guard

import (
	"fmt"
	"slices"
	"strings"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"joiner.dev/joiner/internal/compat"
)

// Review returns what the user should know before applying. An error among them should fail the plan.
func Review(s Situation) []compat.Finding {
	var findings []compat.Finding
	moves := false
	switch order := s.Target().Compare(s.Live); {
	case order > 0:
		findings, moves = s.reviewUpgrade(), true
	case order < 0:
		findings, moves = s.reviewDowngrade()
	}
	if !moves {
		findings = slices.Concat(findings, s.reviewStanding(), s.reviewArrivals(s.Live))
	}
	if len(s.Unchecked) > 0 {
		findings = append(findings, compat.Finding{
			ID: Unchecked, Severity: severity(moves),
			Summary: "The controller and its images could not all be checked",
			Detail:  strings.Join(s.Unchecked, "\n\n"),
			Remedy:  "An upgrade of Kubernetes could break autoscaling without a warning. Fix the cause, and plan again before you upgrade.",
		})
	}
	return slices.Concat(findings, s.reviewForced(), s.reviewPolicy())
}

func (s Situation) reviewUpgrade() []compat.Finding {
	var findings []compat.Finding
	target, next := s.Target(), shifted(s.Live, 1)
	if support, released := s.support(target); !released || support.Status == ekstypes.VersionStatusUnsupported {
		findings = append(findings, compat.Finding{
			ID: VersionUnavailable, Severity: compat.Error,
			Summary: fmt.Sprintf("EKS does not offer Kubernetes %s", target),
			Detail:  fmt.Sprintf("The cluster %s runs %s, and in its region EKS offers %s.", s.Cluster, s.Live, s.offered()),
			Remedy:  "Set the cluster's version to one of those.",
		})
	}
	if target != next {
		findings = append(findings, compat.Finding{
			ID: SkipsMinor, Severity: compat.Error,
			Summary: fmt.Sprintf("The upgrade from Kubernetes %s to %s skips a minor version", s.Live, target),
			Detail:  fmt.Sprintf("The cluster %s runs %s, and EKS upgrades one minor version at a time.", s.Cluster, s.Live),
			Remedy:  fmt.Sprintf("Set the version to %s, here and on the resource that manages the cluster. Apply, wait until the nodes have been replaced, and repeat until the cluster is at %s.", next, target),
		})
	}
	findings = append(findings, s.reviewMove()...)
	if len(s.Unchecked) == 0 && !slices.ContainsFunc(findings, func(f compat.Finding) bool { return f.Severity == compat.Error }) {
		findings = append(findings, compat.Finding{
			ID: UpgradePending, Severity: compat.Warning,
			Summary: fmt.Sprintf("The cluster may move from Kubernetes %s to %s", s.Live, target),
			Detail:  fmt.Sprintf("No controller or image in %s stands in the way. The guard does not upgrade the cluster itself.", s.Cluster),
			Remedy:  "Give the same version to the resource that manages the cluster, if it does not have it already.",
		})
	}
	return findings
}

func (s Situation) offered() string {
	var versions []compat.Kubernetes
	for text, support := range s.Lifecycle.Calendar {
		if version, err := compat.ParseKubernetes(text); err == nil && support.Status != ekstypes.VersionStatusUnsupported {
			versions = append(versions, version)
		}
	}
	if len(versions) == 0 {
		return "nothing"
	}
	return fmt.Sprintf("%s to %s", slices.MinFunc(versions, compat.Kubernetes.Compare), slices.MaxFunc(versions, compat.Kubernetes.Compare))
}

// reviewMove judges by the controller that runs, whatever the plan installs: the cluster may move before that does.
func (s Situation) reviewMove() []compat.Finding {
	var findings []compat.Finding
	target := s.Target()
	for _, controller := range s.Controllers {
		problem := s.controllerProblem(controller, target)
		if problem == "" {
			continue
		}
		finding := compat.Finding{
			ID: BreaksController, Severity: compat.Error,
			Summary: fmt.Sprintf("%s is not known to run on Kubernetes %s", controller, target),
			Detail:  fmt.Sprintf("This plan moves the cluster %s from %s to %s, after which pending pods may get no nodes. %s", s.Cluster, s.Live, target, problem),
			Remedy:  fmt.Sprintf("Keep the cluster at %s, and first change the controller in an apply of its own. %s", s.Live, s.wayTo(controller, target)),
		}
		// A rollback cannot break what the upgrade has broken already, and this may be the plan that replaces it.
		if target.Compare(s.Live) < 0 && s.controllerProblem(controller, s.Live) != "" {
			finding.Severity, finding.Remedy = compat.Warning, "Rolling the cluster back does not fix that. "+s.lowest(controller.Product, target)
		}
		findings = append(findings, finding)
	}
	findings = append(findings, s.reviewArrivals(target)...)
	for _, class := range s.Classes {
		if problem := class.problem(s.Live, target); problem != "" {
			findings = append(findings, compat.Finding{
				ID: BreaksImage, Severity: compat.Error,
				Summary: fmt.Sprintf("The node class %s has no usable image for Kubernetes %s", class.Name, target),
				Detail:  problem,
				Remedy:  fmt.Sprintf("First give the class an image that exists for both %s and %s, then change the cluster's version.", s.Live, target),
			})
		} else if image, behind := class.behind(target); behind {
			findings = append(findings, compat.Finding{
				ID: ImageBehind, Severity: compat.Warning,
				Summary: fmt.Sprintf("The node class %s stays behind Kubernetes %s", class.Name, target),
				Detail:  fmt.Sprintf("Its terms (%s) still select %s.", class.Selector, image.Name),
				Remedy:  "Its nodes will work with the older kubelet. Change the terms after the upgrade, which replaces those nodes.",
			})
		} else if image, found := class.unverified(s.Live, target); found {
			findings = append(findings, compat.Finding{
				ID: ImageUnverified, Severity: compat.Warning,
				Summary: fmt.Sprintf("The image of the node class %s could not be checked against Kubernetes %s", class.Name, target),
				Detail:  fmt.Sprintf("Its terms (%s) still select %s, whose name does not tell the version of its kubelet.", class.Selector, image.Name),
				Remedy:  fmt.Sprintf("Check that kubectl get nodes shows %s to %s for its nodes.", shifted(target, -maxKubeletSkew), target),
			})
		}
	}
	return findings
}

// reviewStanding reports what is wrong on the present version. The plan did not cause that, and may be the way out of it, so it only warns.
func (s Situation) reviewStanding() []compat.Finding {
	var findings []compat.Finding
	for _, controller := range s.Controllers {
		problem := s.controllerProblem(controller, s.Live)
		if problem == "" || s.controllerProblem(s.planned(controller), s.Live) == "" {
			continue
		}
		remedy := s.wayTo(controller, s.Live)
		if deadline, refusal := s.rollback(shifted(s.Live, -1)); refusal == "" && s.controllerProblem(controller, shifted(s.Live, -1)) == "" {
			remedy += fmt.Sprintf("\n\nA rollback to %s, where it does run, is still open until %s.", shifted(s.Live, -1), deadline)
		}
		findings = append(findings, compat.Finding{
			ID: ControllerUnsupported, Severity: compat.Warning,
			Summary: fmt.Sprintf("%s is not known to run on the cluster's Kubernetes %s", controller, s.Live),
			Detail:  problem + " Autoscaling may have stopped already.",
			Remedy:  remedy,
		})
	}
	for _, class := range s.Classes {
		if problem := class.problem(s.Live, s.Live); problem != "" {
			findings = append(findings, compat.Finding{
				ID: ImageUnfit, Severity: severity(class.Changed),
				Summary: fmt.Sprintf("The node class %s has no usable image for the cluster's Kubernetes %s", class.Name, s.Live),
				Detail:  problem,
				Remedy:  fmt.Sprintf("Give the class an image that was built for %s.", s.Live),
			})
		}
	}
	return findings
}

// controllerProblem returns why a controller cannot be trusted on a version, or "". Unknown is never compatible.
func (s Situation) controllerProblem(controller Controller, kubernetes compat.Kubernetes) string {
	if controller.Version == nil {
		return fmt.Sprintf("Neither the image nor the labels of %s tell which release of %s it is.", controller.Where, controller.Product)
	}
	oldest, newest, known := s.Facts.Range(controller.Product, controller.Version)
	switch {
	case !known:
		return fmt.Sprintf("This provider does not know which versions of Kubernetes %s (%s) supports.", controller, controller.Where)
	case kubernetes.Compare(oldest) < 0 || kubernetes.Compare(newest) > 0:
		return fmt.Sprintf("%s (%s) supports Kubernetes %s to %s.", controller, controller.Where, oldest, newest)
	}
	return ""
}

func (s Situation) lowest(product compat.Product, kubernetes compat.Kubernetes) string {
	if lowest := s.Facts.Lowest(product, kubernetes); lowest != nil {
		return fmt.Sprintf("The lowest release that runs on %s is %s %s.", kubernetes, product, lowest)
	}
	return fmt.Sprintf("No known release of %s runs on %s; a newer provider may know one.", product, kubernetes)
}

// wayTo says how to get a controller that runs on a version.
func (s Situation) wayTo(controller Controller, kubernetes compat.Kubernetes) string {
	way := s.lowest(controller.Product, kubernetes)
	if controller.Version == nil {
		return way
	}
	for i, step := range s.Facts.Steps(controller.Product, controller.Version, s.Live, kubernetes) {
		if i == 0 {
			way += " In this order:\n"
		}
		way += fmt.Sprintf("\n  %d. %s", i+1, step)
	}
	return way
}
