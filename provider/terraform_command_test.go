package provider

import (
	"strings"
	"testing"
)

func TestIntentOfACommandLine(t *testing.T) {
	for _, c := range []struct {
		line string
		env  map[string]string
		want intent
	}{
		{line: "terraform plan -out destroy", want: intentConverge},
		{line: "tofu -chdir=destroy apply -auto-approve", want: intentConverge},
		{line: "terraform plan -destroy=false", want: intentConverge},
		{line: "terraform destroy", want: intentDestroy},
		{line: "terraform -chdir=a apply --destroy", want: intentDestroy},
		{line: "terraform plan -destroy=true", want: intentDestroy},
		{line: "terraform plan", env: map[string]string{"TF_CLI_ARGS_plan": "-no-color '-destroy'"}, want: intentDestroy},
		{line: "terraform apply", env: map[string]string{"TF_CLI_ARGS_plan": "-destroy"}, want: intentConverge},
		{line: "terraform test", want: intentUnknown},
		{line: "go test ./provider", want: intentUnknown},
		{line: "terraform", want: intentUnknown},
		{line: "", want: intentUnknown},
	} {
		if got := intentOf(strings.Fields(c.line), func(name string) string { return c.env[name] }); got != c.want {
			t.Errorf("%q with %v: got %d, want %d", c.line, c.env, got, c.want)
		}
	}
}
