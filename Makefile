VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
IMAGE ?= flyte-elastic
ARCH = $(or $(GOARCH),$(shell go env GOARCH))
BUILD = go build -ldflags '-X github.com/flyte-elastic/flyte-elastic/go/version.stamped=$(VERSION)'

# The image has no C library, and with one setting all builds share one cache. Only the race detector needs cgo.
export CGO_ENABLED = 0

.DEFAULT_GOAL := help

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: build
build: ## Build the programs into bin/
	$(BUILD) -o bin/ ./cmd/...

.PHONY: image
image: ## Write the image IMAGE:VERSION, for GOARCH, to bin/flyte-elastic-image.tar; needs only Go
	GOOS=linux GOARCH=$(ARCH) $(BUILD) -o bin/linux-$(ARCH)/ ./cmd/...
	GOOS= GOARCH= go run ./boilerplate/image/write -name '$(IMAGE):$(VERSION)' -programs bin/linux-$(ARCH) -arch $(ARCH)

.PHONY: test
test: ## Run the tests that need only Go
	go test ./...

.PHONY: simulate
simulate: ## Hold the verdict to FAULTS simulated faults, or print what one SEED does
	go test ./go/plugin -run 'TestSimulation$$' -count 1 -v -timeout 0 -faults $(or $(FAULTS),100000) -seed $(or $(SEED),0)

.PHONY: golden
golden: ## Rewrite testdata/golden from the code
	go test ./go/internal/launch/render ./go/cli -update

.PHONY: fuzz
fuzz: ## Fuzz each parser for FUZZTIME
	boilerplate/fuzz.sh $(or $(FUZZTIME),30s)

.PHONY: generate
generate: ## Regenerate mocks/
	go generate ./mocks

include boilerplate/verify.mk boilerplate/cluster.mk boilerplate/loopback.mk
