package sandbox_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

// binDir holds this test binary under the name joiner, so that pods run a program which reports on its surroundings.
var binDir string

// raceOptions must reach that program from the environment of the tests.
const raceOptions = "atexit_sleep_ms=0"

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "joiner" {
		log.Fatal(actAsController())
	}
	binDir = must(os.MkdirTemp("", "joiner-stand-in-"))
	defer os.RemoveAll(binDir)
	if err := os.Symlink(must(os.Executable()), filepath.Join(binDir, "joiner")); err != nil {
		panic(err)
	}
	if err := os.Setenv("GORACE", raceOptions); err != nil {
		panic(err)
	}
	sandboxtest.Main(m)
}

func actAsController() error {
	if reason := os.Getenv("CRASH"); reason != "" {
		return fmt.Errorf("crashing: %s", reason)
	}
	ctx := context.Background()
	client := kubernetes.NewForConfigOrDie(must(clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))))
	user := must(client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{}))
	caller := must(sts.NewFromConfig(must(config.LoadDefaultConfig(ctx))).GetCallerIdentity(ctx, nil))
	report := fmt.Sprintln(user.Status.UserInfo.Username, *caller.Arn, os.Args[1:], os.Getenv("MEMORY"), os.Getenv("GORACE"))
	fmt.Print(report)
	serve := func(variable, path string) error {
		mux := http.NewServeMux()
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, report) })
		return http.ListenAndServe(net.JoinHostPort(os.Getenv("BIND_ADDRESS"), os.Getenv(variable)), mux)
	}
	go func() { log.Fatal(serve("METRICS_PORT", "/metrics")) }()
	return serve("HEALTH_PROBE_PORT", "/readyz")
}

func shared(t *testing.T) *sandboxtest.Sandbox {
	t.Parallel()
	return sandboxtest.Shared(t, sandbox.Options{BinDir: binDir, BootTime: 100 * time.Millisecond, Audit: true})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(tb testing.TB, what string, check func() error) {
	tb.Helper()
	sandboxtest.Eventually(tb, 3*time.Minute, what, check)
}

// expect is nil if the condition holds, and otherwise shows what was seen.
func expect(holds bool, seen any) error {
	if holds {
		return nil
	}
	return fmt.Errorf("saw %+v", seen)
}
