# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a kill fires at once and for 15 minutes, also if it came before the first scrape
    interval: 1m
    input_series:
      - {series: 'llmtop_last_event_timestamp_seconds{server="a/8080",kind="oom_kill"}', values: '_x10 590x30'}
      - {series: 'llmtop_last_event_timestamp_seconds{server="a/8080",kind="model_loaded"}', values: '_x10 590x30'}
      - {series: 'llmtop_last_event_timestamp_seconds{server="a/old",kind="oom_kill"}', values: '-86400x40'}
    alert_rule_test:
      - {alertname: LLMServerOOMKilled, eval_time: 9m}
      - alertname: LLMServerOOMKilled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, server: a/8080, kind: oom_kill}
            exp_annotations: {summary: "a/8080 ran out of memory: `llmtop events` has the post-mortem"}
      - {alertname: LLMServerOOMKilled, eval_time: 26m}

  - name: three restarts are a loop, and two are not
    interval: 1m
    input_series:
      - {series: 'llmtop_events_total{server="a/1",kind="restart"}', values: '0x15 1 2 3x30'}
      - {series: 'llmtop_events_total{server="a/2",kind="restart"}', values: '0x15 1 2x30'}
    alert_rule_test:
      - alertname: LLMServerCrashLooping
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, server: a/1, kind: restart}
            exp_annotations: {summary: "a/1 keeps ending: restart events in the last 15 minutes"}
      - {alertname: LLMServerCrashLooping, eval_time: 40m}

  - name: a short restart is no outage, and a lost host is one alert
    interval: 1m
    input_series:
      - {series: 'llmtop_host_up{host="a"}', values: '1x80'}
      - {series: 'llmtop_server_up{host="a",server="a/down"}', values: '1 0x80'}
      - {series: 'llmtop_server_up{host="a",server="a/restarted"}', values: '1x4 0 1x80'}
      - {series: 'llmtop_server_up{host="a",server="a/gone"}', values: '1 0 stale'}
      - {series: 'llmtop_host_up{host="b"}', values: '1 0x80'}
      - {series: 'llmtop_server_up{host="b",server="b/8080"}', values: '1 0x80'}
    alert_rule_test:
      - alertname: LLMServerDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, host: a, server: a/down}
            exp_annotations: {summary: "a/down does not answer, or refuses the API key"}
      - alertname: LLMServerGone
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, host: a, server: a/gone}
            exp_annotations: {summary: "a/gone ran within the last hour, and no longer does"}
      - {alertname: LLMServerGone, eval_time: 70m}
      - alertname: LLMHostUnreachable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, host: b}
            exp_annotations: {summary: "llmtop cannot reach b"}

  - name: lasting trouble fires, and a busy server full of mapped weights does not
    interval: 1m
    input_series:
      - {series: 'llmtop_state{server="a/bad",state="stalled"}', values: '1x20'}
      - {series: 'llmtop_memory_anonymous_bytes{server="a/bad"}', values: '950x20'}
      - {series: 'llmtop_memory_limit_bytes{server="a/bad"}', values: '1000x20'}
      - {series: 'llmtop_requests_queued{server="a/bad"}', values: '3x20'}
      - {series: 'llmtop_preemptions_total{server="a/bad"}', values: '0+2x20'}
      - {series: 'llmtop_state{server="a/good",state="stalled"}', values: '0x20'}
      - {series: 'llmtop_state{server="a/good",state="busy"}', values: '1x20'}
      - {series: 'llmtop_memory_bytes{server="a/good"}', values: '1000x20'}
      - {series: 'llmtop_memory_anonymous_bytes{server="a/good"}', values: '200x20'}
      - {series: 'llmtop_memory_limit_bytes{server="a/good"}', values: '1000x20'}
      - {series: 'llmtop_requests_queued{server="a/good"}', values: '3x8 0 3x10'}
      - {series: 'llmtop_preemptions_total{server="a/good"}', values: '0x12 1x8'}
    alert_rule_test:
      - alertname: LLMServerStalled
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, server: a/bad, state: stalled}
            exp_annotations: {summary: "a/bad holds requests and makes no progress"}
      - alertname: LLMServerNearMemoryLimit
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, server: a/bad}
            exp_annotations: {summary: "a/bad holds 95% of its memory limit"}
      - alertname: LLMServerQueueing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, server: a/bad}
            exp_annotations: {summary: "a/bad has had requests waiting for 10 minutes"}
      - alertname: LLMServerPreempting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, server: a/bad}
            exp_annotations: {summary: "a/bad sets requests aside: its KV cache is too small for the load"}

  - name: llmtop is missed when it ends and when its figures stand still
    interval: 1m
    input_series:
      - {series: 'up{job="llmtop",instance="ended"}', values: '1 0x10'}
      - {series: 'llmtop_snapshot_timestamp_seconds{job="llmtop",instance="stuck"}', values: '0x10'}
      - {series: 'llmtop_snapshot_timestamp_seconds{job="llmtop",instance="well"}', values: '0+60x10'}
    alert_rule_test:
      - alertname: LlmtopSilent
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: llmtop, instance: ended}
            exp_annotations: {summary: "llmtop at ended gives no fresh figures"}
          - exp_labels: {severity: warning, job: llmtop, instance: stuck}
            exp_annotations: {summary: "llmtop at stuck gives no fresh figures"}

  - name: a history that cannot be written is told, unless that passes
    interval: 1m
    input_series:
      - {series: 'llmtop_source_up{source="history",instance="full"}', values: '1 0x10'}
      - {series: 'llmtop_source_up{source="history",instance="freed"}', values: '1x5 0 0 0 1'}
      - {series: 'llmtop_source_up{source="containers",instance="freed"}', values: '0x10'}
    alert_rule_test:
      - alertname: LlmtopNotRecording
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, source: history, instance: full}
            exp_annotations: {summary: "llmtop at full cannot write its history: its log says why"}
