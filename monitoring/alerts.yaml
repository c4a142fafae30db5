# Prometheus alerting rules for Joiner. They expect the scrape job "joiner", which the ServiceMonitor gives.
groups:
  - name: joiner
    rules:
      - alert: JoinerDown
        expr: absent(joiner_observe_mode{job="joiner"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of Joiner answers, so pending pods get no nodes.
          description: Run kubectl describe pod -A -l app.kubernetes.io/name=joiner.
      - alert: JoinerHasNoLeader
        expr: count(joiner_observe_mode{job="joiner"} == 0) unless count(karpenter_cluster_state_node_count{job="joiner"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Joiner runs, but no replica has taken the lead.
          description: See who holds the lease karpenter-leader-election, and each replica's /readyz/cluster.
      - alert: JoinerOnlyObserves
        expr: max(joiner_observe_mode{job="joiner"}) == 1
        for: 24h
        labels: { severity: info }
        annotations:
          summary: Joiner has been in observe mode for a day.
          description: Unless Karpenter runs the cluster, no node is launched or drained. Set mode = "active" to resume.
      - alert: JoinerKeepsFailing
        expr: |
          sum by (controller) (rate(joiner_round_errors_total{job="joiner"}[5m])) > 0
          or sum by (controller) (rate(controller_runtime_reconcile_errors_total{job="joiner"}[5m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Joiner's {{ $labels.controller }} has been failing for 15 minutes.
          description: Search the leader's log for errors with that controller.
      - alert: JoinerPodsUnschedulable
        expr: max(karpenter_scheduler_unschedulable_pods_count{job="joiner"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: No node can be launched for {{ $value }} pods.
          description: joiner explain lists them, and joiner explain pod NAME gives the smallest fix.
      - alert: JoinerPoolNearLimit
        expr: |
          max by (nodepool, resource_type) (karpenter_nodepools_usage{job="joiner"})
          / max by (nodepool, resource_type) (karpenter_nodepools_limit{job="joiner"} > 0) > 0.9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Pool {{ $labels.nodepool }} has used {{ $value | humanizePercentage }} of its {{ $labels.resource_type }} limit.
          description: Run joiner explain pool {{ $labels.nodepool }}.
      - alert: JoinerNodeClassNotReady
        expr: max by (name) (operator_ec2nodeclass_status_condition_count{job="joiner", type="Ready", status!="True"})
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Node class {{ $labels.name }} is not Ready, so its pools launch nothing.
          description: Run kubectl describe ec2nodeclass {{ $labels.name }}.
      - alert: JoinerLaunchesFailing
        expr: |
          sum by (nodepool, reason) (increase(karpenter_nodeclaims_disrupted_total{job="joiner",
            reason=~"insufficient_capacity|launch_failed|launch_timeout|registration_timeout|nodeclass_not_ready"}[30m])) > 3
        labels: { severity: warning }
        annotations:
          summary: Pool {{ $labels.nodepool }} keeps giving up launches ({{ $labels.reason }}).
          description: joiner explain pool {{ $labels.nodepool }} shows the events, which quote EC2.
      - alert: JoinerNodeNotInitialized
        expr: max by (name) (operator_nodeclaim_status_condition_current_status_seconds{job="joiner", type="Initialized", status!="True"}) > 20 * 60
        labels: { severity: warning }
        annotations:
          summary: Claim {{ $labels.name }} has been starting for {{ $value | humanizeDuration }}.
          description: Run joiner explain node {{ $labels.name }}.
      - alert: JoinerDrainStuck
        expr: max by (name) (operator_nodeclaim_termination_current_time_seconds{job="joiner"}) > 60 * 60
        labels: { severity: warning }
        annotations:
          summary: Claim {{ $labels.name }} has been terminating for {{ $value | humanizeDuration }}.
          description: joiner explain node {{ $labels.name }} names the pods that hold it.
      - alert: JoinerDriftStuck
        expr: count(operator_nodeclaim_status_condition_current_status_seconds{job="joiner", type="Drifted", status="True"} > 7 * 24 * 60 * 60)
        labels: { severity: info }
        annotations:
          summary: "{{ $value }} nodes drifted over a week ago and have not been replaced."
          description: joiner explain node lists what keeps each.
      - alert: JoinerConsolidationUndone
        expr: sum(increase(joiner_consolidation_undone_total{job="joiner"}[6h])) > 3
        labels: { severity: info }
        annotations:
          summary: Pods are being evicted for savings that do not last.
          description: joiner explain shows the latest moves. Raise consolidateAfter or MIN_SAVING_PER_EVICTION.
      - alert: JoinerInterruptionQueueUnreadable
        expr: max(joiner_interruption_queue_healthy{job="joiner"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Joiner cannot read its interruption queue, so spot nodes go without a drain.
          description: Run terraform plan, which notices a changed queue or role.
      - alert: JoinerRolloutHalted
        expr: max by (name, reason) (operator_nodepool_status_condition_count{job="joiner", type="RolloutHealthy", status="False"})
        labels: { severity: warning }
        annotations:
          summary: The rollout of pool {{ $labels.name }} has halted, because its new nodes or their pods failed.
          description: joiner explain pool {{ $labels.name }} has the evidence. Mend the cause, or run joiner retry {{ $labels.name }}.
      - alert: JoinerDisruptionPaused
        expr: count(operator_nodepool_status_condition_count{job="joiner", type="DisruptionPaused", status="True"})
        for: 24h
        labels: { severity: warning }
        annotations:
          summary: Voluntary disruption has been paused for a day, so no node is consolidated, updated or repaired.
          description: Run joiner resume, or set pause_disruption to false.
      - alert: JoinerRefusedByAWS
        expr: max by (instance) (joiner_aws_refuses_every_call{job="joiner"}) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: AWS refuses every call of Joiner's replica {{ $labels.instance }}, so it can launch and terminate nothing.
          description: Its /readyz/aws quotes AWS. Run terraform apply, which repairs the controller's role and its association.
      - alert: JoinerDeniedByAWS
        expr: sum by (action) (rate(aws_sdk_go_request_total{job="joiner", code=~"401|403"}[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: AWS keeps denying Joiner {{ $labels.action }}.
          description: Run terraform plan, which checks the controller's role.
      - alert: JoinerUnsupportedKubernetes
        expr: max by (version) (joiner_kubernetes_version_supported{job="joiner"}) == 0
        labels: { severity: warning }
        annotations:
          summary: This release of Joiner is not tested on Kubernetes {{ $labels.version }}.
          description: It keeps working. The joiner_compatibility data source names a release that is.
