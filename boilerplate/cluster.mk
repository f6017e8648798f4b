# Targets that start the local cluster. They need Linux, root, and micromamba, mamba or conda.

# The scenarios take turns by themselves, as the CPUs allow.
E2E = go test -tags e2e -count 1 -parallel 500 -v ./test/e2e

# The releases that the tests upgrade from, and of which the benchmarks take the last. They are built from git's history.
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

REGROUP = { go test -C $(1) ./go/inpod -run '^$$' -bench . -benchtime 20x >>$(2) || { cat $(2); exit 1; }; }

.PHONY: bench-regroup
bench-regroup: $(LAST_RELEASE)/.built ## Time one coordinator that regroups thousands of members, and the last release's; needs only Go and Linux
	@mkdir -p bin
	rm -f bin/regroup.txt bin/regroup-released.txt
	for turn in 1 2 3; do $(call REGROUP,$(LAST_RELEASE)/source,bin/regroup-released.txt) && $(call REGROUP,.,bin/regroup.txt); done
	go tool -modfile boilerplate/tools/go.mod benchstat released=bin/regroup-released.txt this=bin/regroup.txt

.PHONY: bench-faults
bench-faults: $(LAST_RELEASE)/.built ## Compare training under faults with stock and the last release, and redraw the plot; RESUME=1 keeps the finished runs
	$(if $(RESUME),,rm -rf $(CACHE)/results)
	mkdir -p $(CACHE)/results
	go run ./test/bench -released $(LAST_RELEASE) -results $(CACHE)/results $(or $(BENCHFLAGS),-plot docs/faults.png)

.PHONY: bench-load
bench-load: ## Run 200 tasks at once, with the race detector in propeller
	$(E2E) -timeout 1h -run TestManyTasksAtOnce -race-propeller
