// Command release builds what users install: "dist" writes the archives of the provider, the command line and the
// module, "install" the provider's package into a plugin folder, "image" the controller's image alone, and "bundle" that
// image beside the provider in bin. The same source and Go release give the same bytes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("release", flag.ExitOnError)
	root := flags.String("root", ".", "the checkout")
	version := flags.String("version", "", "the release, such as 0.2.0")
	list := flags.String("platforms", "", "what to build for, such as 'linux/amd64 darwin/arm64'")
	repository := flags.String("push", "", "push the image to this repository instead of writing a tarball")
	plugins := flags.String("plugins", "", "the plugin folder to install into")
	development := flags.Bool("development", false, "package the programs in bin, for this machine alone")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *version == "" || flags.NArg() != 1 {
		return errors.New("usage: release -version VERSION -platforms LIST [-development] [-push REPOSITORY] [-plugins FOLDER] dist|image|install|bundle")
	}
	if *development {
		*list = host.String()
	}
	platforms, err := parsePlatforms(*list)
	if err != nil {
		return err
	}
	r := release{root: *root, version: *version, platforms: platforms, out: filepath.Join(*root, "dist"), report: os.Stdout, development: *development}
	r.build = func(pkg string, p platform) ([]byte, error) {
		if r.development && p == host {
			return r.read(builtPrograms[pkg])
		}
		return compile(ctx, r.root, pkg, p)
	}
	switch flags.Arg(0) {
	case "dist":
		return r.dist()
	case "image":
		return r.image(ctx, *repository)
	case "install":
		return r.install(*plugins)
	case "bundle":
		return r.bundle()
	default:
		return fmt.Errorf("cannot build %q; choose dist or image, or install or bundle for this machine", flags.Arg(0))
	}
}
