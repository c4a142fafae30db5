// Command docschema serves the provider with its typed schema, from which tools/generate-docs writes the reference.
// The released provider shows Terraform its nested attributes as dynamic ones, which have no fields to document.
package main

import (
	"context"
	"log"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"joiner.dev/joiner/provider"
)

func main() {
	if err := providerserver.Serve(context.Background(), provider.New, providerserver.ServeOpts{Address: provider.Address}); err != nil {
		log.Fatal(err)
	}
}
