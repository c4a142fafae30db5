// Package moto runs moto, an independent imitation of AWS, for tests. What passes against both it and awssim
// is less likely to rest on one reading of AWS's documentation.
package moto

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/smithy-go/middleware"

	"joiner.dev/joiner/sandbox/process"
	"joiner.dev/joiner/sandbox/programs"
)

// Variable turns the tests on when it is not empty.
const Variable = "JOINER_TEST_MOTO"

const startTimeout = 3 * time.Minute

// Start installs moto if need be, serves it on loopback until the test ends, and returns a configuration for SDK
// clients. It skips the test unless Variable is set.
func Start(t testing.TB) aws.Config {
	t.Helper()
	if os.Getenv(Variable) == "" || testing.Short() {
		t.Skipf("set %s=1, without -short, to install moto from conda-forge and test against it", Variable)
	}
	address, err := serve(t)
	if err != nil {
		t.Fatalf("starting moto: %v", err)
	}
	return aws.Config{
		Region:       "us-east-1",
		BaseEndpoint: aws.String("http://" + address),
		Credentials:  credentials.NewStaticCredentialsProvider("testing", "testing", ""),
		APIOptions:   []func(*middleware.Stack) error{addProfileFilter},
	}
}

func serve(t testing.TB) (address string, err error) {
	installer, err := programs.NewInstaller(os.Stderr)
	if err != nil {
		return "", err
	}
	program, err := installer.Moto(t.Context())
	if err != nil {
		return "", err
	}
	ports, err := process.ReservePorts(1)
	if err != nil {
		return "", err
	}
	t.Cleanup(func() { process.ReleasePorts(ports) })
	dir, group, err := process.NewScratchGroup()
	if err != nil {
		return "", err
	}
	t.Cleanup(group.Close)

	cmd := exec.Command(program, "--host", process.Loopback, "--port", ports[0].String())
	cmd.Env = []string{"HOME=" + dir, "MOTO_IAM_LOAD_MANAGED_POLICIES=true", "AWS_EC2_METADATA_DISABLED=true"}
	server, err := group.Start(cmd, filepath.Join(dir, "moto.log"))
	if err != nil {
		return "", err
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the end of moto's log:\n%s", server.Tail(3000))
		}
	})
	for timeout := time.After(startTimeout); ; {
		if connection, err := net.Dial("tcp", ports[0].Address()); err == nil {
			return ports[0].Address(), connection.Close()
		}
		select {
		case <-server.Done():
			return "", fmt.Errorf("it exited with status %d", server.ExitCode())
		case <-timeout:
			return "", fmt.Errorf("it did not listen within %s", startTimeout)
		case <-time.After(100 * time.Millisecond):
		}
	}
}
