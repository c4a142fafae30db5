apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
spec:
  jobTemplate:
    spec:
      template:
        metadata:
          annotations:
            karpenter.sh/do-not-disrupt: "true" # takes an hour
        spec:
          nodeSelector:
            karpenter.sh/nodepool: batch
          tolerations:
          - key: karpenter.sh/disrupted
            operator: Exists
            # until it is done
            effect: NoSchedule
          - {key: karpenter.sh/disruption, value: other}
          containers:
          - name: report
            command: [sh, -c, "kubectl annotate node $NODE karpenter.sh/do-not-consolidate=true"]
---
apiVersion: v1
kind: Pod
metadata:
  name: both
  annotations:
    karpenter.sh/do-not-disrupt: "true"
spec:
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - key: karpenter.sh/nodepool
                operator: DoesNotExist
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: karpenter
spec:
  groups:
    - name: karpenter
      rules:
        - record: cluster:karpenter_nodes_created:rate5m
          expr: sum(rate(karpenter_nodes_created_total[5m]))   # not karpenter_nodes_terminated
        - alert: SlowPods
          expr: >-
            karpenter_pods_startup_duration_seconds_sum
            / karpenter_pods_startup_duration_seconds_count > 60
        - alert: Full
          expr: 'karpenter_nodepools_usage{provisioner="a"} / karpenter_nodepools_limit > 0.9'
        - alert: Drift
          expr: rate(karpenter_nodeclaims_drifted[1h]) > 0
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: dashboard
data:
  karpenter.json: |
    {"panels": [{"targets": [{"expr": "sum(\nkarpenter_nodepools_usage)"}, {"expr": "karpenter_nodes_created_total"}]}]}
  README: karpenter_nodepool_usage is what we bill by.
