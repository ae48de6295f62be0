version: 2
project_name: llmtop

before:
  hooks:
    - go run -tags manual ./cmd/llmtop manual build

builds:
  # Loads NVML and CUDA at run time, for which it needs glibc's loader.
  - &build
    id: llmtop
    main: ./cmd/llmtop
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    goos: [linux, darwin]
    goarch: [amd64, arm64]
  - <<: *build
    id: static
    tags: [static]
    goos: [linux]

archives:
  - &archive
    id: llmtop
    ids: [llmtop]
    name_template: "llmtop_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files:
      - LICENSE
      - README.md
      - CHANGELOG.md
      - docs
      - contrib/*
      - { src: build/man/*, dst: man }
      - { src: build/completions/*, dst: completions }
  - <<: *archive
    id: static
    ids: [static]
    name_template: "llmtop_{{ .Version }}_{{ .Os }}_{{ .Arch }}_static"

nfpms:
  - ids: [llmtop]
    formats: [deb, rpm]
    maintainer: The llmtop authors
    description: top for local LLM servers
    license: MIT
    section: utils
    overrides:
      deb: { dependencies: [libc6], suggests: [openssh-client] }
      rpm: { dependencies: [glibc] }
    contents:
      - { src: LICENSE, dst: /usr/share/doc/llmtop/copyright }
      - { src: docs, dst: /usr/share/doc/llmtop, type: tree }
      - { src: CHANGELOG.md, dst: /usr/share/doc/llmtop/CHANGELOG.md }
      - { src: contrib/*, dst: /usr/share/llmtop/ }
      - { src: contrib/llmtop.service, dst: /usr/lib/systemd/user/llmtop.service }
      - { src: build/man/*, dst: /usr/share/man/man1/ }
      - { src: build/completions/llmtop.bash, dst: /usr/share/bash-completion/completions/llmtop }
      - { src: build/completions/llmtop.fish, dst: /usr/share/fish/vendor_completions.d/llmtop.fish }
      - { src: build/completions/llmtop.zsh, dst: /usr/share/zsh/vendor-completions/_llmtop, packager: deb }
      - { src: build/completions/llmtop.zsh, dst: /usr/share/zsh/site-functions/_llmtop, packager: rpm }

checksum:
  name_template: checksums.txt

snapshot:
  version_template: "{{ .Version }}-{{ .ShortCommit }}"

changelog:
  disable: true

# The files are left in dist/, for whoever publishes them.
release:
  disable: true
