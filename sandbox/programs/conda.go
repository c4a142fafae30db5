package programs

import (
	"context"
	"os/exec"
	"strings"
)

// condaClient returns the path of a conda client, or "" when PATH has none.
func condaClient() string {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

func (i *Installer) condaCreate(ctx context.Context, prefix string, packages ...string) error {
	args := append([]string{"create", "--quiet", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}, packages...)
	return i.run("Installing "+strings.Join(packages, ", ")+" from conda-forge", exec.CommandContext(ctx, condaClient(), args...))
}
