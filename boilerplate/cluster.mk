# Targets that start the local cluster. They need Linux, root, and micromamba, mamba or conda.

# The scenarios take turns by themselves, as the CPUs allow.
E2E = go test -tags e2e -count 1 -parallel 500 -v ./test/e2e

# The releases that the tests upgrade from, and of which the benchmark takes the first. They are built from git's history.
FIRST_RELEASE = $(CACHE)/releases/b5ab77c
LAST_RELEASE = $(CACHE)/releases/1a317f6

$(CACHE)/releases/%/.built:
	mkdir -p $(@D)/source
	git archive --output $(@D)/source.tar $*
	tar -x -f $(@D)/source.tar -C $(@D)/source
	go build -C $(@D)/source -o $(@D)/ ./cmd/...
	touch $@

.PHONY: demo
demo: ## Train on a local cluster, through an eviction
	@go run ./test/demo

.PHONY: smoke
smoke: ## Run a few end-to-end scenarios
	$(E2E) -timeout 30m -short

.PHONY: e2e
e2e: $(FIRST_RELEASE)/.built $(LAST_RELEASE)/.built ## Run all end-to-end scenarios, or those that match RUN; RESUME=1 skips those that passed
	$(if $(RESUME),,rm -rf $(CACHE)/passed)
	mkdir -p $(CACHE)/passed
	$(E2E) -timeout 3h -run '$(RUN)' -first-release $(FIRST_RELEASE) -last-release $(LAST_RELEASE) -passed $(CACHE)/passed $(E2EFLAGS)

.PHONY: bench
bench: ## Compare the control loop with the stock plugin's; needs only Go
	@mkdir -p bin
	go test ./go/plugin -run '^$$' -bench . -benchmem -count 6 >bin/bench.txt || { cat bin/bench.txt; exit 1; }
	go tool -modfile boilerplate/tools/go.mod benchstat -col '/plugin@(stock elastic)' bin/bench.txt

.PHONY: bench-regroup
bench-regroup: ## Time one coordinator that regroups thousands of members; needs only Go and Linux
	@mkdir -p bin
	go test ./go/inpod -run '^$$' -bench . -benchtime 20x -count 6 >bin/regroup.txt || { cat bin/regroup.txt; exit 1; }
	go tool -modfile boilerplate/tools/go.mod benchstat bin/regroup.txt

.PHONY: bench-faults
bench-faults: $(FIRST_RELEASE)/.built ## Compare training under faults with stock and the release before the runtime, and redraw the plot
	go run ./test/bench -released $(FIRST_RELEASE) $(or $(BENCHFLAGS),-plot docs/faults.png)

.PHONY: bench-load
bench-load: ## Run 200 tasks at once, with the race detector in propeller
	$(E2E) -timeout 1h -run TestManyTasksAtOnce -race-propeller
