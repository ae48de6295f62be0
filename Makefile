# The race detector needs cgo and a C compiler.
RACE := $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v $$(go env CC) >/dev/null && echo -race)
PACKAGES ?= ./...

.PHONY: demo build static test lint cross lab lab-all recordings bench ratios bench-ram ptx spirv gpu-check release release-check soak

build:
	CGO_ENABLED=0 go build -o llmtop ./cmd/llmtop

static:
	CGO_ENABLED=0 go build -tags static -o llmtop ./cmd/llmtop

# One package at a time, so that real servers do not starve each other. Never
# from the cache, which does not know of the servers or the llmtop binary.
test:
	go test $(RACE) -p 1 -count 1 -timeout 30m $(PACKAGES)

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

# Needs `make lab`.
demo:
	LLMTOP_RECORD_DEMO=1 go test ./test/history -count 1 -run TestRecordDemo

recordings:
	go test ./test/live -count 1 -run TestRecordedReplies -record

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

gpu-check:
	LLMTOP_REAL_GPU=1 go test -count 1 -v ./test/ceiling -run TestRealGPU

release:
	goreleaser release --snapshot --clean

release-check: release
	go test -tags release -count 1 -v ./test/release -skip Soak

soak:
	go test -tags release -count 1 -v -timeout 2h ./test/release -run Soak
