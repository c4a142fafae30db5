package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/process"
	"joiner.dev/joiner/sandbox/programs"
)

const (
	defaultName = "default"
	// controlVariable holds the address of the sandbox that a shell or a command is working in.
	controlVariable = "JOINER_SANDBOX_CONTROL"
)

var validName = regexp.MustCompile(`^\w[\w-]{0,63}$`)

// session defines the commands that act on a running sandbox. The same command line is parsed twice: by the
// user's process, where sandbox is nil and the line is sent on, and by the process that holds the sandbox.
type session struct {
	args    []string
	name    string
	sandbox *sandbox.Sandbox
	// down is nil for a sandbox that ends with its command.
	down func()
}

type reply struct {
	Stdout, Stderr []byte
	Status         int
}

// live gives a command its --name flag, and has run called in the process that holds the sandbox.
func (s *session) live(cmd *cobra.Command, run func(cmd *cobra.Command, args []string) error) *cobra.Command {
	name := cmd.Flags().String("name", "", "the sandbox's name (default: the one this shell works in, then \""+defaultName+"\")")
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if s.sandbox != nil {
			return run(cmd, args)
		}
		answer, err := s.send(cmd.Context(), *name)
		if err != nil {
			return err
		}
		_, _ = cmd.OutOrStdout().Write(answer.Stdout)
		_, _ = cmd.ErrOrStderr().Write(answer.Stderr)
		return exitError{status: answer.Status}
	}
	return cmd
}

func (s *session) send(ctx context.Context, name string) (reply, error) {
	if name == "" {
		// A shell keeps the variable after its sandbox has gone.
		if url := os.Getenv(controlVariable); url != "" {
			if _, err := os.Stat(os.Getenv(sandbox.DirVariable)); err == nil {
				return s.post(ctx, url)
			}
		}
		name = defaultName
	}
	record, err := recordPath(name)
	if err != nil {
		return reply{}, err
	}
	// The record is a link into the sandbox's folder, so it dangles once the sandbox is gone, however it ended.
	url, err := os.ReadFile(record)
	if err != nil {
		return reply{}, fmt.Errorf("no sandbox called %q is up; start one with `joiner-sandbox up`", name)
	}
	return s.post(ctx, string(url))
}

func (s *session) post(ctx context.Context, url string) (answer reply, err error) {
	body, err := json.Marshal(s.args)
	if err != nil {
		return answer, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	response, err := http.DefaultClient.Do(request)
	if err == nil {
		defer response.Body.Close()
		err = json.NewDecoder(response.Body).Decode(&answer)
	}
	if err != nil {
		return answer, fmt.Errorf("the sandbox does not answer; start one with `joiner-sandbox up` (%s)", strings.ReplaceAll(err.Error(), url, "control"))
	}
	return answer, nil
}

// recordPath is where the address of a named sandbox is found.
func recordPath(name string) (string, error) {
	if !validName.MatchString(name) {
		return "", fmt.Errorf("%q cannot name a sandbox: use up to 64 letters, digits, hyphens and underscores", name)
	}
	installer, err := programs.NewInstaller(nil)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(installer.Cache, "running")
	return filepath.Join(dir, name), os.MkdirAll(dir, 0o700)
}

// serveControl runs command lines that are sent to a secret URL, and leaves that URL in the sandbox's
// environment and, unless it is empty, at record.
func serveControl(s *session, record string) (stop func(), err error) {
	listener, err := net.Listen("tcp4", process.Loopback+":0")
	if err != nil {
		return nil, err
	}
	path := "/" + rand.Text()
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		args := []string{}
		if err := json.NewDecoder(r.Body).Decode(&args); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		root := newRoot()
		root.AddCommand(s.commands()...)
		var stdout, stderr bytes.Buffer
		status := execute(r.Context(), root, args, &stdout, &stderr)
		_ = json.NewEncoder(w).Encode(reply{Stdout: stdout.Bytes(), Stderr: stderr.Bytes(), Status: status})
	})
	url := "http://" + listener.Addr().String() + path
	s.sandbox.SetVariable(controlVariable, url)
	server := &http.Server{Handler: mux}
	go server.Serve(listener) //nolint:errcheck // It ends only when stop is called.
	stop = func() {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		_ = server.Shutdown(ctx)
	}
	if record == "" {
		return stop, nil
	}
	file := filepath.Join(s.sandbox.Dir, "control")
	if err := os.WriteFile(file, []byte(url), 0o600); err != nil {
		return nil, err
	}
	_ = os.Remove(record)
	return stop, os.Symlink(file, record)
}
