%YAML 1.1
--- # on the marker
  apiVersion: !!str karpenter.k8s.aws/v1beta1
  kind:
    # between key and value
    EC2NodeClass
  "metadata":
    ? name # an explicit key
    : c
  spec:
    tags:
      plain: two
        lines # after two lines
      quoted: "a # b
        # c"
    amiFamily:
      Bottlerocket
    role: nodes
    subnetSelectorTerms:
    -
      # after a lone dash
      id: subnet-1
    securityGroupSelectorTerms: [
      {id: sg-1}, # within brackets
    ]
    metadataOptions: {
      httpTokens: required # within braces
    }
#   context: commented out
    userData: |2+
        indented
      # text

...
--- {apiVersion: karpenter.sh/v1beta1, kind: NodePool, metadata: {name: p}, # in a flow
  spec: {template: {spec: {requirements: [], nodeClassRef: {name: c}, kubelet: {maxPods: 0x10}}}, disruption: null}}
---
kind: Pod
spec:
  tolerations:
    -   # beside a dash
        value: disrupting
        key: karpenter.sh/disruption
    -   value: disrupting # first
        key: karpenter.sh/disruption
    - &any
      key: karpenter.sh/disruption
      operator: Exists
    - *any
