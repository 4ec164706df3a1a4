# Prometheus rules for a fleet that runs kheatd. They assume that its scrape job is called "kheat".
groups:
  - name: kheat-recording
    rules:
      # 1.0 is one CPU.
      - record: instance_module:kheat_cores:rate5m
        expr: >
          sum without (context)
            (rate(kheat_module_cpu_seconds_total{kind=~"module|bpf|trampoline"}[5m]))

      # Among the hosts on which the module has done any work.
      - record: module:kheat_cores:median5m
        expr: quantile by (job, module, kind) (0.5, instance_module:kheat_cores:rate5m)

  - name: kheat-alerts
    rules:
      # What a host's own rules found. Leave it out if kheatd sends to Alertmanager itself.
      - alert: KheatHotModule
        expr: kheat_alert_firing == 1
        annotations:
          summary: "{{ $labels.module }} breaks the rule {{ $labels.rule }} on {{ $labels.instance }}"
          description: "For the evidence, run on that host: kheat alerts"

      # What no host can know by itself.
      - alert: KheatModuleAboveFleet
        expr: >
          instance_module:kheat_cores:rate5m > 0.25
            and
          instance_module:kheat_cores:rate5m
            > on (job, module, kind) group_left () 4 * module:kheat_cores:median5m
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.module }} costs {{ $labels.instance }} over 4 times the fleet's median"

      - alert: KheatRuleBlind
        expr: kheat_alert_rule_state{state="blind"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The rule {{ $labels.rule }} cannot see on {{ $labels.instance }}"

      # Lost samples, a failing sink, a refused configuration and the like.
      - alert: KheatUnhealthy
        expr: kheat_healthy == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "kheat status reports a problem on {{ $labels.instance }}"

      - alert: KheatCostly
        expr: rate(kheat_own_cpu_seconds_total[15m]) > 0.2
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "kheatd takes over a fifth of a CPU on {{ $labels.instance }}"

      - alert: KheatDown
        expr: up{job="kheat"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "kheatd does not answer on {{ $labels.instance }}"
