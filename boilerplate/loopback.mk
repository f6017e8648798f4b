# The runtime's tests with real torch agents and no cluster. They need Linux, and micromamba, mamba or conda, and one needs g++.

# From the oldest torch to the newest, on which most tests run alone.
TORCHES ?= 2.4 2.8 2.13
torch-2.4 := python=3.9 pytorch-cpu=2.4.1
torch-2.8 := python=3.13 pytorch-cpu=2.8
torch-2.13 := python=3.11 pytorch-cpu=2.13.0 flytekit=1.16.2 accelerate lightning=2.6 transformers=5.17 pytest ninja
TORCH_FOLDERS := $(TORCHES:%=$(CACHE)/loopback/torch-%)
NEWEST_TORCH := $(CACHE)/loopback/torch-2.13

# An environment is made anew unless an install of the same packages ran to its end.
.PHONY: FORCE
$(CACHE)/loopback/%/.installed: FORCE
	@test "$$(cat $@ 2>/dev/null)" = '$($*)' || { rm -rf $(@D) && \
		CONDA_PKGS_DIRS=$(CACHE)/packages $(CONDA) create --yes --quiet --prefix $(@D) --override-channels --channel conda-forge $($*) && \
		echo '$($*)' >$@; }

.PHONY: test-python
test-python: $(NEWEST_TORCH)/.installed ## Run the shim's unit tests
	cd python && $(NEWEST_TORCH)/bin/pytest -q

.PHONY: loopback
loopback: $(TORCH_FOLDERS:%=%/.installed) ## Run the runtime's tests on each of TORCHES, or those that match RUN; THOROUGH=1 adds the long ones
	go test -tags e2e -count 1 -timeout 3h -v ./test/loopback -run '$(RUN)' -environments '$(TORCH_FOLDERS)' $(if $(THOROUGH),-thorough)

.PHONY: bench-compiled
bench-compiled: $(NEWEST_TORCH)/.installed ## Measure the pause of a compiled model, whose spare has never compiled
	go test -tags e2e -count 3 -timeout 1h ./test/loopback -run '^$$' -bench . -benchtime 1x -environments $(NEWEST_TORCH)

.PHONY: gpu-tests
gpu-tests: ## Pack the tests for a machine with a GPU into bin/flyte-elastic-gpu-tests.tar.gz; needs only Go
	rm -rf bin/gpu-tests && mkdir -p bin/gpu-tests/tasks
	GOOS=linux go test -c -tags e2e -ldflags -s -o bin/gpu-tests/loopback ./test/loopback
	GOOS=linux $(BUILD) -o bin/gpu-tests/ ./cmd/flyte-elastic-runtime
	cp test/loopback/tasks/*.py bin/gpu-tests/tasks/
	cp boilerplate/gpu-tests.sh bin/gpu-tests/run
	tar -cz -f bin/flyte-elastic-gpu-tests.tar.gz -C bin gpu-tests
