package sandboxtest

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"joiner.dev/joiner/sandbox"
)

const failureLogLines = 60

// Sandbox is a sandbox with helpers that fail the test.
type Sandbox struct{ *sandbox.Sandbox }

// Start runs a sandbox until the test ends. If the test fails, it logs what the controllers last wrote.
// Unless options.BinDir is set, the binaries are those of Binary.
func Start(tb testing.TB, options sandbox.Options) *Sandbox {
	tb.Helper()
	s, err := start(tb, options)
	must(tb, err)
	tb.Cleanup(s.Stop)
	s.explainFailure(tb)
	return s
}

// groups holds a *sharedSandbox for each name.
var groups sync.Map

type sharedSandbox struct {
	sync.Mutex
	sandbox *Sandbox
	err     error
}

// Shared is Start with one sandbox for all tests of a package, whose TestMain must call Main.
// The options of the first call hold.
func Shared(tb testing.TB, options sandbox.Options) *Sandbox {
	tb.Helper()
	return SharedBy(tb, "", options)
}

// SharedBy is Shared with a sandbox for each group of tests.
func SharedBy(tb testing.TB, group string, options sandbox.Options) *Sandbox {
	tb.Helper()
	found, _ := groups.LoadOrStore(group, &sharedSandbox{})
	shared := found.(*sharedSandbox)
	shared.Lock()
	defer shared.Unlock()
	if shared.sandbox == nil && shared.err == nil {
		shared.sandbox, shared.err = start(tb, options)
	}
	must(tb, shared.err)
	shared.sandbox.explainFailure(tb)
	return shared.sandbox
}

// Main runs a package's tests, and then stops the sandbox of Shared.
func Main(m *testing.M) {
	m.Run()
	for _, shared := range groups.Range {
		if started := shared.(*sharedSandbox).sandbox; started != nil {
			started.Stop()
		}
	}
}

func start(tb testing.TB, options sandbox.Options) (*Sandbox, error) {
	tb.Helper()
	SkipIfShort(tb)
	if options.BinDir == "" {
		Binary(tb, "joiner")
		options.BinDir = binDir(tb)
	}
	if options.Progress == nil {
		options.Progress = os.Stderr
	}
	started, err := sandbox.Start(context.Background(), options)
	if err != nil {
		return nil, err
	}
	return &Sandbox{started}, nil
}

func (s *Sandbox) explainFailure(tb testing.TB) {
	tb.Cleanup(func() {
		if !tb.Failed() {
			return
		}
		if err := s.Err(); err != nil {
			tb.Log(err)
		}
		for _, cluster := range s.Clusters {
			for id, reason := range cluster.Nodes.JoinErrors() {
				tb.Logf("instance %s has not joined: %s", id, reason)
			}
			if tail := cluster.Controllers.Tail(failureLogLines); tail != "" {
				tb.Logf("the controllers of %s last wrote:\n%s", cluster.Name, tail)
			}
		}
	})
}

// AWSConfig returns the administrator's configuration for the AWS SDK.
func (s *Sandbox) AWSConfig() aws.Config {
	admin := s.AWS.Admin()
	return aws.Config{
		Region:       s.AWS.Region(),
		BaseEndpoint: aws.String(s.AWSURL),
		Credentials:  credentials.NewStaticCredentialsProvider(admin.AccessKeyID, admin.SecretAccessKey, admin.SessionToken),
	}
}

// Setenv gives the test the environment of a command in the sandbox. Like testing.T.Setenv, it rules out parallel tests.
func (s *Sandbox) Setenv(tb testing.TB) {
	tb.Helper()
	for _, name := range sandbox.Ambient() {
		tb.Setenv(name, "") // This has it restored afterwards.
		must(tb, os.Unsetenv(name))
	}
	for name, value := range s.Variables() {
		tb.Setenv(name, value)
	}
}

// Command returns a command that runs in dir with the sandbox's environment.
func (s *Sandbox) Command(tb testing.TB, dir, name string, args ...string) *exec.Cmd {
	tb.Helper()
	if name == "terraform" || name == "tofu" {
		Binary(tb, "terraform-provider-joiner")
	}
	// Not the test's context, which has ended by the time a clean-up runs a command.
	cmd := s.Cmd(context.Background(), name, args...)
	cmd.Dir = dir
	return cmd
}

// Run runs a command that must succeed, and returns its standard output and error together.
func (s *Sandbox) Run(tb testing.TB, dir, name string, args ...string) string {
	tb.Helper()
	out, err := s.Command(tb, dir, name, args...).CombinedOutput()
	if err != nil {
		tb.Fatalf("%s %s: %v\n%s", name, strings.Join(args, " "), err, out)
	}
	return string(out)
}

// Kubectl runs kubectl, which must succeed, and returns its standard output.
func (s *Sandbox) Kubectl(tb testing.TB, stdin string, args ...string) string {
	tb.Helper()
	var stderr strings.Builder
	cmd := s.Command(tb, "", "kubectl", args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		tb.Fatalf("kubectl %s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return string(out)
}
