package boot

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

const bootstrapScript = "/etc/eks/bootstrap.sh"

// readBootstrapScript finds the first call of bootstrap.sh in the scripts that cloud-init would run.
// The scripts are parsed, never run.
func (s *Settings) readBootstrapScript(data []byte) error {
	parts, err := splitMIME(data)
	if err != nil {
		return err
	}
	problem := errors.New("no script calls " + bootstrapScript)
	for _, part := range parts {
		if !bytes.HasPrefix(part.body, []byte("#!")) || !bytes.Contains(part.body, []byte(bootstrapScript)) {
			continue
		}
		arguments, err := findCall(part.body, bootstrapScript)
		if err != nil {
			problem = err
		} else if arguments != nil {
			return s.applyBootstrapArguments(arguments)
		}
	}
	return problem
}

// findCall returns the expanded arguments of the first call of a program, or nil when there is none.
func findCall(script []byte, program string) (arguments []string, err error) {
	file, err := syntax.NewParser().Parse(bytes.NewReader(script), "script")
	if err != nil {
		return nil, err
	}
	variables := map[string]string{}
	config := &expand.Config{Env: expand.FuncEnviron(func(name string) string { return variables[name] })}
	for node := range preorder(file) {
		switch node := node.(type) {
		case *syntax.Assign:
			if node.Name != nil && node.Value != nil {
				// What a command would have printed is not known, and is left empty.
				variables[node.Name.Value], _ = expand.Literal(config, node.Value)
			}
		case *syntax.CallExpr:
			at := slices.IndexFunc(node.Args, func(word *syntax.Word) bool { return word.Lit() == program })
			if at < 0 || at > 0 && !slices.Contains([]string{"sudo", "bash", "exec"}, node.Args[0].Lit()) {
				continue
			}
			if arguments, err = expand.Fields(config, node.Args[at:]...); err != nil {
				return nil, fmt.Errorf("the arguments of %s are not plain text: %w", program, err)
			}
			return arguments[1:], nil
		}
	}
	return nil, nil
}

func preorder(root syntax.Node) func(yield func(syntax.Node) bool) {
	return func(yield func(syntax.Node) bool) {
		wanted := true
		syntax.Walk(root, func(node syntax.Node) bool {
			wanted = wanted && yield(node)
			return wanted
		})
	}
}

func (s *Settings) applyBootstrapArguments(arguments []string) error {
	options := map[string]string{}
	for len(arguments) > 0 {
		word := arguments[0]
		switch {
		case !strings.HasPrefix(word, "--"):
			if s.Cluster.Name == "" {
				s.Cluster.Name = word
			}
			arguments = arguments[1:]
		case len(arguments) == 1:
			return fmt.Errorf("%s has no value", word)
		default:
			options[word], arguments = arguments[1], arguments[2:]
		}
	}
	s.Cluster.Endpoint = options["--apiserver-endpoint"]
	s.LocalDisks = options["--local-disks"] == "raid0"
	if options["--use-max-pods"] == "false" {
		s.Kubelet.MaxPods = kubeletMaxPods
	}
	return errors.Join(s.Cluster.setCA(options["--b64-cluster-ca"]), s.Kubelet.applyFlags(options["--kubelet-extra-args"]))
}
