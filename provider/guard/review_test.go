package guard

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/provider/infra"
)

const days = 24 * time.Hour

var now = time.Date(2030, 6, 1, 12, 0, 0, 0, time.UTC)

func minor(n int) compat.Kubernetes { return compat.Kubernetes{Major: 1, Minor: n} }

// release n is n.0.0, and runs on 1.n and the four versions before it. Releases past 36 are unknown.
func release(n int) *compat.Version {
	version, _ := compat.ParseVersion(fmt.Sprintf("%d.0.0", n))
	return version
}

type fakeFacts struct{}

func (fakeFacts) Range(_ compat.Product, v *compat.Version) (oldest, newest compat.Kubernetes, known bool) {
	n := v.Segments()[0]
	return minor(n - 4), minor(n), n <= 36
}

func (fakeFacts) Lowest(_ compat.Product, k compat.Kubernetes) *compat.Version {
	if k.Minor > 36 {
		return nil
	}
	return release(k.Minor)
}

func (fakeFacts) Steps(_ compat.Product, _ *compat.Version, _, to compat.Kubernetes) []string {
	return []string{"Upgrade the controller.", "Move to " + to.String() + "."}
}

// Obstacles makes 35 a bad patch.
func (fakeFacts) Obstacles(_ compat.Product, _, to *compat.Version, _ compat.Kubernetes) []string {
	if to.Equal(release(35)) {
		return []string{"It leaks memory."}
	}
	return nil
}

// calm is a cluster on 1.33 with 100 days of standard support, whose controller and image go up to 1.36.
func calm(changes ...func(*Situation)) Situation {
	s := Situation{
		Intent:  Intent{Pin: new(minor(33)), Horizon: 30 * days, Releases: map[compat.Product]*compat.Version{}},
		Cluster: "blue", Now: now, Facts: fakeFacts{}, Live: minor(33),
		Lifecycle:   infra.Lifecycle{Status: ekstypes.ClusterStatusActive, AutoUpgrade: true},
		Controllers: []Controller{{Product: compat.Karpenter, Version: release(36), Where: "Deployment karpenter/karpenter"}},
		Classes:     []Class{{Name: "default", Selector: "al2023@latest", Images: map[compat.Kubernetes][]Image{}}},
	}
	standardEndsIn(100)(&s)
	for n := 29; n <= 36; n++ {
		s.Classes[0].Images[minor(n)] = []Image{built(n, "amd64"), built(n, "arm64")}
	}
	for _, change := range changes {
		change(&s)
	}
	return s
}

func built(n int, architecture string) Image {
	return Image{fmt.Sprintf("amazon-eks-node-al2023-%s-standard-1.%d-v20300101", architecture, n), architecture}
}

// standardEndsIn sets the date for 1.33. Versions are 120 days apart, and extended support lasts a year.
func standardEndsIn(left int) func(*Situation) {
	return func(s *Situation) {
		s.Lifecycle.Calendar = map[string]infra.Support{}
		for n := 28; n <= 36; n++ {
			support := infra.Support{Status: ekstypes.VersionStatusStandardSupport, StandardEnds: now.Add(time.Duration(left+120*(n-33)) * days)}
			if support.ExtendedEnds = support.StandardEnds.Add(365 * days); support.ExtendedEnds.Before(now) {
				support.Status = ekstypes.VersionStatusUnsupported
			} else if support.StandardEnds.Before(now) {
				support.Status = ekstypes.VersionStatusExtendedSupport
			}
			s.Lifecycle.Calendar[minor(n).String()] = support
		}
	}
}

func pin(n int) func(*Situation) { return func(s *Situation) { s.Pin = new(minor(n)) } }
func at(n int) func(*Situation) {
	return func(s *Situation) { s.Live, s.Pin = minor(n), new(minor(n)) }
}
func running(n int) func(*Situation) {
	return func(s *Situation) { s.Controllers[0].Version = release(n) }
}
func planning(n int) func(*Situation) {
	return func(s *Situation) { s.Releases[compat.Karpenter] = release(n) }
}

func turning(on bool) func(*Situation) {
	return func(s *Situation) { s.AutoUpgrade, s.NewPolicy = &on, true }
}

func upgraded(ago time.Duration) func(*Situation) {
	return func(s *Situation) { s.History.UpgradedAt = now.Add(-ago) }
}

func images(on int, list ...Image) func(*Situation) {
	return func(s *Situation) { s.Classes[0].Images[minor(on)] = list }
}

// formerly gives the class new terms, after ones that had these images for a version.
func formerly(on int, list ...Image) func(*Situation) {
	return func(s *Situation) {
		s.Classes[0].Changed, s.Classes[0].Former = true, &Class{Images: map[compat.Kubernetes][]Image{minor(on): list}}
	}
}

func joiner(n int) func(*Situation) {
	return func(s *Situation) { s.Releases[compat.Joiner] = release(n) }
}

func noController(s *Situation)   { s.Controllers = nil }
func takeover(s *Situation)       { s.Takeover = true }
func revised(s *Situation)        { s.Revised = true }
func extendedPolicy(s *Situation) { s.Lifecycle.AutoUpgrade = false }
func changedTerms(s *Situation)   { s.Classes[0].Changed = true }
func unreachable(s *Situation)    { s.Unchecked = []string{"no route"} }

var reviews = []struct {
	name      string
	situation Situation
	// want lists the findings' ids, with ! before each error.
	want, says string
}{
	{"nothing to say", calm(), "", ""},
	{"no pin", calm(func(s *Situation) { s.Pin = nil }), "", ""},

	{"one version up", calm(pin(34)), "upgrade-pending", "does not upgrade the cluster itself"},
	{"two versions up", calm(pin(35)), "!upgrade-skips-minor", "Set the version to 1.34, here and on"},
	{"not released", calm(pin(34), func(s *Situation) { delete(s.Lifecycle.Calendar, "1.34") }), "!kubernetes-version-unavailable", "EKS offers 1.30 to 1.36"},
	{"past the controller", calm(pin(34), running(33)), "!upgrade-breaks-controller", "lowest release that runs on 1.34 is Karpenter 34.0.0. In this order:\n\n  1. Upgrade the controller.\n  2. Move to 1.34."},
	{"controller and cluster in one plan", calm(pin(34), running(33), planning(36)), "!upgrade-breaks-controller", "an apply of its own"},
	{"controller newer than the facts", calm(pin(34), running(37)), "!upgrade-breaks-controller", "does not know which versions of Kubernetes Karpenter 37.0.0"},
	{"controller without a version", calm(pin(34), func(s *Situation) { s.Controllers[0].Version = nil }), "!upgrade-breaks-controller", "Neither the image nor the labels"},
	{"first installation past its range", calm(pin(34), noController, joiner(33)), "!planned-release-unsupported", "lowest release that runs on 1.34 is Joiner 34.0.0"},
	{"first installation within its range", calm(pin(34), noController, joiner(36)), "upgrade-pending", ""},
	{"the release goes back as the cluster moves on", calm(pin(34), planning(33)), "!planned-release-unsupported", ""},
	{"the release goes back past the cluster", calm(planning(32)), "!planned-release-unsupported forced-upgrade-breaks", "supports Kubernetes 1.28 to 1.32"},
	{"the release is newer than the facts", calm(planning(37)), "!planned-release-unsupported forced-upgrade-breaks", "does not know which versions of Kubernetes"},
	{"Joiner's gate has the present version", calm(noController, joiner(32)), "forced-upgrade-breaks", ""},
	{"the release is a bad patch", calm(planning(35)), "!planned-release-hazard", "It leaks memory."},
	{"the bad patch runs already", calm(running(35), planning(35)), "", ""},
	{"moving blind", calm(pin(34), unreachable), "!upgrade-unchecked", "no route"},
	{"standing blind", calm(unreachable), "upgrade-unchecked", "no route"},

	{"image never published", calm(pin(34), images(34)), "!upgrade-breaks-image", "match no image for Kubernetes 1.34"},
	{"one architecture missing", calm(pin(34), images(34, built(34, "amd64"))), "!upgrade-breaks-image", "no arm64 image"},
	{"kubelet too new", calm(pin(34), images(34, built(35, "amd64"), built(34, "arm64"))), "!upgrade-breaks-image", "newer than a 1.34 API server"},
	{"kubelet four behind", calm(pin(34), images(34, built(30, "amd64"), built(34, "arm64"))), "!upgrade-breaks-image", "more than 3 minor versions behind"},
	{"kubelet three behind", calm(pin(34), images(34, built(31, "amd64"), built(34, "arm64"))), "image-behind upgrade-pending", "still select"},
	{"kubelet not named", calm(pin(34), images(34, Image{"golden-1.20", "amd64"}, Image{"golden", "arm64"})), "upgrade-pending", ""},
	{"kubelet not named, in an image that stays", calm(pin(34), images(33, Image{"golden", "amd64"}), images(34, Image{"golden", "amd64"})), "image-unverified upgrade-pending", "shows 1.31 to 1.34"},
	{"plan sets an unfit image", calm(images(33, built(34, "amd64")), changedTerms), "!image-unfit", "newer than a 1.33"},
	{"image was unfit before", calm(images(33)), "image-unfit", ""},

	{"created at this version", calm(pin(32)), "!downgrade-refused", "only an upgrade that was made in place"},
	{"two versions back", calm(pin(31), upgraded(days)), "!downgrade-refused", "one minor version only"},
	{"window closed", calm(pin(32), standardEndsIn(200), upgraded(7*days)), "!downgrade-refused", "seven days for a rollback ended on 2030-06-01"},
	{"window open", calm(pin(32), standardEndsIn(200), upgraded(7*days-time.Hour)), "rollback-open", "still open until 2030-06-01 13:00 UTC"},
	{"forced by auto-upgrade", calm(pin(32), upgraded(days)), "!downgrade-refused", "auto-upgrade on. EKS would refuse to go back: 1.32 is in extended support, which needs auto_upgrade = false"},
	{"forced, and the plan allows the way back", calm(pin(32), upgraded(days), turning(false)), "rollback-open upgrade-postponed", "1.32 is in extended support, until"},
	{"forced at the end of extended support", calm(pin(32), standardEndsIn(-250), extendedPolicy, upgraded(days)), "!downgrade-refused extended-support-billed", "when EKS upgrades every cluster"},
	{"window open over a broken controller", calm(pin(32), running(32), standardEndsIn(200), upgraded(days)), "rollback-open", "must then be upgraded. The lowest release that runs on 1.33"},
	{"the plan replaces a controller that runs on neither", calm(pin(32), running(31), planning(36), standardEndsIn(200), upgraded(days)), "rollback-open upgrade-breaks-controller", "Rolling the cluster back does not fix that"},
	{"rollback from under a controller that works", calm(pin(31), running(36), standardEndsIn(400), upgraded(days), func(s *Situation) { s.Live = minor(32) }), "rollback-open !upgrade-breaks-controller", ""},
	{"cluster busy", calm(pin(32), standardEndsIn(200), upgraded(days), func(s *Situation) { s.Lifecycle.Status = ekstypes.ClusterStatusUpdating }), "!downgrade-refused", "must be ACTIVE"},
	{"insight failing", calm(pin(32), standardEndsIn(200), upgraded(days), func(s *Situation) { s.History.Blockers = []string{"Kubelet version skew"} }), "!downgrade-refused", "Kubelet version skew"},
	{"rollback under a newer image", calm(pin(32), standardEndsIn(200), upgraded(days), images(32, built(33, "amd64"), built(33, "arm64"))), "rollback-open !upgrade-breaks-image", ""},

	{"controller already behind", calm(running(32)), "running-controller-unsupported forced-upgrade-breaks", "supports Kubernetes 1.28 to 1.32"},
	{"controller behind since yesterday", calm(running(32), standardEndsIn(200), upgraded(days)), "running-controller-unsupported", "A rollback to 1.32, where it does run, is still open"},
	{"the plan catches the controller up", calm(running(32), planning(34)), "", ""},

	{"forced upgrade is harmless", calm(standardEndsIn(1)), "", ""},
	{"forced upgrade outside the horizon", calm(running(33), standardEndsIn(31)), "forced-upgrade-breaks", "from 2030-07-02, the end of standard support"},
	{"forced upgrade inside the horizon", calm(running(33), standardEndsIn(30)), "!forced-upgrade-breaks", "Or set auto_upgrade = false, which postpones the upgrade until 2031-07-01"},
	{"forced upgrade near enough to act on", calm(running(33), standardEndsIn(120)), "forced-upgrade-breaks", ""},
	{"forced upgrade far off", calm(running(33), standardEndsIn(121)), "", ""},
	{"a longer horizon", calm(running(33), standardEndsIn(200), func(s *Situation) { s.Horizon = 200 * days }), "!forced-upgrade-breaks", ""},
	{"forced past the facts", calm(at(36), standardEndsIn(-355)), "forced-upgrade-breaks", "No known release of Karpenter runs on 1.37"},
	{"the plan hastens that", calm(at(36), standardEndsIn(-355), extendedPolicy, turning(true)), "!forced-upgrade-breaks", ""},
	{"forced under a release past the facts", calm(running(37), standardEndsIn(5)), "running-controller-unsupported forced-upgrade-breaks", ""},
	{"forced upgrade overdue", calm(running(33), standardEndsIn(-1)), "!forced-upgrade-breaks", "karpenter_version"},
	{"no horizon", calm(running(33), standardEndsIn(-1), func(s *Situation) { s.Horizon = 0 }), "forced-upgrade-breaks", ""},
	{"forced upgrade loses the image", calm(images(34), standardEndsIn(5)), "!forced-upgrade-breaks", "match no image for Kubernetes 1.34"},
	{"the plan upgrades the controller", calm(running(33), planning(34), standardEndsIn(5)), "", ""},
	{"the plan names the same controller", calm(running(33), planning(33), standardEndsIn(5)), "!forced-upgrade-breaks", ""},
	{"the plan takes a first step", calm(running(31), planning(32), standardEndsIn(5)), "running-controller-unsupported forced-upgrade-breaks", ""},
	{"that step is applied before the guard", calm(running(32), planning(32), standardEndsIn(5), revised), "running-controller-unsupported forced-upgrade-breaks", ""},
	{"the plan fixes the controller, not yet the image", calm(running(33), planning(34), images(34), standardEndsIn(5)), "forced-upgrade-breaks", ""},
	{"the plan fixes the image, not yet the controller", calm(running(33), formerly(34), standardEndsIn(5)), "forced-upgrade-breaks", ""},
	{"the plan changes an image that was fine", calm(running(33), formerly(34, built(34, "amd64")), standardEndsIn(5)), "!forced-upgrade-breaks", ""},
	{"the plan swaps one doomed image for another", calm(images(34), formerly(34), standardEndsIn(5)), "!forced-upgrade-breaks", ""},
	{"the plan pins a doomed image", calm(images(34), formerly(34, built(34, "amd64")), revised, standardEndsIn(5)), "!forced-upgrade-breaks", ""},
	{"the plan goes back to a doomed release", calm(planning(33), revised, standardEndsIn(5)), "!forced-upgrade-breaks", "Karpenter 33.0.0 (which this configuration installs)"},
	{"the plan installs a doomed release", calm(noController, planning(33), standardEndsIn(5)), "!forced-upgrade-breaks", ""},
	{"the plan takes over", calm(running(32), joiner(36), takeover, standardEndsIn(5)), "", ""},
	{"the plan installs Joiner beside it", calm(running(33), joiner(36), standardEndsIn(5)), "!forced-upgrade-breaks", ""},
	{"the plan buys time", calm(running(33), standardEndsIn(5), turning(false)), "upgrade-postponed", "$0.60 an hour"},
	{"the plan gives time away", calm(running(33), standardEndsIn(5), extendedPolicy, turning(true)), "!forced-upgrade-breaks", ""},

	{"leaving extended support", calm(standardEndsIn(-10), extendedPolicy, turning(true)), "!auto-upgrade-refused", ""},
	{"leaving it with an upgrade", calm(standardEndsIn(-10), extendedPolicy, turning(true), pin(34)), "upgrade-pending", ""},
	{"turning it off late", calm(standardEndsIn(-1), turning(false)), "upgrade-postponed", "may go ahead"},
	{"extended support is far off", calm(extendedPolicy), "", ""},
	{"extended support is near", calm(extendedPolicy, standardEndsIn(10)), "extended-support-billed", "from 2030-06-11"},
}

func TestReview(t *testing.T) {
	for _, c := range reviews {
		t.Run(c.name, func(t *testing.T) {
			var ids, texts []string
			for _, finding := range Review(c.situation) {
				if finding.Severity == compat.Error {
					finding.ID = "!" + finding.ID
				}
				ids, texts = append(ids, finding.ID), append(texts, finding.Summary, finding.Detail, finding.Remedy)
			}
			if got, text := strings.Join(ids, " "), strings.Join(texts, "\n"); got != c.want || !strings.Contains(text, c.says) {
				t.Errorf("got %q, want %q saying %q:\n%s", got, c.want, c.says, text)
			}
		})
	}
}

func TestTheCatalogMatchesWhatIsFound(t *testing.T) {
	worst := map[string]compat.Severity{}
	for _, c := range reviews {
		for _, finding := range Review(c.situation) {
			if worst[finding.ID] != compat.Error {
				worst[finding.ID] = finding.Severity
			}
		}
	}
	for _, entry := range Catalog() {
		if worst[entry.ID] != entry.Severity || slices.Contains(Overridable(), entry.ID) != (entry.Severity == compat.Error) {
			t.Errorf("%s is listed as %q, and found at worst as %q", entry.ID, entry.Severity, worst[entry.ID])
		}
		delete(worst, entry.ID)
	}
	if len(worst) > 0 {
		t.Errorf("not in the catalog: %v", worst)
	}
}

func TestAClusterThatDoesNotExistYetIsJudgedByItsPin(t *testing.T) {
	for version, want := range map[int]int{36: 0, 37: 1} {
		s := calm(pin(version), joiner(36))
		if got := ReviewBeforeCreation(s.Intent, s.Facts); len(got) != want {
			t.Errorf("1.%d: got %+v", version, got)
		}
	}
}

func TestKubeletVersionsInImageNames(t *testing.T) {
	for name, want := range map[string]int{
		"amazon-eks-node-al2023-x86_64-standard-1.34-v20251103":                    34,
		"amazon-eks-arm64-node-1.30-v20240807":                                     30,
		"bottlerocket-aws-k8s-1.33-nvidia-x86_64-v1.45.0-5a4d8f6c":                 33,
		"Windows_Server-2022-English-Core-EKS_Optimized-1.32-2025.10.18":           32,
		"ubuntu-eks/k8s_1.31/images/hvm-ssd/ubuntu-jammy-22.04-amd64-server-20250": 31,
		"company-base-1.20": 0, "eks-hardened-v1.45.0": 0,
	} {
		if got, _ := (Image{Name: name}).kubelet(); got.Minor != want {
			t.Errorf("%s: got %s, want minor %d", name, got, want)
		}
	}
}
