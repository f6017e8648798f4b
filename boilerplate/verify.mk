# Static checks. Their programs come from conda-forge, into the cache that the local cluster also uses.

CACHE := $(or $(FLYTE_ELASTIC_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/flyte-elastic)
LINTERS := golangci-lint=2.12.2 ruff=0.16.9 mypy=2.3.0 shellcheck=0.11.0
LINT := $(CACHE)/linters-$(firstword $(shell echo $(LINTERS) | cksum))/bin
CONDA = $(or $(firstword $(shell command -v micromamba || command -v mamba || command -v conda)),$(error this target needs one of micromamba, mamba or conda))

$(LINT)/golangci-lint:
	$(CONDA) create --yes --quiet --prefix $(dir $(LINT)) --override-channels --channel conda-forge $(LINTERS)

.PHONY: verify
verify: $(LINT)/golangci-lint ## Run all static checks
	go mod tidy -diff
	cat mocks/*.go | cksum | { read -r before; go generate ./mocks && test "$$before" = "$$(cat mocks/*.go | cksum)"; } || \
		{ echo 'mocks/ was out of date, and has been regenerated'; exit 1; }
	go vet -tags e2e ./...
	GOLANGCI_LINT_CACHE=$(CURDIR)/bin/lint-cache $(LINT)/golangci-lint run --config boilerplate/golangci.yml
	$(LINT)/ruff check --config boilerplate/ruff.toml .
	$(LINT)/ruff format --config boilerplate/ruff.toml --check .
	$(LINT)/mypy --config-file boilerplate/mypy.ini examples go/internal/launch/render python/*.py python/_flyte_elastic
	$(LINT)/shellcheck .ci/run boilerplate/*.sh config/*.sh
