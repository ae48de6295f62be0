# The race detector needs cgo and a C compiler.
RACE := $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v $$(go env CC) >/dev/null && echo -race)
PACKAGES ?= ./...

.PHONY: demo frames build static test lint cross lab lab-all recordings bench ratios bench-ram ptx spirv gpu-check gpu-rehearsal release release-check soak vm

build:
	CGO_ENABLED=0 go build -o llmtop ./cmd/llmtop

static:
	CGO_ENABLED=0 go build -tags static -o llmtop ./cmd/llmtop

test:
	go run ./test/run $(RACE) $(PACKAGES)

# golangci-lint caches findings with their full paths. In a cache shared with
# another checkout those match no exclusion, and come back as failures.
lint:
	go vet $(PACKAGES)
	GOLANGCI_LINT_CACHE="$(CURDIR)/.cache/lint" golangci-lint run $(PACKAGES)

cross:
	for os in linux darwin; do for arch in amd64 arm64; do \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build ./... || exit; \
	done; done
	for arch in amd64 arm64; do CGO_ENABLED=0 GOOS=linux GOARCH=$$arch go build -tags static ./... || exit; done

lab:
	go run ./test/lab/install

lab-all:
	go run ./test/lab/install -all

# Needs `make lab`, python3 and dockerd, as root. The golden frames and the README's picture are of the demo.
demo:
	LLMTOP_RECORD_DEMO=1 go test ./test/history -count 1 -run TestRecordDemo
	$(MAKE) frames
	go run ./test/screen/picture

frames:
	go test ./internal/ui -count 1 -run TestGolden -update

recordings:
	go test ./test/live -count 1 -run TestRecordedReplies -record

# Real kills on systemd and cgroup v2. Needs root, `make lab`, qemu-system-x86 and mmdebstrap.
# SCENARIOS="unit-limit docker-oomd" runs only those. RECORD=NAME keeps the recordings in test/vm/testdata/NAME.
vm:
	go test ./test/vm -count 1 -v -timeout 2h -run InTheMachine -boot "$(CURDIR)/build/vm" -scenarios "$(SCENARIOS)" -record "$(RECORD)"

bench:
	go test -p 1 -run '^$$' -bench . -timeout 60m $(PACKAGES)

# Needs `make lab`, btop, gcc and dockerd; as root, on an idle machine.
ratios:
	go run ./test/ratios

bench-ram:
	go test ./internal/probe/ram -run '^$$' -bench AgainstOpenMP -benchtime 1x

ptx:
	go test ./cuda -run TestPTXMatchesSource -update

spirv:
	go test ./vulkan -run TestSPIRVMatchesSource -update

# See docs/reference/gpus.md. Each run has a folder of its own, with the output in report.txt.
LLAMA_SERVER ?= llama-server
GPU_CHECK_DIR := $(CURDIR)/build/gpu-check-$(shell date +%Y%m%d-%H%M%S)
gpu-check gpu-rehearsal: SHELL := bash
gpu-check gpu-rehearsal:
	mkdir -p "$(GPU_CHECK_DIR)"
	set -o pipefail; CGO_ENABLED=0 GOPROXY=off go test -count 1 -v -timeout 9m ./test/gpucheck \
		-out "$(GPU_CHECK_DIR)" -llama-server "$(if $(findstring /,$(LLAMA_SERVER)),$(abspath $(LLAMA_SERVER)),$(LLAMA_SERVER))" \
		$(if $(findstring rehearsal,$@),-rehearsal) 2>&1 | tee "$(GPU_CHECK_DIR)/report.txt"

release:
	goreleaser release --snapshot --clean

release-check: release
	go test -tags release -count 1 -v ./test/release -skip Soak

soak:
	go test -tags release -count 1 -v -timeout 2h ./test/release -run Soak
