package main

import (
	"crypto/sha256"
	"fmt"
)

const providerName = "terraform-provider-joiner"

// dist writes the provider with the names that the Terraform Registry expects, and the command line likewise.
func (r release) dist() error {
	manifest, err := r.read("terraform-registry-manifest.json")
	if err != nil {
		return err
	}
	listed := file{name: fmt.Sprintf("%s_%s_manifest.json", providerName, r.version), content: manifest}
	if err := r.product(providerName, providerName+"_v"+r.version, providerPackage, listed); err != nil {
		return err
	}
	return r.product("joiner", "joiner", joinerPackage)
}

// product writes a zip for each platform, the other files, and the checksums of them all.
func (r release) product(name, program, pkg string, files ...file) error {
	license, err := r.read("LICENSE")
	if err != nil {
		return err
	}
	for _, p := range r.platforms {
		executable := file{name: program, mode: 0o755}
		if p.os == "windows" {
			executable.name += ".exe"
		}
		if executable.content, err = r.build(pkg, p); err != nil {
			return err
		}
		archive, err := zipped(executable, file{"LICENSE.txt", 0o644, license})
		if err != nil {
			return err
		}
		files = append(files, file{name: fmt.Sprintf("%s_%s_%s_%s.zip", name, r.version, p.os, p.arch), content: archive})
	}
	var sums []byte
	for _, f := range files {
		if err := r.write(f.name, f.content); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(f.content), f.name)
	}
	return r.write(fmt.Sprintf("%s_%s_SHA256SUMS", name, r.version), sums)
}
