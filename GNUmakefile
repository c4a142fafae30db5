# Builds that share -trimpath share one build cache, wherever the checkout is.
export GOFLAGS := $(shell go env GOFLAGS) -trimpath
export AWS_EC2_METADATA_DISABLED := true
export CHECKPOINT_DISABLE := 1

VERSION := $(shell sed -n 's/^const Release = "\(.*\)"/\1/p' internal/version/version.go)
PLUGIN_DIR ?= $(HOME)/.terraform.d/plugins
PLATFORM := $(shell go env GOOS)/$(shell go env GOARCH)
DIST_PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
IMAGE_PLATFORMS ?= linux/amd64 linux/arm64
RELEASE := go run -C tools/release . -root "$(CURDIR)" -version $(VERSION)
# With kustomize's support for Go plugins, which are never loaded, the linker would keep all unused code.
GO_BUILD := go build -ldflags=-s -tags kustomize_disable_go_plugin_support

LINT_VERSION := $(shell sed -n 's/.*golangci-lint\/v2 v\([0-9.]*\).*/\1/p' tools/lint/go.mod)
CONDA := $(firstword $(foreach client,micromamba mamba conda,$(shell command -v $(client))))
GOLANGCI_LINT ?= bin/tools/golangci-lint-$(LINT_VERSION)/bin/golangci-lint

.PHONY: test-faults dist image test-image test-examples build test test-unit test-race test-moto test-scheduler demo bench bench-cluster bench-day bench-scale bench-consolidation bench-growth bench-input lint lint-go lint-terraform generate generate-go generate-docs check-generated install

build: build-provider
	$(GO_BUILD) -o bin/joiner-sandbox ./sandbox/cmd/joiner-sandbox

# The provider finds the controller's image beside itself, in bin/controller-image.
.PHONY: build-provider
build-provider:
	$(GO_BUILD) -o bin/joiner ./controller/cmd/joiner
	$(GO_BUILD) -o bin/terraform-provider-joiner .
	$(RELEASE) -development bundle

# The longest packages start first, and the rest run beside them.
test: build
	bin/joiner-sandbox install
	JOINER_BIN_DIR=$(CURDIR)/bin go test -timeout 60m ./provider ./test/e2e ./...
	go test -C tools/release -count=1 ./...

# Under -short, sandboxtest skips each test that asks it for a server or a built program. Every test in SERVER_ONLY does,
# so leaving those packages out only saves linking them.
SERVER_ONLY := $(addprefix joiner.dev/joiner/,sandbox/cmd/joiner-sandbox sandbox/controlplane test/e2e test/examples test/image test/install test/upgrade)
TESTED = $(shell go list -e -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...)
test-unit:
	@go test -race -short -vet=off $(ARGS) $(filter-out $(SERVER_ONLY),$(TESTED))
	@go test -C tools/release -race -short -vet=off $(ARGS) ./...

# The end-to-end tests, with a controller that is built with the race detector. Each process writes its reports to a
# file of its own, so one fails the run even if that process is then killed, or no test notices anything.
RACE_DIR := $(CURDIR)/bin/race
test-race: build
	rm -rf $(RACE_DIR)/reports
	mkdir -p $(RACE_DIR)/reports
	go build -race -o $(RACE_DIR)/joiner ./controller/cmd/joiner
	cp -f bin/terraform-provider-joiner bin/joiner-sandbox $(RACE_DIR)
	JOINER_BIN_DIR=$(RACE_DIR) GORACE="log_path=$(RACE_DIR)/reports/race atexit_sleep_ms=0" \
		go test -count=1 -timeout 90m ./test/e2e -parallel 4 $(ARGS); status=$$?; \
	if [ -n "$$(ls $(RACE_DIR)/reports)" ]; then \
		cat $(RACE_DIR)/reports/*; echo "The race detector wrote the reports in $(RACE_DIR)/reports."; exit 1; \
	fi; exit $$status

# The fault runs on many seeds, with three sandboxes at a time. SEED=7 SEEDS=1 repeats one; a failed seed's logs go to bin/faults.
SEED ?= 1
SEEDS ?= 20
test-faults: build
	mkdir -p bin/faults
	JOINER_BIN_DIR=$(CURDIR)/bin go test -v -count=1 -timeout 0 -parallel 3 -artifacts -outputdir $(CURDIR)/bin/faults \
		./test/faults -run Survives -seed $(SEED) -seeds $(SEEDS)

# Random days with faults in the virtual cluster, with every write checked. SEED=7 DAYS=1 repeats one.
DAYS ?= 1000
.PHONY: test-days
test-days:
	go test -v -count=1 -timeout 0 ./internal/replay/virtual -run RandomDays -seed $(SEED) -seeds $(DAYS)

# Runs each fuzz test whose name matches FUZZ for FUZZTIME. An input that fails is written to its package's testdata/fuzz.
FUZZ ?= .
FUZZTIME ?= 1m
.PHONY: fuzz
fuzz:
	tools/fuzz '$(FUZZ)' $(FUZZTIME)

# Judges random plans and moves with kube-scheduler's filter plugins, in a module of its own. ARGS='-seeds 5000' checks more.
test-scheduler:
	go test -C test/kubescheduler -vet=off -timeout 60m . $(ARGS)

# Compares Joiner with nodeadm, AWS's tables of limits and IAM's reference, in a module of its own. Needs npm.
# JOINER_TEST_NODEADM may name a nodeadm that has `config dump`, to judge merging too.
.PHONY: test-judges
test-judges: test/judges/node_modules/.package-lock.json
	go test -C test/judges -vet=off -count=1 -timeout 30m . $(ARGS)

test/judges/node_modules/.package-lock.json: test/judges/package-lock.json
	cd test/judges && npm ci --ignore-scripts --no-audit --no-fund

# Runs both AWS layers against moto, a second implementation of AWS. Needs a conda client.
test-moto:
	JOINER_TEST_MOTO=1 go test -count=1 -run TestAgainstMoto ./test/awslayer

# Applies and destroys each example in a sandbox of its own.
test-examples: build
	JOINER_BIN_DIR=$(CURDIR)/bin JOINER_TEST_EXAMPLES=1 go test -count=1 -timeout 30m ./test/examples
	JOINER_BIN_DIR=$(CURDIR)/bin JOINER_TEST_EXAMPLES=1 go test -count=1 -timeout 30m -run TestEveryExample ./test/upgrade
	JOINER_BIN_DIR=$(CURDIR)/bin JOINER_TEST_EXAMPLES=1 go test -count=1 -timeout 30m ./provider/takeover -run EKSModule

# Hands a cluster from Karpenter's real controller to Joiner and back. KARPENTER names a binary of 1.14.1, built outside the
# checkout. As released, it serves metrics and health on every interface.
.PHONY: test-karpenter
test-karpenter: build
	@test -n "$(KARPENTER)" || { echo "Name a binary of Karpenter's AWS controller, as in: make test-karpenter KARPENTER=PATH"; exit 1; }
	JOINER_BIN_DIR=$(CURDIR)/bin JOINER_TEST_KARPENTER=$(abspath $(KARPENTER)) JOINER_TEST_EXAMPLES=1 \
		go test -count=1 -timeout 30m ./provider/takeover -run 'RealKarpenter|EKSModule' $(ARGS)

# A real kubelet pulls and runs the image that an installed provider has pushed. Needs root, cgroup v1, containerd, runc and a conda client.
test-image: build
	$(MAKE) install PLUGIN_DIR=$(CURDIR)/bin/home/.terraform.d/plugins
	JOINER_BIN_DIR=$(CURDIR)/bin JOINER_TEST_HOME=$(CURDIR)/bin/home go test -count=1 -timeout 20m ./test/image

# Installs the last commit from git and from an archive as `make test` does, but as a release for both architectures.
.PHONY: test-release
test-release: build
	JOINER_BIN_DIR=$(CURDIR)/bin JOINER_TEST_RELEASE=1 go test -count=1 -timeout 60m -run TestOneApply ./test/install

# The first plan of each scenario, judged by an independent checker. ARGS=-h lists the options.
bench: build
	go run ./test/bench/plan $(ARGS)

# About 25 minutes on the sandbox, with the real scheduler. ARGS=-h lists the options.
bench-cluster: build
	go run ./test/bench/cluster $(ARGS)

# A working day on the sandbox, in about 28 minutes. Standard output gets only the figures, or with ARGS=-print the timeline.
# ARGS='-karpenter PATH' plays it beside Karpenter's controller, built outside the checkout; -kind ci is another day.
bench-day:
	@$(if $(filter -print --print -h,$(ARGS)),,$(MAKE) build >&2)
	@go run ./test/bench/day $(ARGS)

# The controller's memory, CPU and calls at 500 nodes and 10,000 pods. ARGS='-churn 1h' adds an hour of churn.
bench-scale: build
	go run ./test/bench/cluster -nodes 500 $(ARGS)

# The time and memory of simulate and convert on inputs at and past their limits.
bench-input: build
	JOINER_BIN_DIR=$(CURDIR)/bin go test -run '^$$' -bench . -benchtime 1x -timeout 30m ./test/bench/input

bench-consolidation:
	go test -run '^$$' -bench Consolidate -benchtime 3x ./internal/engine/solver

# Inputs whose cost could grow with the square of their size. Each runs alone, for a peak of its own.
bench-growth:
	for input in fit-nowhere at-limit fit-anywhere daemon-each anti-affine; do go test -run '^$$' -bench "Growth/$$input" -benchtime 1x ./internal/engine/solver || exit; done

demo: build
	bin/joiner-sandbox demo

lint: lint-go lint-terraform

lint-go: $(GOLANGCI_LINT)
	go vet ./...
	$(GOLANGCI_LINT) run ./...
	for module in tools/release test/judges test/kubescheduler; do \
		(cd $$module && go vet ./... && $(abspath $(GOLANGCI_LINT)) run ./...) || exit; \
	done

lint-terraform: build
	bin/joiner-sandbox tool -- tools/check-terraform

generate: generate-go generate-docs

generate-go: bin/tools/controller-gen
	PATH="$(CURDIR)/bin/tools:$$PATH" go generate ./...

generate-docs: build bin/tools/tfplugindocs
	bin/joiner-sandbox tool -- tools/generate-docs

# Compares the tree before and after, so it also works with uncommitted changes.
check-generated:
	@before=$$(tools/tree-state) && $(MAKE) generate && after=$$(tools/tree-state) && \
	if [ "$$before" != "$$after" ]; then \
		git diff --stat $$before $$after; echo "Generated files were stale; commit what 'make generate' wrote."; exit 1; \
	fi

# Both carry the image for amd64 and arm64. With DEV=1 they package what `make build` wrote, for this machine alone.
install: $(if $(DEV),build-provider)
	$(RELEASE) $(if $(DEV),-development) -platforms $(PLATFORM) -plugins "$(PLUGIN_DIR)" install

dist: $(if $(DEV),build-provider)
	$(RELEASE) $(if $(DEV),-development) -platforms "$(DIST_PLATFORMS)" dist

# Writes a tarball to dist/, or with IMAGE_REPOSITORY pushes there.
image:
	$(RELEASE) -platforms "$(IMAGE_PLATFORMS)" -push "$(IMAGE_REPOSITORY)" image

bin/tools/controller-gen bin/tools/tfplugindocs: tools/generate/go.mod
	go build -C tools/generate -ldflags=-s -o $(CURDIR)/bin/tools/ tool
	touch bin/tools/controller-gen bin/tools/tfplugindocs

bin/tools/golangci-lint-$(LINT_VERSION)/bin/golangci-lint:
ifneq ($(CONDA),)
	$(CONDA) create -q -y -p $(CURDIR)/bin/tools/golangci-lint-$(LINT_VERSION) --override-channels -c conda-forge golangci-lint=$(LINT_VERSION)
else
	go build -C tools/lint -ldflags=-s -o $(CURDIR)/$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint
endif
