apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 0
  progressDeadlineSeconds: 20
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: { app: web }
      containers:
        - name: web
          image: registry.example.com/web
          resources:
            requests: { cpu: 900m, memory: 1Gi }
