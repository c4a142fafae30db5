# An edit to an anchor must not reach its aliases, nor a move leave them dangling.
apiVersion: v1
kind: List
items:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata: {name: a}
    spec:
      template:
        spec:
          requirements:
            - key: topology.kubernetes.io/zone
              operator: In
              values: [${ZONE_A}, ${ZONE_B}]
          nodeClassRef:
            group: karpenter.k8s.aws
            kind: EC2NodeClass
            name: c
      weight: 1
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata: {name: b}
    spec:
      # the same, but first
      template:
        spec:
          requirements:
            - key: topology.kubernetes.io/zone
              operator: In
              values: [${ZONE_A}, ${ZONE_B}]
          nodeClassRef:
            group: karpenter.k8s.aws
            kind: EC2NodeClass
            name: c
      weight: 2
  # The class.
  - apiVersion: karpenter.k8s.aws/v1
    kind: EC2NodeClass
    metadata: {name: c}
    spec:
      amiFamily: Custom
      amiSelectorTerms:
        - id: ${AMI}
      role: nodes
      subnetSelectorTerms: [{id: subnet-1}]
      securityGroupSelectorTerms: [{id: sg-1}]
      metadataOptions:
        httpPutResponseHopLimit: 2
      kubelet:
        maxPods: ${MAX_PODS} # per cluster
