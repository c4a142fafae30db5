apiVersion: v1
kind: Pod
metadata:
  name: trainer
spec:
  containers:
    - name: trainer
      image: registry.example.com/trainer
      resources:
        limits: { nvidia.com/gpu: 1 }
