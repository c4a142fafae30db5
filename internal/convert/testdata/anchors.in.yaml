# An edit to an anchor must not reach its aliases, nor a move leave them dangling.
apiVersion: v1
kind: List
items:
  - apiVersion: karpenter.sh/v1beta1
    kind: NodePool
    metadata: {name: a}
    spec: &spec
      template:
        spec:
          requirements:
            - key: topology.kubernetes.io/zone
              operator: In
              values: [${ZONE_A}, ${ZONE_B}]
          nodeClassRef: {name: c}
          kubelet:
            maxPods: ${MAX_PODS} # per cluster
      weight: 1
  - apiVersion: karpenter.sh/v1beta1
    kind: NodePool
    metadata: {name: b}
    spec:
      <<: *spec # the same, but first
      weight: 2
  # The class.
  - apiVersion: karpenter.k8s.aws/v1beta1
    kind: EC2NodeClass
    metadata: {name: c}
    spec:
      amiFamily: Custom
      amiSelectorTerms:
        - id: ${AMI}
      role: nodes
      subnetSelectorTerms: [{id: subnet-1}]
      securityGroupSelectorTerms: [{id: sg-1}]
