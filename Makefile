GOLANGCI_LINT = go tool -modfile=tools/go.mod golangci-lint
SCRIPTS = .ci/run tools/apt-install tools/dist $(addprefix interop/lab/,siwlab build-image init start) \
	interop/testdata/cabi/install-conda pcap-tests/record-nvme
# Where conda-forge's libfabric goes; the user nobody must be able to read it.
CONDA = /tmp/iwarp-libfabric
FUZZTIME = 2m
STRICT_TEST = IWARP_REQUIRE_TOOLS=1 go test -count=1 -timeout=20m

.PHONY: build test race lint vuln interop programs shipping soak fuzz bench dist clean help

build: ## Build bin/iwarpd and, given a C compiler and rdma-core's headers, lib/ for `iwarpd run`
	go build -o bin/iwarpd ./cmd/iwarpd
	if $(MAKE) -s -C verbs/cabi OUT="$(CURDIR)/lib" headers; then $(MAKE) -s -C verbs/cabi OUT="$(CURDIR)/lib"; fi

test: ## Run the tests; those that need a missing program skip
	go test ./...

race: ## Run the tests under the race detector
	go test -race ./...

lint: ## Check formatting, modules, go vet on every system, golangci-lint and shellcheck
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "not formatted: $$unformatted"; exit 1; }
	go mod tidy -diff
	go -C tools mod tidy -diff
	go vet -tags cabi,man ./...
	for target in linux/386 darwin/arm64 windows/amd64; do \
		GOOS=$${target%/*} GOARCH=$${target#*/} go vet ./... || { echo "go vet failed for $$target"; exit 1; }; \
	done
	$(GOLANGCI_LINT) run
	shellcheck $(SCRIPTS)

vuln: ## Look the dependencies up in Go's database of vulnerabilities (needs the network)
	go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 ./...

interop: ## Test against Linux's siw in a guest (Debian 12; root the first time); RUN=regexp selects
	interop/lab/siwlab build
	$(STRICT_TEST) -v ./interop -guest -run='$(value RUN)' $(INTEROP_ARGS)

programs: ## Run Debian's RDMA programs through `iwarpd run` (root; needs micromamba); RUN=regexp selects
	interop/testdata/cabi/install-conda $(CONDA)
	$(STRICT_TEST) ./interop -programs -programs.conda=$(CONDA) -run='TestPrograms/$(value RUN)'

shipping: ## Test the Debian package, go install, use as a library, and Windows under Wine
	$(STRICT_TEST) ./interop/shipping -shipping

soak: ## Hold 5,000 connections and churn 100,000 with faults, then look for leaks (some minutes)
	go test -count=1 -timeout=1h -v ./internal/soak -held=5000 -churned=100000

# Unless it is limited, shrinking one input can take a whole run.
fuzz: ## Run each fuzz target for FUZZTIME; a failing input lands in testdata/fuzz, as a seed
	grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ target; do \
		go test -run='^$$' -fuzz="^$$target\$$" -fuzztime=$(FUZZTIME) -fuzzminimizetime=20x "$$(dirname "$$file")" || exit 1; \
	done

bench: build ## Measure beside the peers (Linux); BENCH_ARGS passes flags, such as -only=sctp
	go run ./internal/cmd/compare $(BENCH_ARGS)

dist: ## Build the archives for Linux, macOS and Windows and the Debian package, in dist/
	tools/dist dist

clean: ## Remove what was built here
	rm -rf bin lib dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "%-9s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
