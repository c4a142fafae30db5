package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// savedSample is a line of a file of samples.
type savedSample struct {
	Autoscaler string `json:"autoscaler,omitempty"`
	sample
}

// series is one autoscaler's day. It has at least one sample.
type series struct {
	name    string
	samples []sample
}

// readSeries names each file's series after its autoscaler, or after the file if that does not tell it from the others.
func readSeries(paths []string) ([]series, error) {
	all, uses := make([]series, len(paths)), map[string]int{}
	for i, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(text) {
			var s savedSample
			decoder := json.NewDecoder(bytes.NewReader(line))
			decoder.DisallowUnknownFields()
			if err := decoder.Decode(&s); err != nil {
				return nil, fmt.Errorf("%s: line %d is not a sample: %w", path, len(all[i].samples)+1, err)
			}
			all[i] = series{s.Autoscaler, append(all[i].samples, s.sample)}
		}
		if len(all[i].samples) == 0 {
			return nil, fmt.Errorf("%s has no samples", path)
		}
		uses[all[i].name]++
	}
	for i, s := range all {
		if s.name == "" || uses[s.name] > 1 {
			all[i].name = filepath.Base(paths[i])
		}
	}
	return all, nil
}
