package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func runConvert(stdin string, args ...string) (out, notes string, err error) {
	var stdout, stderr strings.Builder
	root := newRootCommand()
	root.SetArgs(append([]string{"convert"}, args...))
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	err = root.Execute()
	return stdout.String(), stderr.String(), err
}

func TestConvertChangesFilesOnlyWhenAsked(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	read := func(path string) string {
		text, err := os.ReadFile(path)
		must(err)
		return string(text)
	}
	example, folder := read("../../../examples/convert/v1beta1.yaml"), t.TempDir()
	target, link, bad := filepath.Join(t.TempDir(), "pools.yaml"), filepath.Join(folder, "pools.yaml"), filepath.Join(folder, "bad.yaml")
	must(os.WriteFile(target, []byte(example), 0o640))
	must(os.Symlink(target, link))

	printed, notes, err := runConvert("", "-f", folder)
	if err != nil || !strings.Contains(printed, "name: default-batch") || !strings.Contains(notes, "Warning: "+link+":34: NodePool batch: spec.template.spec.kubelet:") {
		t.Fatalf("error %v, notes\n%s\noutput\n%s", err, notes, printed)
	}
	if piped, _, err := runConvert(example, "-f", "-"); err != nil || piped != printed {
		t.Errorf("standard input gave error %v and\n%s", err, piped)
	}
	if hcl, _, err := runConvert("", "-f", link, "-o", "hcl", "--cluster-name", "prod"); err != nil || !strings.Contains(hcl, `cluster_name = "prod"`) {
		t.Errorf("error %v, HCL\n%s", err, hcl)
	}

	must(os.WriteFile(bad, []byte("{apiVersion: karpenter.sh/v1alpha5, kind: Machine}"), 0o600))
	for _, args := range [][]string{{folder}, {folder, "--in-place"}} {
		if out, _, err := runConvert("", args...); err == nil || !strings.Contains(err.Error(), bad+":1: Machine") || out != "" {
			t.Errorf("%v: error %v, output %q", args, err, out)
		}
	}
	must(os.WriteFile(bad, []byte("annotations: {karpenter.sh/do-not-evict: 'true'}"), 0o600))
	must(os.Chmod(bad, 0o400))
	if _, _, err := runConvert("", "-i", "-f", folder); err == nil || !strings.Contains(err.Error(), "read-only") {
		t.Errorf("a read-only file gave %v", err)
	}
	if read(target) != example {
		t.Fatal("the file was changed")
	}

	must(os.Remove(bad))
	if out, notes, err := runConvert("", "-i", "-f", folder); err != nil || out != "" || !strings.Contains(notes, "Files changed: 1 of 1.") || read(target) != printed {
		t.Errorf("error %v, notes\n%s\nfile\n%s", err, notes, read(target))
	}
	entries, err := os.ReadDir(filepath.Dir(target))
	must(err)
	if info, _ := entries[0].Info(); len(entries) != 1 || info.Mode().Perm() != 0o640 {
		t.Errorf("left %v, with mode %v", entries, info.Mode())
	}
}

func TestConvertRefusesBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"":                        "name the manifests with -f",
		"-f - -o json":            "must be yaml or hcl",
		"-f - -i":                 "cannot rewrite standard input",
		"-f a -i -o hcl":          "cannot turn manifests into HCL",
		"-f - --cluster-name one": "applies only to -o hcl",
		"-f missing.yaml":         "missing.yaml: no such file",
	} {
		if _, _, err := runConvert("", strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", args, err, want)
		}
	}
}
