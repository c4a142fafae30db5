package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
)

var (
	commandList = regexp.MustCompile(`(?m)^Available Commands:\n((?:  .+\n)+)`)
	commandName = regexp.MustCompile(`(?m)^  (\S+)`)
	flagLine    = regexp.MustCompile(`(?m)^  (?:-\w,|   ) --([\w-]+).*\n`)
)

func writeCommands(p *page) error {
	p.paragraph("This is what each command prints for `--help`. The commands that read a cluster also take kubectl's flags, such as `--context`, `--namespace` and `--as`.")
	for _, program := range []string{"joiner", "joiner-sandbox"} {
		if err := writeCommand(p, program); err != nil {
			return err
		}
	}
	return nil
}

// writeCommand asks the built program for its help, because a main package cannot be imported.
func writeCommand(p *page, program string, path ...string) error {
	name := strings.Join(append([]string{program}, path...), " ")
	out, err := exec.Command(filepath.Join("bin", program), append(path, "--help")...).Output()
	if err != nil {
		return fmt.Errorf("%s --help: %w", name, err)
	}
	help := withoutCommonFlags(string(out))
	p.paragraph(strings.Repeat("#", 2+len(path)) + " " + name)
	if name == "joiner run" {
		help, _, _ = strings.Cut(help, "\nFlags:")
		p.paragraph("Its flags are the [controller's settings](settings.md).")
	}
	p.paragraph("```text\n" + strings.TrimSuffix(strings.TrimSpace(help), "\n\nFlags:") + "\n```")

	// The help of a subcommand lists its own subcommands, which is enough.
	list := commandList.FindStringSubmatch(help)
	if list == nil || len(path) > 0 {
		return nil
	}
	for _, sub := range commandName.FindAllStringSubmatch(list[1], -1) {
		if sub[1] == "help" || sub[1] == "completion" {
			continue
		}
		if err := writeCommand(p, program, sub[1]); err != nil {
			return err
		}
	}
	return nil
}

func withoutCommonFlags(help string) string {
	common := pflag.NewFlagSet("common", pflag.ContinueOnError)
	common.Bool("help", false, "")
	if strings.Contains(help, "--kubeconfig string") {
		clientcmd.BindOverrideFlags(&clientcmd.ConfigOverrides{}, common, clientcmd.RecommendedConfigOverrideFlags(""))
	}
	return flagLine.ReplaceAllStringFunc(help, func(line string) string {
		if common.Lookup(flagLine.FindStringSubmatch(line)[1]) != nil {
			return ""
		}
		return line
	})
}
