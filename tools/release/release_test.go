package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"debug/elf"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

const checkout = "../.."

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// packaging is a release whose programs only say what they are, since compiling one takes minutes.
func packaging(t *testing.T, platforms string) release {
	return release{
		root: checkout, out: t.TempDir(), version: "1.2.3", platforms: must(parsePlatforms(platforms))(t), report: &strings.Builder{},
		build: func(pkg string, p platform) ([]byte, error) { return fmt.Append(nil, pkg, " for ", p), nil },
	}
}

func (r release) output(t *testing.T, name string) []byte {
	return must(os.ReadFile(filepath.Join(r.out, name)))(t)
}

func TestDistHasTheRegistrysLayout(t *testing.T) {
	r := packaging(t, "linux/arm64 windows/amd64")
	if err := r.dist(); err != nil {
		t.Fatal(err)
	}
	var want string
	for _, suffix := range []string{"manifest.json", "linux_arm64.zip", "windows_amd64.zip"} {
		name := "terraform-provider-joiner_1.2.3_" + suffix
		want += fmt.Sprintf("%x  %s\n", sha256.Sum256(r.output(t, name)), name)
	}
	if got := string(r.output(t, "terraform-provider-joiner_1.2.3_SHA256SUMS")); got != want {
		t.Errorf("the checksums are\n%s\nwant\n%s", got, want)
	}
	for _, c := range []struct{ archive, program, content string }{
		{"terraform-provider-joiner_1.2.3_linux_arm64.zip", "terraform-provider-joiner_v1.2.3", ". for linux/arm64"},
		{"terraform-provider-joiner_1.2.3_windows_amd64.zip", "terraform-provider-joiner_v1.2.3.exe", ". for windows/amd64"},
		{"joiner_1.2.3_linux_arm64.zip", "joiner", "./controller/cmd/joiner for linux/arm64"},
	} {
		content := r.output(t, c.archive)
		archive := must(zip.NewReader(bytes.NewReader(content), int64(len(content))))(t)
		if got := string(must(fs.ReadFile(archive, c.program))(t)); got != c.content || must(fs.Stat(archive, c.program))(t).Mode() != 0o755 {
			t.Errorf("%s of %s is %q, or is not executable", c.program, c.archive, got)
		}
	}
}

func TestASecondBuildGivesTheSameBytes(t *testing.T) {
	first, second := packaging(t, "linux/amd64 linux/arm64"), packaging(t, "linux/arm64,linux/amd64")
	if err := errors.Join(first.dist(), first.image(t.Context(), ""), second.dist(), second.image(t.Context(), "")); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"joiner_1.2.3_image.tar", "joiner_1.2.3_SHA256SUMS", "terraform-provider-joiner_1.2.3_SHA256SUMS"} {
		if !bytes.Equal(first.output(t, name), second.output(t, name)) {
			t.Errorf("%s differs", name)
		}
	}
	// Two builds within a second would agree on the time of day too.
	entries := tar.NewReader(bytes.NewReader(first.output(t, "joiner_1.2.3_image.tar")))
	if header := must(entries.Next())(t); !header.ModTime.Equal(epoch) {
		t.Errorf("%s is dated %s", header.Name, header.ModTime)
	}
}

func TestThePushedImageRunsUnprivilegedAndTrustsAWS(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	repository := server.Listener.Addr().String() + "/platform/joiner"
	r := packaging(t, "linux/amd64 linux/arm64")
	if err := r.image(t.Context(), repository); err != nil {
		t.Fatal(err)
	}
	index := must(remote.Index(must(name.NewTag(repository + ":1.2.3"))(t)))(t)
	if err := validate.Index(index); err != nil {
		t.Fatal(err)
	}
	if digest := must(index.Digest())(t); !strings.Contains(fmt.Sprint(r.report), digest.String()) {
		t.Errorf("the report lacks the digest %s: %s", digest, r.report)
	}
	var architectures []string
	for _, descriptor := range must(index.IndexManifest())(t).Manifests {
		architectures = append(architectures, descriptor.Platform.Architecture)
		image := must(index.Image(descriptor.Digest))(t)
		config := must(image.ConfigFile())(t).Config
		files := untar(t, mutate.Extract(image))
		if program := string(files[strings.TrimPrefix(config.Entrypoint[0], "/")]); config.User != "65532:65532" || !strings.HasSuffix(program, descriptor.Platform.String()) {
			t.Errorf("on %s, %q runs as %q", descriptor.Platform, program, config.User)
		}
		if !slices.Contains(subjects(t, files["etc/ssl/certs/ca-certificates.crt"]), "Amazon Root CA 1") {
			t.Error("the image does not trust Amazon's certificate authority")
		}
	}
	if !slices.Equal(architectures, []string{"amd64", "arm64"}) {
		t.Errorf("the image is for %v", architectures)
	}
}

func untar(t *testing.T, in io.Reader) map[string][]byte {
	files := map[string][]byte{}
	for entries := tar.NewReader(in); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		files[must(header, err)(t).Name] = must(io.ReadAll(entries))(t)
	}
}

func subjects(t *testing.T, text []byte) (names []string) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		names = append(names, must(x509.ParseCertificate(block.Bytes))(t).Subject.CommonName)
	}
	return names
}

func TestBadRequestsFailBeforeAnyBuild(t *testing.T) {
	for want, args := range map[string][]string{
		"write it as linux/amd64": {"-platforms=linux", "dist"},
		"at least one platform":   {"dist"},
		"leave out darwin/arm64":  {"-platforms=darwin/arm64", "image"},
		"with no tag":             {"-platforms=linux/amd64", "-push=127.0.0.1:1/joiner:latest", "image"},
		"choose dist or image":    {"-platforms=linux/amd64", "docs"},
	} {
		if err := run(t.Context(), append([]string{"-version=1.2.3", "-root=" + t.TempDir()}, args...)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gave %v, want %q", args, err, want)
		}
	}
}

func TestProgramsAreStaticAndTheSameFromAnyFolder(t *testing.T) {
	var programs [2][]byte
	for i := range programs {
		dir := t.TempDir()
		// With cgo, os/user would need the C library.
		if err := errors.Join(
			os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module example.com/who\n"), 0o644),
			os.WriteFile(filepath.Join(dir, "main.go"), []byte(`package main; import "os/user"; func main() { user.Current() }`), 0o644),
		); err != nil {
			t.Fatal(err)
		}
		programs[i] = must(compile(t.Context(), dir, ".", platform{"linux", "amd64"}))(t)
	}
	if libraries := must(must(elf.NewFile(bytes.NewReader(programs[0])))(t).ImportedLibraries())(t); len(libraries) > 0 {
		t.Errorf("the program needs %v", libraries)
	}
	if !bytes.Equal(programs[0], programs[1]) {
		t.Error("the program depends on where it was built")
	}
}

func TestNoReleasedProgramLinksTestEquipment(t *testing.T) {
	packages := strings.Fields(string(must(exec.Command("go", "list", "-C", checkout, "-deps", providerPackage, joinerPackage).Output())(t)))
	if !slices.Contains(packages, "joiner.dev/joiner/internal/engine/solver") {
		t.Fatalf("the engine is not among %v", packages)
	}
	for _, pkg := range packages {
		if strings.HasPrefix(pkg+"/", "joiner.dev/joiner/sandbox/") || strings.HasPrefix(pkg+"/", "joiner.dev/joiner/test/") {
			t.Errorf("%s is linked", pkg)
		}
	}
}
