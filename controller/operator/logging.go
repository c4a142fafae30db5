package operator

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/hashicorp/go-hclog"

	"joiner.dev/joiner/controller/telemetry/statemetrics"
	"joiner.dev/joiner/internal/settings"
)

// newLogger returns the JSON logger that the settings describe.
func newLogger(s *settings.Settings, stdout, stderr io.Writer) (logr.Logger, error) {
	outputs, outputErr := open("LOG_OUTPUT_PATHS", s.LogOutputPaths, stdout, stderr)
	failures, failureErr := open("LOG_ERROR_OUTPUT_PATHS", s.LogErrorOutputPaths, stdout, stderr)
	if err := errors.Join(outputErr, failureErr); err != nil {
		return logr.Logger{}, err
	}
	logger := hclog.New(&hclog.LoggerOptions{
		Name:               "controller",
		Level:              hclog.LevelFromString(s.LogLevel),
		Output:             &logWriter{outputs: outputs, failures: io.MultiWriter(failures...)},
		JSONFormat:         true,
		JSONEscapeDisabled: true,
		TimeFormat:         "2006-01-02T15:04:05.000Z07:00",
		TimeFn:             func() time.Time { return time.Now().UTC() },
	})
	return logr.New(sink{logger.With("commit", statemetrics.Commit())}), nil
}

// open leaves its files open for the life of the process.
func open(setting, paths string, stdout, stderr io.Writer) ([]io.Writer, error) {
	var writers []io.Writer
	for path := range strings.SplitSeq(paths, ",") {
		switch path = strings.TrimSpace(path); path {
		case "":
		case "stdout":
			writers = append(writers, stdout)
		case "stderr":
			writers = append(writers, stderr)
		default:
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
			if err != nil {
				return nil, fmt.Errorf("%s: %w; use stdout, stderr or a file on a writable volume", setting, err)
			}
			writers = append(writers, file)
		}
	}
	return writers, nil
}

// logWriter gives hclog's fixed keys the names that queries written for Karpenter's log expect. hclog
// writes one line at a time, with these keys first, so the first match is never in a value.
type logWriter struct {
	outputs  []io.Writer
	failures io.Writer
}

var renamed = [][2][]byte{
	{[]byte(`"@level":"debug"`), []byte(`"level":"DEBUG"`)},
	{[]byte(`"@level":"info"`), []byte(`"level":"INFO"`)},
	{[]byte(`"@level":"error"`), []byte(`"level":"ERROR"`)},
	{[]byte(`"@message":`), []byte(`"message":`)},
	{[]byte(`"@module":`), []byte(`"logger":`)},
	{[]byte(`"@timestamp":`), []byte(`"time":`)},
}

func (w *logWriter) Write(line []byte) (int, error) {
	written := len(line)
	for _, pair := range renamed {
		line = bytes.Replace(line, pair[0], pair[1], 1)
	}
	for _, output := range w.outputs {
		if _, err := output.Write(line); err != nil {
			fmt.Fprintln(w.failures, "writing the log:", err)
		}
	}
	return written, nil
}

// sink lets logr, and through it controller-runtime and klog, write to hclog.
type sink struct {
	logger hclog.Logger
}

func (sink) Init(logr.RuntimeInfo) {}

// Enabled stops at 1: beyond that the libraries log every request and every reconciliation.
func (s sink) Enabled(verbosity int) bool {
	return verbosity == 0 && s.logger.IsInfo() || verbosity == 1 && s.logger.IsDebug()
}

func (s sink) Info(verbosity int, message string, pairs ...any) {
	level := hclog.Info
	if verbosity > 0 {
		level = hclog.Debug
	}
	s.logger.Log(level, message, encodable(pairs)...)
}

func (s sink) Error(err error, message string, pairs ...any) {
	if errors.Is(err, context.Canceled) {
		s.logger.Debug(message, append(encodable(pairs), "error", err)...)
		return
	}
	s.logger.Error(message, append(encodable(pairs), "error", err)...)
}

func (s sink) WithValues(pairs ...any) logr.LogSink { return sink{s.logger.With(encodable(pairs)...)} }

func (s sink) WithName(name string) logr.LogSink { return sink{s.logger.Named(name)} }

func encodable(pairs []any) []any {
	converted := make([]any, len(pairs), len(pairs)+2)
	for i, value := range pairs {
		switch typed := value.(type) {
		case logr.Marshaler:
			value = typed.MarshalLog()
		case json.Marshaler, error:
		case fmt.Stringer:
			value = fmt.Sprint(typed)
		}
		converted[i] = value
	}
	return converted
}
