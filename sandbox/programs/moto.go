package programs

import (
	"context"
	"errors"
	"path/filepath"
)

const motoVersion = "5.1.22"

// Moto returns the path of moto_server. It comes only from conda-forge.
func (i *Installer) Moto(ctx context.Context) (string, error) {
	bin, err := i.ensure(ctx, "moto-"+motoVersion, func(prefix string) error {
		if condaClient() == "" {
			return errors.New("put micromamba, mamba or conda on PATH")
		}
		// The package leaves out what its server and its EventBridge need.
		return i.condaCreate(ctx, prefix, "moto="+motoVersion, "flask", "flask-cors", "jsonpath-ng")
	})
	return filepath.Join(bin, "moto_server"), err
}
