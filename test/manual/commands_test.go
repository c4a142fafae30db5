package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"joiner.dev/joiner/sandbox/sandboxtest"
)

var (
	// invocation ends at a comment, a redirection, or the end of a command or a substitution.
	invocation = regexp.MustCompile(`(?m)(?:^(?:\$ )?|[|&(] ?)(?:bin/)?(joiner(?:-sandbox)? [^#>|&)\n]+)`)
	mention    = regexp.MustCompile("`(?:bin/)?(joiner(?:-sandbox)? [^`]+)`")
	// offline leaves out a command after a pipe, whose input comes from a cluster.
	offline = regexp.MustCompile(`(?m)^(?:\$ )?(?:bin/)?joiner (?:simulate|replay|convert|instance-types)\b.*\n`)
)

func TestCommandsThatNeedNoClusterRun(t *testing.T) {
	bin, ran := filepath.Dir(sandboxtest.Binary(t, "joiner")), 0
	for _, b := range blocks(t, userPages(t), "shell", "console") {
		for _, at := range offline.FindAllStringIndex(b.text, -1) {
			ran++
			line := strings.TrimPrefix(strings.TrimPrefix(b.text[at[0]:at[1]], "$ "), "bin/")
			cmd := exec.CommandContext(t.Context(), "sh", "-c", line)
			cmd.Dir, cmd.Env = t.TempDir(), []string{"PATH=" + bin}
			if err := os.CopyFS(filepath.Join(cmd.Dir, "examples"), os.DirFS("../../examples")); err != nil {
				t.Fatal(err)
			}
			var notes strings.Builder
			cmd.Stderr = &notes
			out, err := cmd.Output()
			shown, _, _ := strings.Cut(b.text[at[1]:], "\n$ ")
			if err != nil {
				t.Errorf("%s: %s%v: %s", b.page, line, err, &notes)
			} else if b.language == "console" && !shows(shown, string(out)) {
				t.Errorf("%s: %sprints\n%s\nbut the page shows\n%s", b.page, line, out, shown)
			}
		}
	}
	if ran == 0 {
		t.Error("found no command to run")
	}
}

// shows reports whether the text is the output, where a line of three dots stands for any lines.
func shows(text, output string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(text)+"\n"), `\.\.\.`+"\n", `(?:.*\n)*`)
	return regexp.MustCompile(`^` + pattern + `$`).MatchString(output)
}

func TestCommandsHaveTheirFlags(t *testing.T) {
	commands := found(mention, pages(t))
	for _, b := range blocks(t, pages(t), "shell", "sh", "console") {
		for _, match := range invocation.FindAllStringSubmatch(b.text, -1) {
			commands[strings.TrimSpace(match[1])] = true
		}
	}
	for command := range commands {
		if problem := parse(t, command); problem != "" {
			t.Errorf("%s: %s", command, problem)
		}
	}
	for _, wrong := range []string{"joiner explian", "joiner cost --bye pool", "joiner history --since=1h --launch", "joiner-sandbox fault no-such-fault"} {
		if parse(t, wrong) == "" {
			t.Errorf("%s passes", wrong)
		}
	}
}

// parse returns the program's objection to a command line. With --help before the other flags, it parses them all and runs nothing.
func parse(t *testing.T, command string) string {
	words := strings.Fields(command)
	flags := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "-") })
	if flags < 0 {
		flags = len(words)
	}
	cmd := exec.CommandContext(t.Context(), sandboxtest.Binary(t, words[0]), slices.Concat(words[1:flags], []string{"--help"}, words[flags:])...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	out, err := cmd.CombinedOutput()
	switch help := string(out); {
	case strings.Contains(help, "flag needs an argument"): // A sentence may name a flag without its value.
	case err != nil:
		return help
	case flags > 2 && words[2] != strings.ToUpper(words[2]) && strings.Contains(help, "Available Commands:"):
		return "there is no subcommand " + words[2]
	}
	return ""
}
