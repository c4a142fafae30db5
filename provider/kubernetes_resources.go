package provider

import "github.com/hashicorp/terraform-plugin-framework/resource"

func kubernetesResources() []func() resource.Resource { return nil }
