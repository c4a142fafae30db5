package main

import (
	"encoding/xml"
	"os"
	"slices"
	"strings"
	"testing"
)

func plotSaved(t *testing.T, files map[string]string, names ...string) ([]byte, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if err := run(parseOptions(append([]string{"-plot", "day.svg"}, names...))); err != nil {
		return nil, err
	}
	return os.ReadFile("day.svg")
}

func TestSavedSamplesArePlotted(t *testing.T) {
	text, err := plotSaved(t, map[string]string{
		"a":   `{"autoscaler":"Joiner","cost":5,"evictions":7}` + "\n" + `{"autoscaler":"Joiner","second":120,"cost":10,"floor":5,"evictions":10}`,
		"b&c": `{"second":60}`,
	}, "a", "b&c")
	if err != nil {
		t.Fatal(err)
	}
	var svg struct {
		Labels []string `xml:"text"`
		Curves []struct {
			Points string `xml:"points,attr"`
		} `xml:"polyline"`
	}
	if err := xml.Unmarshal(text, &svg); err != nil {
		t.Fatal(err)
	}
	if got, want := svg.Labels[:3], []string{"Joiner", "b&c", "Floor"}; !slices.Equal(got, want) {
		t.Errorf("the legend is %q, want %q", got, want)
	}
	var got []string
	for _, c := range svg.Curves {
		got = append(got, strings.TrimSpace(c.Points))
	}
	// Two costs, the floor, and two counts of evictions, which leave out those of the warm-up.
	want := []string{"50.0,168.0 700.0,58.0", "375.0,278.0", "50.0,278.0 700.0,168.0", "50.0,435.0 700.0,330.0", "375.0,435.0"}
	if !slices.Equal(got, want) {
		t.Errorf("the curves are %q, want %q", got, want)
	}
}

func TestOnlySamplesArePlotted(t *testing.T) {
	for text, want := range map[string]string{"": "has no samples", `{"second":0,"apply":{}}`: "line 1 is not a sample"} {
		if _, err := plotSaved(t, map[string]string{"a": text}, "a"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
