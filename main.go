// Command terraform-provider-joiner serves the Joiner provider to Terraform and OpenTofu.
package main

import (
	"context"
	"flag"
	"log"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"joiner.dev/joiner/provider"
)

func main() {
	debug := flag.Bool("debug", false, "run on its own, so that a debugger can attach")
	flag.Parse()

	options := providerserver.ServeOpts{Address: "terraform.local/joiner/joiner", Debug: *debug}
	if err := providerserver.Serve(context.Background(), provider.New, options); err != nil {
		log.Fatal(err)
	}
}
