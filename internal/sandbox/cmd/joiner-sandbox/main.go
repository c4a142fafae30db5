// Command joiner-sandbox runs a real Kubernetes control plane beside a simulated AWS, on loopback.
package main

import (
	"context"
	"fmt"
	"os"

	"joiner.dev/joiner/internal/sandbox/programs"
)

func main() {
	installer, err := programs.NewInstaller(os.Stderr)
	if err == nil {
		_, err = installer.Kubernetes(context.Background(), "")
	}
	if err == nil {
		_, err = installer.Terraform(context.Background(), "")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}
