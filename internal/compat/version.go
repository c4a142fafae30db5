// Package compat holds facts about which releases work with which versions of Kubernetes, and pure rules over them.
package compat

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	goversion "github.com/hashicorp/go-version"
)

// Kubernetes is a minor version of Kubernetes. Patch releases never affect compatibility.
type Kubernetes struct{ Major, Minor int }

var kubernetesForm = regexp.MustCompile(`^v?(\d{1,4})\.(\d{1,4})(\+|\.\d+([-+][0-9A-Za-z.+-]+)?)?$`)

// ParseKubernetes reads a version as people, EKS and the API server write it.
func ParseKubernetes(text string) (Kubernetes, error) {
	match := kubernetesForm.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return Kubernetes{}, fmt.Errorf(`%q is not a Kubernetes version; write one like "1.34" or "v1.34.2-eks-b3126f4"`, text)
	}
	major, _ := strconv.Atoi(match[1])
	minor, _ := strconv.Atoi(match[2])
	return Kubernetes{major, minor}, nil
}

// ParseEKS is ParseKubernetes for what a user writes. It refuses a version from before EKS, which is a slip.
func ParseEKS(text string) (Kubernetes, error) {
	version, err := ParseKubernetes(text)
	switch {
	case err != nil || version.Compare(Kubernetes{1, 10}) >= 0:
		return version, err
	case version.Major == 1 && strings.Count(text, ".") == 1:
		return version, fmt.Errorf(`EKS has never had Kubernetes %s. Without quotes Terraform reads %[1]s0 as the number %[1]s; write "%[1]s0"`, version)
	}
	return version, fmt.Errorf(`EKS has never had Kubernetes %s; write a version like "1.34"`, version)
}

func (k Kubernetes) String() string { return fmt.Sprintf("%d.%d", k.Major, k.Minor) }

// Compare orders versions as cmp.Compare does.
func (k Kubernetes) Compare(other Kubernetes) int {
	return cmp.Or(cmp.Compare(k.Major, other.Major), cmp.Compare(k.Minor, other.Minor))
}

// Version is the version of a controller release.
type Version = goversion.Version

var versionForm = regexp.MustCompile(`^v?\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)

// imageForm finds the tag of an image reference, which may stand alone.
var imageForm = regexp.MustCompile(`^(?:(?:oci://)?[\w.-]+(?::\d+)?(?:/[\w.-]+)*:)?([^:@]+)(?:@sha\d+:[0-9a-f]+)?$`)

// ParseVersion reads a full release version, alone or as the tag of an image reference.
func ParseVersion(text string) (*Version, error) {
	if match := imageForm.FindStringSubmatch(strings.TrimSpace(text)); match != nil && versionForm.MatchString(match[1]) {
		if version, err := goversion.NewSemver(match[1]); err == nil {
			return version, nil
		}
	}
	return nil, fmt.Errorf(`%q is not a release version; write one like "1.1.1", "v1.1.1" or "example.com/controller:1.1.1@sha256:..."`, text)
}

var minorForm = regexp.MustCompile(`^(v?\d+\.\d+)(\.x)?$`)

// ParseRelease is ParseVersion that also reads Karpenter's "1.6" and "1.6.x", as the first patch of that minor.
func ParseRelease(product Product, text string) (*Version, error) {
	if match := minorForm.FindStringSubmatch(strings.TrimSpace(text)); match != nil && product == Karpenter {
		return ParseVersion(match[1] + ".0")
	}
	return ParseVersion(text)
}

// Request is what a user asks to run. At most one field is set; the zero Request keeps what is installed.
type Request struct {
	Exact      *Version
	Constraint goversion.Constraints
}

// ParseRequest reads an exact version, or a constraint in Terraform's syntax. Empty text is the zero Request.
func ParseRequest(text string) (Request, error) {
	if text == "" {
		return Request{}, nil
	}
	trimmed := strings.TrimSpace(text)
	if exact := strings.TrimSpace(strings.TrimPrefix(trimmed, "=")); versionForm.MatchString(exact) {
		version, err := ParseVersion(exact)
		return Request{Exact: version}, err
	}
	// A bare "0.1" would be read as exactly 0.1.0, which is rarely what its author means.
	if strings.ContainsAny(trimmed, "<>~!") {
		if constraint, err := goversion.NewConstraint(trimmed); err == nil {
			return Request{Constraint: constraint}, nil
		}
	}
	return Request{}, fmt.Errorf(`%q is neither a version nor a constraint; write one like "0.2.0", "~> 0.2.0" or ">= 0.2.0, < 0.4.0"`, text)
}

var literals sync.Map

// literal reads a version that is written in this package. The rules ask for the same few many times over.
func literal(text string) *Version {
	version, known := literals.Load(text)
	if !known {
		version = goversion.Must(goversion.NewSemver(text))
		literals.Store(text, version)
	}
	return version.(*Version)
}

func minorOf(version *Version) string {
	segments := version.Segments64()
	return fmt.Sprintf("%d.%d", segments[0], segments[1])
}

func sameMinor(a, b *Version) bool { return slices.Equal(a.Segments64()[:2], b.Segments64()[:2]) }

// below ignores a suffix, so that a candidate or a vendor's rebuild shares the hazards of its release.
func below(version *Version, bound string) bool { return precedes(version, literal(bound)) }

func precedes(a, b *Version) bool { return slices.Compare(a.Segments64(), b.Segments64()) < 0 }
