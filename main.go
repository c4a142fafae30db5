// Command terraform-provider-joiner serves the Joiner provider to Terraform and OpenTofu.
package main

import (
	"flag"
	"log"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"

	"joiner.dev/joiner/provider"
)

func main() {
	debug := flag.Bool("debug", false, "run on its own, so that a debugger can attach")
	flag.Parse()

	var options []tf6server.ServeOpt
	if *debug {
		options = append(options, tf6server.WithManagedDebug())
	}
	if err := tf6server.Serve(provider.Address, provider.NewServer, options...); err != nil {
		log.Fatal(err)
	}
}
