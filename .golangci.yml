version: "2"

run:
  timeout: 15m
  build-tags: [release, manual]
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [llmtop]

linters:
  default: standard
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocognit
    - gocritic
    - godox
    - gosec
    - intrange
    - makezero
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests make files for other users, and servers that misbehave.
      - path: (_test\.go|^test/.*)$
        linters: [gosec]
  settings:
    gocognit:
      min-complexity: 30
    gocritic:
      disabled-checks: [mapKey] # tables of bad input have such keys
    gosec:
      excludes:
        - G101 # takes the names of flags for secrets
        - G104 # errcheck has it
        - G115 # conversions of PIDs, ports and sizes
        - G204 # running programs, reading files and asking servers that the user names is the job
        - G304
        - G404 # seeded prompts and jitter are no secrets
        - G702
        - G703
        - G704
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # What each folder may import of this module. Tests, cmd/ and test/ may import anything.
      rules:
        shared:
          files: ["**/internal/sample/**", "**/internal/background/**", "**/internal/child/**", "**/internal/crash/**", "**/internal/smallruntime/**", "**/internal/maybe/**", "**/internal/pause/**", "**/internal/state/**", "**/internal/text/**", "!$test"]
          list-mode: lax
          deny: &ours [{pkg: llmtop/, desc: "see the folders in docs/architecture.md"}]
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text]
        engines:
          files: ["**/internal/engines/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/engines]
        probe:
          files: ["**/internal/probe/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/probe, llmtop/cuda, llmtop/vulkan]
        kernels:
          files: ["**/cuda/**", "**/vulkan/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/probe/dynlib, llmtop/internal/probe/pattern]
        gguf:
          files: ["**/internal/gguf/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/gguf]
        discover:
          files: ["**/internal/discover/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/discover, llmtop/internal/collect/logbook, llmtop/internal/engines, llmtop/internal/probe]
        collect:
          files: ["**/internal/collect/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/collect, llmtop/internal/discover, llmtop/internal/engines, llmtop/internal/probe, llmtop/internal/gguf]
        monitor:
          files: ["**/internal/monitor/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/monitor, llmtop/internal/engines/wording]
        bench:
          files: ["**/internal/bench/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/bench, llmtop/internal/engines, llmtop/internal/monitor]
        history:
          files: ["**/internal/history/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/history]
        remote:
          files: ["**/internal/remote/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/remote, llmtop/internal/history, llmtop/internal/bench]
        live:
          files: ["**/internal/live/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/monitor]
        replay:
          files: ["**/internal/replay/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/history, llmtop/internal/monitor, llmtop/internal/usage]
        usage:
          files: ["**/internal/usage/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/monitor]
        session:
          files: ["**/internal/session/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/live, llmtop/internal/replay, llmtop/internal/usage, llmtop/internal/collect, llmtop/internal/discover, llmtop/internal/engines, llmtop/internal/probe, llmtop/internal/remote, llmtop/internal/history, llmtop/internal/monitor, llmtop/internal/bench, llmtop/internal/export/notify]
        fit:
          files: ["**/internal/fit/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/maybe, llmtop/internal/text, llmtop/internal/discover, llmtop/internal/engines, llmtop/internal/gguf, llmtop/internal/probe, llmtop/internal/monitor]
        config:
          files: ["**/internal/config/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/crash, llmtop/internal/maybe, llmtop/internal/text, llmtop/internal/discover, llmtop/internal/history, llmtop/internal/session]
        console:
          files: ["**/internal/console/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/crash, llmtop/internal/maybe, llmtop/internal/text, llmtop/internal/bench, llmtop/internal/export, llmtop/internal/live, llmtop/internal/monitor, llmtop/internal/replay]
        serve:
          files: ["**/internal/serve/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/crash, llmtop/internal/maybe, llmtop/internal/text, llmtop/internal/export, llmtop/internal/session]
        screen:
          files: ["**/internal/screen/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/crash, llmtop/internal/monitor, llmtop/internal/replay, llmtop/internal/session, llmtop/internal/ui]
        doctor:
          files: ["**/internal/doctor/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/session, llmtop/internal/live, llmtop/internal/discover, llmtop/internal/engines, llmtop/internal/probe, llmtop/internal/remote, llmtop/internal/history, llmtop/internal/monitor]
        export:
          files: ["**/internal/export/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/export, llmtop/internal/monitor, llmtop/internal/usage]
        ui:
          files: ["**/internal/ui/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [llmtop/internal/sample, llmtop/internal/background, llmtop/internal/child, llmtop/internal/crash, llmtop/internal/smallruntime, llmtop/internal/maybe, llmtop/internal/pause, llmtop/internal/state, llmtop/internal/text, llmtop/internal/ui, llmtop/internal/monitor, llmtop/internal/usage, llmtop/internal/bench, llmtop/internal/engines/wording]
