# Stands in for a Helm release of Karpenter 1.1.1. The guard reads only the Deployment, so its pod need not run.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: karpenter
  namespace: kube-system
  labels:
    app.kubernetes.io/name: karpenter
    app.kubernetes.io/version: 1.1.1
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: karpenter
  template:
    metadata:
      labels:
        app.kubernetes.io/name: karpenter
    spec:
      schedulingGates:
        - name: example.com/stand-in
      containers:
        - name: controller
          image: registry.example.com/karpenter/controller:1.1.1
