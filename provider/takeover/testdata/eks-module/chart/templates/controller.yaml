apiVersion: v1
kind: ServiceAccount
metadata: {name: karpenter}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: karpenter}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: karpenter, namespace: kube-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: karpenter
  labels: {app.kubernetes.io/name: karpenter}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: karpenter}
  template:
    metadata:
      labels: {app.kubernetes.io/name: karpenter}
    spec:
      serviceAccountName: karpenter
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
      containers:
        - name: controller
          image: {{ .Values.controller.image.repository }}:{{ .Values.controller.image.tag }}
          env:
            - {name: CLUSTER_NAME, value: {{ quote .Values.settings.clusterName }} }
            - {name: INTERRUPTION_QUEUE, value: {{ quote .Values.settings.interruptionQueue }} }
            {{- range .Values.controller.env }}
            - {{ toJson . }}
            {{- end }}
