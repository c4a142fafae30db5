locals {
  converted = provider::joiner::convert(<<-YAML
    apiVersion: karpenter.sh/v1beta1
    kind: NodePool
    metadata:
      name: web
    spec:
      template:
        spec:
          requirements: []
          nodeClassRef:
            name: default
      disruption:
        consolidateAfter: Never
  YAML
  )
}

output "objects" {
  description = "The v1 objects by kind and name, as for_each takes them."
  value       = { for object in local.converted.objects : "${yamldecode(object).kind}/${yamldecode(object).metadata.name}" => yamldecode(object) }
}

check "conversion" {
  assert {
    condition     = length(local.converted.warnings) == 0
    error_message = join("\n", local.converted.warnings)
  }
}
