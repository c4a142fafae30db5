package process

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// With one of these set, the test binary plays a part for another run of itself.
const ownerVariable, writerVariable = "JOINER_TEST_GROUP_OWNER", "JOINER_TEST_GROUP_WRITER"

func TestMain(m *testing.M) {
	for dir := os.Getenv(writerVariable); dir != ""; time.Sleep(100 * time.Microsecond) {
		_ = os.MkdirAll(dir, 0o700)
	}
	m.Run()
}

// startWriters starts a group whose servers keep making their folder anew, as one that is starting up does.
func startWriters(t *testing.T) (string, *Group) {
	dir, group, err := NewScratchGroup()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(group.Close)
	for i := range 3 {
		own := filepath.Join(dir, fmt.Sprint("server", i))
		server := exec.Command(os.Args[0])
		server.Env = append(server.Environ(), writerVariable+"="+own)
		if _, err := group.Start(server, own+".log"); err != nil {
			t.Fatal(err)
		}
		await(t, own, true)
	}
	return dir, group
}

func await(t *testing.T, path string, present bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); exists(path) != present; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("after a minute, that %s exists is still %t", path, !present)
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func TestCloseLeavesNothing(t *testing.T) {
	dir, group := startWriters(t)
	group.Close()
	if exists(dir) {
		t.Errorf("%s is still there", dir)
	}
	if _, err := group.Start(exec.Command("true"), filepath.Join(t.TempDir(), "log")); err == nil {
		t.Error("a closed group started a process")
	}
}

func TestAKilledOwnerLeavesNothing(t *testing.T) {
	if os.Getenv(ownerVariable) != "" {
		dir, _ := startWriters(t)
		fmt.Println(dir)
		_, _ = os.Stdin.Read(make([]byte, 1))
		return
	}
	owner := exec.Command(os.Args[0], "-test.run", "^"+t.Name()+"$")
	owner.Env = append(owner.Environ(), ownerVariable+"=1")
	input, inputErr := owner.StdinPipe()
	output, outputErr := owner.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, owner.Start()); err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	line, err := bufio.NewReader(output).ReadString('\n')
	dir := strings.TrimSpace(line)
	if err != nil || !exists(dir) {
		t.Fatalf("the owner printed %q: %v", line, err)
	}
	_ = owner.Process.Kill()
	_ = owner.Wait()
	await(t, dir, false)
	// A server that outlived the removal would bring the folder back at once.
	if time.Sleep(200 * time.Millisecond); exists(dir) {
		t.Errorf("%s came back", dir)
	}
}
