# Prometheus alert rules for `llmtop serve`, scraped as the job "llmtop".
groups:
  - name: llmtop
    rules:
      - alert: LLMServerOOMKilled
        expr: time() - llmtop_last_event_timestamp_seconds{kind=~"oom_kill|gpu_oom"} < 900
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.server $labels.host }} ran out of memory: `llmtop events` has the post-mortem"

      - alert: LLMServerCrashLooping
        expr: increase(llmtop_events_total{kind=~"crash|restart"}[15m]) > 2.5
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.server }} keeps ending: {{ $labels.kind }} events in the last 15 minutes"

      - alert: LLMServerDown
        expr: llmtop_server_up == 0 unless on (instance, host) llmtop_host_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.server }} does not answer, or refuses the API key"

      # A server that llmtop found by itself leaves the page some time after its process ends.
      - alert: LLMServerGone
        expr: (last_over_time(llmtop_server_up[1h]) unless llmtop_server_up) and on (instance, host) llmtop_host_up == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} ran within the last hour, and no longer does"

      - alert: LLMServerStalled
        expr: llmtop_state{state="stalled"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.server }} holds requests and makes no progress"

      # Mapped weights fill a limit too, but the kernel can drop them.
      - alert: LLMServerNearMemoryLimit
        expr: llmtop_memory_anonymous_bytes / llmtop_memory_limit_bytes > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} holds {{ $value | humanizePercentage }} of its memory limit"

      - alert: LLMServerQueueing
        expr: llmtop_requests_queued > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} has had requests waiting for 10 minutes"

      - alert: LLMServerPreempting
        expr: rate(llmtop_preemptions_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} sets requests aside: its KV cache is too small for the load"

      - alert: LLMHostUnreachable
        expr: llmtop_host_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "llmtop cannot reach {{ $labels.host }}"

      - alert: LlmtopSilent
        expr: up{job="llmtop"} == 0 or time() - llmtop_snapshot_timestamp_seconds > 180
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "llmtop at {{ $labels.instance }} gives no fresh figures"

      - alert: LlmtopNotRecording
        expr: llmtop_source_up{source="history"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "llmtop at {{ $labels.instance }} cannot write its history: its log says why"
