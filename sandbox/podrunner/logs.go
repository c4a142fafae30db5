package podrunner

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

func (r *Runner) logPath(namespace, pod string) string {
	return filepath.Join(r.options.LogDir, "controller_"+namespace+"_"+pod+".log")
}

// Logs returns the output of every controller that has ever run, pod by pod.
func (r *Runner) Logs() string { return r.Tail(0) }

// Tail is Logs with only the last lines of each pod. Zero means all.
func (r *Runner) Tail(lines int) string {
	files, _ := os.ReadDir(r.options.LogDir)
	var all strings.Builder
	for _, file := range files {
		if strings.HasPrefix(file.Name(), "controller_") {
			content, _ := os.ReadFile(filepath.Join(r.options.LogDir, file.Name()))
			fmt.Fprintf(&all, "==> %s <==\n%s", file.Name(), lastLines(content, lines))
		}
	}
	return all.String()
}

func lastLines(content []byte, n int) []byte {
	if n <= 0 {
		return content
	}
	lines := slices.Collect(bytes.Lines(content))
	return bytes.Join(lines[max(0, len(lines)-n):], nil)
}

// KubeletPort is the loopback port on which the API server can fetch logs for `kubectl logs`.
func (r *Runner) KubeletPort() int { return r.logs.Listener.Addr().(*net.TCPAddr).Port }

func (r *Runner) serveLogs() *httptest.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, request *http.Request) {
		file, err := os.OpenInRoot(r.options.LogDir, filepath.Base(r.logPath(request.PathValue("namespace"), request.PathValue("pod"))))
		if err != nil {
			http.Error(w, "only Joiner's controller really runs in a sandbox, and this pod has written nothing", http.StatusBadRequest)
			return
		}
		defer file.Close()
		content, _ := io.ReadAll(file)
		lines, _ := strconv.Atoi(request.FormValue("tailLines"))
		_, _ = w.Write(lastLines(content, lines))
		for request.FormValue("follow") == "true" && http.NewResponseController(w).Flush() == nil && sleep(request.Context(), eagerInterval) {
			_, _ = io.Copy(w, file)
		}
	})
	server := httptest.NewUnstartedServer(mux)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	return server
}
