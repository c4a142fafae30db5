package compat

import (
	"strings"
	"testing"
)

func mustVersion(t *testing.T, text string) *Version {
	t.Helper()
	if text == "" {
		return nil
	}
	version, err := ParseVersion(text)
	if err != nil {
		t.Fatal(err)
	}
	return version
}

func threeReleases(t *testing.T) Releases {
	release := func(version string, oldest, newest int, crds string) Release {
		return Release{Version: mustVersion(t, version), Oldest: Kubernetes{1, oldest}, Newest: Kubernetes{1, newest}, CRDs: mustVersion(t, crds)}
	}
	return Releases{release("0.2.0", 32, 37, "0.2.0"), release("0.1.0", 30, 36, "0.1.0"), release("0.1.1", 30, 36, "0.1.0")}
}

func TestVersionsAreReadAsTheyAreWritten(t *testing.T) {
	for text, want := range map[string]string{"1.34": "1.34", "v1.34.2-eks-b3126f4": "1.34", " 1.9+ ": "1.9", "1": "", "1.x": "", "": "", "1.34 or so": ""} {
		if got, err := ParseKubernetes(text); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("ParseKubernetes(%q) = %v, %v; want %q", text, got, err, want)
		}
	}
	for text, want := range map[string]string{"v1.1.1": "1.1.1", "example.com:5000/a/b:1.2.3@sha256:00": "1.2.3", "1.2.0-rc.1": "1.2.0-rc.1", "1.2": "", "latest": "",
		"1.2.3@sha256:00": "1.2.3", "1.2.3@latest": "", "not before: 1.2.3": "", "at least:1.2.3": "", ":1.2.3": "", "example.com/a@sha256:00": ""} {
		if got, err := ParseVersion(text); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("ParseVersion(%q) = %v, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{"0.1", "latest", "~>", "^0.1.0", " "} {
		if _, err := ParseRequest(text); err == nil || !strings.Contains(err.Error(), `"~> 0.2.0"`) {
			t.Errorf("ParseRequest(%q) gave %v; want an error that shows a valid form", text, err)
		}
	}
}

func TestResolve(t *testing.T) {
	for name, c := range map[string]struct {
		request, installed string
		minor              int
		want               string
	}{
		"an exact version never moves":                    {"0.1.0", "0.1.1", 34, "0.1.0"},
		"an exact version stays on a cluster it misfits":  {"= v0.1.0", "", 37, "0.1.0"},
		"a constraint takes the newest":                   {">= 0.1.0", "0.1.0", 34, "0.2.0"},
		"a constraint takes the newest that fits":         {">= 0.1.0", "", 31, "0.1.1"},
		"a constraint bounds the choice":                  {"~> 0.1.0", "", 34, "0.1.1"},
		"with nothing that fits, the installed one stays": {"~> 0.1.0", "0.1.0", 37, "0.1.0"},
		"an unknown newer release is not taken back":      {">= 0.1.0", "0.3.0", 34, "0.3.0"},
		"unset keeps what is installed":                   {"", "0.0.9", 34, "0.0.9"},
		"unset installs this release":                     {"", "", 34, Current().String()},
		"no release meets the constraint":                 {"> 1.0.0", "0.1.0", 34, ""},
	} {
		request, err := ParseRequest(c.request)
		if err != nil {
			t.Fatal(err)
		}
		got, err := threeReleases(t).Resolve(request, mustVersion(t, c.installed), Kubernetes{1, c.minor})
		if (err != nil) != (c.want == "") || err == nil && got.String() != c.want {
			t.Errorf("%s: got %v, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestNoReleaseIsForgotten(t *testing.T) {
	for _, version := range []*Version{literal("0.1.0"), Current()} {
		if _, known := JoinerReleases().Find(version); !known {
			t.Errorf("JoinerReleases has no row for %s", version)
		}
	}
}

func TestThisReleaseSupportsItsRangeAndNoMore(t *testing.T) {
	for minor := 28; minor <= 38; minor++ {
		kubernetes := Kubernetes{1, minor}
		findings := JoinerReleases().CheckKubernetes(Current(), kubernetes)
		if supported := minor >= 30 && minor <= 37; supported != (len(findings) == 0) {
			t.Fatalf("Kubernetes %s: got %v", kubernetes, findings)
		}
		for _, f := range findings {
			if f.ID != KubernetesUnsupported || !strings.Contains(f.Detail, kubernetes.String()) || !strings.Contains(f.Detail, "1.30 to 1.37") {
				t.Errorf("Kubernetes %s: %+v does not name both the version and the range", kubernetes, f)
			}
		}
	}
}

func TestAVersionPastTheFactsBlocksOnlyAMoveOrAFirstInstall(t *testing.T) {
	for name, c := range map[string]struct {
		installed, planned string
		minor              int
		want               Severity
	}{
		"first install":                    {"", "0.2.0", 38, Error},
		"same release":                     {"0.2.0", "0.2.0", 38, Warning},
		"upgrade that does not get there":  {"0.1.0", "0.2.0", 38, Warning},
		"rollback":                         {"0.2.0", "0.1.0", 38, Error},
		"upgrade past the cluster":         {"0.1.0", "0.2.0", 31, Error},
		"move to an unknown release":       {"0.2.0", "0.3.0", 34, Error},
		"unknown release that is in place": {"0.3.0", "0.3.0", 34, Warning},
	} {
		got := threeReleases(t).CheckInstall(mustVersion(t, c.installed), mustVersion(t, c.planned), Kubernetes{1, c.minor})
		if len(got) != 1 || got[0].Severity != c.want {
			t.Errorf("%s: got %+v, want one %s", name, got, c.want)
		}
	}
}

func TestFindingsAboutReleases(t *testing.T) {
	releases := threeReleases(t)
	if f := releases.CheckKubernetes(mustVersion(t, "0.1.0"), Kubernetes{1, 37}); len(f) != 1 || !strings.Contains(f[0].Remedy, "0.2.0") {
		t.Errorf("got %+v; want a remedy that names 0.2.0", f)
	}
	if f := releases.CheckKubernetes(mustVersion(t, "0.3.0"), Kubernetes{1, 34}); len(f) != 1 || f[0].ID != ReleaseUnknown {
		t.Errorf("got %+v for a release newer than the data", f)
	}
	for version, outdated := range map[string]bool{"0.1.0": false, "0.1.1": false, "0.2.0": true, "0.1.2": true} {
		if f := releases.CheckCRDs(mustVersion(t, version), mustVersion(t, "0.1.0")); outdated != (len(f) == 1) {
			t.Errorf("%s on the CRDs of 0.1.0: got %+v", version, f)
		}
	}
}
