%YAML 1.1
--- # on the marker
apiVersion: karpenter.k8s.aws/v1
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
  amiSelectorTerms:
  - alias: bottlerocket@latest
  role: nodes
  subnetSelectorTerms:
  -
    # after a lone dash
    id: subnet-1
  securityGroupSelectorTerms: [
    {id: sg-1}, # within brackets
  ]
  # within braces
  metadataOptions:
    httpPutResponseHopLimit: 2
    httpTokens: required
  kubelet: {maxPods: 0x10}
#   context: commented out
  userData: |2+
      indented
    # text

...
---
# in a flow
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: p}
spec:
  template:
    spec:
      requirements: []
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: c
  disruption: null
---
kind: Pod
spec:
  tolerations:
    -   # beside a dash
        operator: Exists
        key: karpenter.sh/disrupted
    -   operator: Exists
        # first
        key: karpenter.sh/disrupted
    - key: karpenter.sh/disrupted
      operator: Exists
    - key: karpenter.sh/disrupted
      operator: Exists
