package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"joiner.dev/joiner/internal/convert"
	"joiner.dev/joiner/internal/manifest"
)

type convertFlags struct {
	paths                 []string
	output, role, cluster string
	inPlace               bool
}

func newConvertCommand() *cobra.Command {
	var flags convertFlags
	command := &cobra.Command{
		Use:   "convert -f PATH...",
		Short: "Rewrite manifests of Karpenter's alpha and beta APIs as v1",
		Long: fmt.Sprintf(`Converts Provisioners, AWSNodeTemplates, NodePools, EC2NodeClasses and NodeClaims to v1, and updates the
annotations, tolerations and metric names that v1 changed in workloads, rules and dashboards. Comments, order
and placeholders are kept, and other documents pass through. Give a class and all its pools in one run.
It also converts the pools and classes of EKS Auto Mode, and turns the values of Karpenter's Helm chart into
the arguments of the module.

The result goes to standard output, and notes to standard error. If anything has no v1 form, it prints no
result, changes no file and exits 1. The input may have up to %d MiB, %d values and %d pools, classes and claims.`,
			convert.MaxBytes>>20, convert.MaxValues, convert.MaxObjects),
		Example: `  joiner convert -f karpenter.yaml > karpenter-v1.yaml
  joiner convert -f clusters/prod --in-place
  helm get values karpenter -n kube-system -o yaml | joiner convert -f - > main.tf
  kubectl get nodepools,ec2nodeclasses -o yaml | joiner convert -f - -o hcl > nodes.tf`,
		RunE: func(command *cobra.Command, args []string) error {
			// A shell turns "-f *.yaml" into one flag and many arguments.
			flags.paths = append(flags.paths, args...)
			return flags.run(command)
		},
	}
	set := command.Flags()
	set.StringArrayVarP(&flags.paths, "filename", "f", nil, "a YAML or JSON file, a folder of them, or - for standard input; may be repeated")
	set.StringVarP(&flags.output, "output", "o", "yaml", "yaml, or hcl for the provider's resources")
	set.BoolVarP(&flags.inPlace, "in-place", "i", false, "rewrite the files that need it, instead of printing")
	set.StringVar(&flags.role, "role", "", "the nodes' IAM role, for a NodeClass of Auto Mode, or an AWSNodeTemplate without instanceProfile (default "+convert.DefaultRole+")")
	set.StringVar(&flags.cluster, "cluster-name", "", "with -o hcl, the resources' cluster_name (default: a variable)")
	return command
}

func (f *convertFlags) check() error {
	switch {
	case len(f.paths) == 0:
		return errors.New("name the manifests with -f: a file, a folder, or - for standard input")
	case f.output != "yaml" && f.output != "hcl":
		return fmt.Errorf("--output is %q, but must be yaml or hcl", f.output)
	case f.inPlace && f.output == "hcl":
		return errors.New("--in-place cannot turn manifests into HCL; redirect the output to a .tf file instead")
	case f.inPlace && slices.Contains(f.paths, manifest.Stdin):
		return errors.New("--in-place cannot rewrite standard input; name the files")
	}
	return nil
}

func (f *convertFlags) run(command *cobra.Command) error {
	// Files are replaced whole, so an interrupt can end the process at any point.
	endOnInterrupt()
	if err := f.check(); err != nil {
		return err
	}
	defer limitMemory(command.ErrOrStderr())()
	var files []convert.File
	err := manifest.EachFile(f.paths, command.InOrStdin(), convert.MaxBytes, func(name string, text []byte) error {
		files = append(files, convert.File{Name: name, Text: text})
		return nil
	})
	if err != nil {
		return err
	}
	converted, err := convert.Manifests(files, convert.Options{Role: f.role})
	if err != nil {
		return explainRefusals(err)
	}
	if converted.OnlyHelmValues() && !f.inPlace && !command.Flags().Changed("output") {
		f.output = "hcl"
	}
	if f.cluster != "" && f.output != "hcl" {
		return errors.New("--cluster-name applies only to -o hcl; placeholders in manifests are left as they are")
	}
	if f.inPlace {
		return rewriteFiles(converted, len(files), command.ErrOrStderr())
	}
	var text string
	var notes []convert.Note
	if f.output == "hcl" {
		text, notes, err = converted.HCL(f.cluster)
	} else {
		text, err = converted.YAML()
	}
	if err != nil {
		return explainRefusals(err)
	}
	printNotes(command.ErrOrStderr(), slices.Concat(converted.Notes, notes))
	_, err = io.WriteString(command.OutOrStdout(), text)
	return err
}

func explainRefusals(err error) error {
	var refusals convert.Refusals
	if errors.As(err, &refusals) {
		return fmt.Errorf("nothing was converted, because of:\n  %s", strings.ReplaceAll(refusals.Error(), "\n", "\n  "))
	}
	return err
}

func printNotes(out io.Writer, notes []convert.Note) {
	for _, note := range notes {
		level := "Note"
		if note.Attention {
			level = "Warning"
		}
		fmt.Fprintf(out, "%s: %s\n", level, note)
	}
}

// rewriteFiles writes every new text before it replaces any file, since a pool without its class would lose settings.
func rewriteFiles(converted *convert.Converted, total int, log io.Writer) error {
	changed, err := converted.ChangedFiles()
	if err != nil {
		return err
	}
	var drafts []draft
	defer func() {
		for _, d := range drafts {
			os.Remove(d.path)
		}
	}()
	for _, file := range changed {
		d, err := writeDraft(file)
		if d.path != "" {
			drafts = append(drafts, d)
		}
		if err != nil {
			return fmt.Errorf("no file was changed, because %s cannot be rewritten: %w", file.Name, err)
		}
	}
	printNotes(log, converted.Notes)
	for i, d := range drafts {
		if err := os.Rename(d.path, d.target); err != nil {
			return fmt.Errorf("%w; run the command again once that is fixed", err)
		}
		fmt.Fprintln(log, "Rewrote", changed[i].Name)
	}
	fmt.Fprintf(log, "Files changed: %d of %d.\n", len(changed), total)
	return nil
}

// draft is a file's new text, beside the file that it is to replace.
type draft struct{ path, target string }

func writeDraft(file convert.File) (draft, error) {
	target, err := filepath.EvalSymlinks(file.Name)
	if err != nil {
		return draft{}, err
	}
	info, err := os.Stat(target)
	if err != nil {
		return draft{}, err
	}
	if !info.Mode().IsRegular() || info.Mode().Perm()&0o200 == 0 {
		return draft{}, errors.New("it is read-only, or not a regular file")
	}
	out, err := os.CreateTemp(filepath.Dir(target), ".joiner-convert-*")
	if err != nil {
		return draft{}, err
	}
	_, err = out.Write(file.Text)
	return draft{out.Name(), target}, errors.Join(err, out.Chmod(info.Mode().Perm()), out.Sync(), out.Close())
}
