package compat

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Source is one kind of thing that a rule looks at in a live cluster.
type Source string

// The sources of evidence. All but the last two give Kubernetes objects, in their stored version.
const (
	ControllerDeployment Source = "controller"
	NodePools            Source = "nodepools.karpenter.sh"
	NodeClasses          Source = "ec2nodeclasses.karpenter.k8s.aws"
	NodeClaims           Source = "nodeclaims.karpenter.sh"
	Provisioners         Source = "provisioners.karpenter.sh"
	NodeTemplates        Source = "awsnodetemplates.karpenter.k8s.aws"
	Machines             Source = "machines.karpenter.sh"
	PrometheusRules      Source = "prometheusrules.monitoring.coreos.com"
	CRDs                 Source = "crds"
	Pods                 Source = "pods"
	Nodes                Source = "nodes"
	Webhooks             Source = "webhooks"
	// OpenReservations are the region's active capacity reservations that any matching instance may use.
	OpenReservations Source = "reservations"
	// DeniedActions are those of ProbedActions that the controller's role is not allowed.
	DeniedActions Source = "actions"
)

// ProbedActions lists the IAM actions that rules look for in DeniedActions.
func ProbedActions() []string {
	return []string{
		"ec2:CreateTags", "ec2:DescribeCapacityReservations", "ec2:DescribeImages", "ec2:DescribeInstanceStatus", "ec2:DescribePlacementGroups",
		"ec2:DescribeSpotPriceHistory", "eks:DescribeCluster", "iam:ListInstanceProfiles", "pricing:GetProducts",
	}
}

// Object is one item of a source.
type Object struct {
	// Label names it in a finding, such as "NodePool default".
	Label  string
	Fields map[string]any
}

// Evidence reads a source, and is asked only for what the rules in play need. read is false if it could not be read.
type Evidence func(Source) (objects []Object, read bool)

// values returns what lies at a path, looking into every item of a list on the way.
func (o Object) values(path ...string) []any {
	found := []any{o.Fields}
	for _, key := range path {
		var next []any
		for _, value := range found {
			fields, _ := value.(map[string]any)
			switch child := fields[key].(type) {
			case nil:
			case []any:
				next = append(next, child...)
			default:
				next = append(next, child)
			}
		}
		found = next
	}
	return found
}

func (o Object) text(path ...string) string {
	for _, value := range o.values(path...) {
		return fmt.Sprint(value)
	}
	return ""
}

// A test says whether a hazard concerns an object. Paths are written with dots.
type test func(Object) bool

func has(path string) test {
	return func(o Object) bool { return len(o.values(strings.Split(path, ".")...)) > 0 }
}

func is(path string, wanted ...string) test {
	return func(o Object) bool {
		return slices.ContainsFunc(o.values(strings.Split(path, ".")...), func(value any) bool { return slices.Contains(wanted, fmt.Sprint(value)) })
	}
}

// mentions looks for any of the texts in the JSON form of what lies at a path.
func mentions(path string, texts ...string) test {
	return func(o Object) bool {
		encoded, _ := json.Marshal(o.values(strings.Split(path, ".")...))
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(string(encoded), text) })
	}
}

func annotated(keys ...string) test {
	return func(o Object) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return len(o.values("metadata", "annotations", key)) > 0 })
	}
}

func not(t test) test { return func(o Object) bool { return !t(o) } }

func all(tests ...test) test {
	return func(o Object) bool { return !slices.ContainsFunc(tests, func(t test) bool { return !t(o) }) }
}

func either(tests ...test) test {
	return func(o Object) bool { return slices.ContainsFunc(tests, func(t test) bool { return t(o) }) }
}

// setting tests the value of a variable in the controller's environment.
func setting(name string, matches func(string) bool) test {
	return func(o Object) bool {
		return slices.ContainsFunc(o.values("spec", "template", "spec", "containers", "env"), func(entry any) bool {
			fields, _ := entry.(map[string]any)
			value, _ := fields["value"].(string)
			return fields["name"] == name && matches(value)
		})
	}
}

func containing(text string) func(string) bool {
	return func(value string) bool { return strings.Contains(strings.ToLower(value), strings.ToLower(text)) }
}

// A probe names what a hazard would hit. checked is false if evidence that could have changed that is missing.
type probe func(Change, Evidence) (affected []string, checked bool)

func where(source Source, tests ...test) probe {
	return func(_ Change, evidence Evidence) (affected []string, checked bool) {
		objects, read := evidence(source)
		for _, object := range objects {
			if all(tests...)(object) {
				affected = append(affected, object.Label)
			}
		}
		return affected, read
	}
}

func anyOf(probes ...probe) probe {
	return func(change Change, evidence Evidence) (affected []string, checked bool) {
		checked = true
		for _, p := range probes {
			found, read := p(change, evidence)
			affected, checked = append(affected, found...), checked && read
		}
		slices.Sort(affected)
		return slices.Compact(affected), checked
	}
}

// given runs a probe only where another finds something.
func given(condition, p probe) probe {
	return func(change Change, evidence Evidence) ([]string, bool) {
		if found, checked := condition(change, evidence); len(found) == 0 {
			return nil, checked
		}
		return p(change, evidence)
	}
}

// several finds all that a source holds, if that is more than one.
func several(source Source) probe {
	return func(change Change, evidence Evidence) ([]string, bool) {
		found, checked := where(source)(change, evidence)
		if len(found) < 2 {
			return nil, checked
		}
		return found, checked
	}
}

// unseen is for what leaves no trace in a cluster.
func unseen(Change, Evidence) ([]string, bool) { return nil, false }

func denied(actions ...string) probe {
	return where(DeniedActions, func(o Object) bool { return slices.Contains(actions, o.Label) })
}

func inSettings(names ...string) probe {
	return where(ControllerDeployment, is("spec.template.spec.containers.env.name", names...))
}
