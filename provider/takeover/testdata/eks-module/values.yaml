replicas: 1
dnsPolicy: Default
nodeSelector:
  eks.amazonaws.com/nodegroup: system
controller:
  image: {repository: registry.example.com/karpenter/controller, tag: 1.14.1}
  env:
    - {name: LEADER_ELECTION_NAMESPACE, value: kube-system}
settings:
  clusterName: sandbox
  interruptionQueue: Karpenter-sandbox
