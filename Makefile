GOLANGCI_LINT = go tool -modfile=tools/go.mod golangci-lint
SCRIPTS = .ci/run tools/apt-install $(addprefix interop/lab/,siwlab build-image init start) pcap-tests/record-nvme

.PHONY: build test race lint interop bench clean help

build: ## Build bin/iwarpd
	go build -o bin/iwarpd ./cmd/iwarpd

test: ## Run the tests; those that need a missing program skip
	go test ./...

race: ## Run the tests under the race detector
	go test -race ./...

lint: ## Check formatting, modules, go vet on every system, golangci-lint and shellcheck
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "not formatted: $$unformatted"; exit 1; }
	go mod tidy -diff
	go -C tools mod tidy -diff
	for target in linux/amd64 linux/arm64 linux/386 darwin/arm64 windows/amd64; do \
		GOOS=$${target%/*} GOARCH=$${target#*/} go vet ./... || { echo "go vet failed for $$target"; exit 1; }; \
	done
	$(GOLANGCI_LINT) run
	shellcheck $(SCRIPTS)

interop: ## Test against Linux's siw in a guest (Debian 12; root the first time); RUN=regexp selects
	interop/lab/siwlab build
	IWARP_REQUIRE_TOOLS=1 go test -count=1 -timeout=20m -v ./interop -guest -run='$(value RUN)' $(INTEROP_ARGS)

bench: build ## Measure beside iperf3, sockperf and UCX; BENCH_ARGS passes flags
	go run ./internal/cmd/compare $(BENCH_ARGS)

clean: ## Remove what was built here
	rm -rf bin lib

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "%-8s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
