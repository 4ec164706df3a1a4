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

      # What one host is held against. One of two hosts is never far above their median, and a host
      # that alone runs a module is its own median: there it is the cheaper host, and zero.
      - record: module:kheat_cores:baseline5m
        expr: >
          module:kheat_cores:median5m
            and count by (job, module, kind) (instance_module:kheat_cores:rate5m) > 2
          or
          min by (job, module, kind) (instance_module:kheat_cores:rate5m)
            and count by (job, module, kind) (instance_module:kheat_cores:rate5m) == 2
          or
          0 * module:kheat_cores:median5m
            and on (job) count by (job) (kheat_cpus) > 1

  - name: kheat-alerts
    rules:
      # What a host's own rules found. Leave it out if kheatd sends to Alertmanager itself.
      # The label `module` names the alert's subject, and `kind` says what that is.
      # An alert that came and went between two scrapes shows only in the counter, with no module.
      - alert: KheatHotModule
        expr: >
          kheat_alert_firing == 1
          or
          increase(kheat_alerts_fired_total[5m]) > 0
            unless ignoring (module, kind)
            (max_over_time(kheat_alert_firing[6m]) unless kheat_alert_firing offset 6m)
        annotations:
          summary: >-
            {{ with $labels.module }}{{ . }} breaks{{ else }}Something briefly broke{{ end }}
            the rule {{ $labels.rule }} on {{ $labels.instance }}
          description: "For the evidence, run on that host: kheat alerts"

      # What no host can know by itself. Guests set the work of KVM and vhost, so those are left out.
      - alert: KheatModuleAboveFleet
        expr: >
          instance_module:kheat_cores:rate5m{module!~"kvm|kvm_intel|kvm_amd|vhost.*"} > 0.25
            and
          instance_module:kheat_cores:rate5m
            > on (job, module, kind) group_left () 4 * module:kheat_cores:baseline5m
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.module }} costs {{ $labels.instance }} over 4 times what it costs its peers"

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

      # History is the queue, so nothing is lost yet. But many stores refuse old profiles.
      - alert: KheatPushBehind
        expr: kheat_push_lag_seconds > 600 + 2 * kheat_push_interval_seconds
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind with its profiles for {{ $labels.address }}"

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
