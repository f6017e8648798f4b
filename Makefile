VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)

.DEFAULT_GOAL := help

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: build
build: ## Build flytepropeller and flyte-elastic into bin/
	go build -ldflags '-X github.com/flyte-elastic/flyte-elastic/internal/version.stamped=$(VERSION)' -o bin/ ./cmd/...

.PHONY: test
test: ## Run the tests that need only Go
	go test ./...

.PHONY: golden
golden: ## Rewrite testdata/golden from the code
	go test ./go/internal/render ./go/cli -update

.PHONY: fuzz
fuzz: ## Fuzz each parser for FUZZTIME
	boilerplate/fuzz.sh $(or $(FUZZTIME),30s)

.PHONY: generate
generate: ## Regenerate mocks/
	go generate ./mocks

include boilerplate/cluster.mk boilerplate/verify.mk
