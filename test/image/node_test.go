package image

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/sandbox/process"
	"joiner.dev/joiner/sandbox/programs"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

// nodeName also becomes the node's address, and so that of its pods.
const nodeName = process.Loopback

// startNode joins a real kubelet to the sandbox until the test ends. Its taint keeps workloads, whose images
// it would try to pull, away from it.
func startNode(t *testing.T, s *sandboxtest.Sandbox, port process.Port) {
	installer, err := programs.NewInstaller(os.Stderr)
	must(t, err)
	kubernetes, err := installer.Kubernetes(t.Context(), "")
	must(t, err)
	path := kubernetes.Bin + string(os.PathListSeparator) + os.Getenv("PATH")
	t.Setenv("PATH", path)
	for _, program := range []string{"kubelet", "containerd", "ctr", "runc", "unshare"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Fatalf("%v; install it first", err)
		}
	}
	if _, err := os.Stat("/sys/fs/cgroup/cpuset/cpuset.cpus"); err != nil || os.Geteuid() != 0 {
		t.Fatal("this test needs root, on Linux with cgroup v1")
	}

	dir := t.TempDir()
	config, err := json.Marshal(map[string]any{
		"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
		"address": process.Loopback, "port": port.Number, "healthzPort": 0,
		"containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
		"cgroupDriver":             "cgroupfs", "failCgroupV1": false, "failSwapOn": false,
		"protectKernelDefaults": true, "makeIPTablesUtilChains": false, "oomScoreAdj": 0, "maxOpenFiles": 20000,
		"resolvConf": "", "volumePluginDir": "/run/volume-plugins",
		"imageGCHighThresholdPercent": 100, "evictionHard": map[string]string{"memory.available": "100Mi"},
		"registerWithTaints": []corev1.Taint{{Key: "CriticalAddonsOnly", Effect: corev1.TaintEffectNoSchedule}},
	})
	must(t, err)
	pause := filepath.Join(dir, "pause.tar")
	must(t, errors.Join(os.WriteFile(filepath.Join(dir, "kubelet.json"), config, 0o600), os.WriteFile(pause, pauseImage(t), 0o600)))
	script, err := filepath.Abs("testdata/node.sh")
	must(t, err)

	var log bytes.Buffer
	node := exec.Command("sh", script, pause)
	node.Dir, node.Stdout, node.Stderr = dir, &log, &log
	node.Env = []string{"PATH=" + path, "KUBECONFIG=" + s.Kubeconfig}
	// The pipe also closes if the test is killed.
	lifeline, err := node.StdinPipe()
	must(t, err)
	must(t, node.Start())
	t.Cleanup(func() {
		if err := errors.Join(lifeline.Close(), node.Wait()); err != nil || t.Failed() {
			t.Errorf("the node ended with %v, after writing:\n%s", err, &log)
		}
	})
}

// pauseImage returns testdata/pause in the form that `docker save` writes.
func pauseImage(t *testing.T) []byte {
	program := filepath.Join(t.TempDir(), "pause")
	build := exec.Command("go", "build", "-o", program, "./testdata/pause")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	must(t, build.Run())
	content, err := os.ReadFile(program)
	must(t, err)
	layer := tarred(t, map[string][]byte{"pause": content})
	return tarred(t, map[string][]byte{
		"layer.tar":     layer,
		"manifest.json": []byte(`[{"Config":"config.json","RepoTags":["localhost/pause:local"],"Layers":["layer.tar"]}]`),
		"config.json": fmt.Appendf(nil, `{"os":"linux","architecture":%q,"config":{"Entrypoint":["/pause"]},"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`,
			runtime.GOARCH, sha256.Sum256(layer)),
	})
}

func tarred(t *testing.T, files map[string][]byte) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for name, content := range files {
		must(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
		_, err := archive.Write(content)
		must(t, err)
	}
	must(t, archive.Close())
	return out.Bytes()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
