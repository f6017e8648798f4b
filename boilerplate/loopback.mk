# The runtime's tests with real torch agents and no cluster. They need Linux, and micromamba, mamba or conda.

# From the oldest torch to the newest, on which most tests run alone.
TORCHES ?= 2.4 2.8 2.13
torch-2.4 := python=3.9 pytorch-cpu=2.4.1
torch-2.8 := python=3.13 pytorch-cpu=2.8
torch-2.13 := python=3.11 pytorch-cpu=2.13.0 flytekit=1.16.2 accelerate lightning=2.6 transformers=5.17
TORCH_FOLDERS := $(TORCHES:%=$(CACHE)/loopback/torch-%)

$(CACHE)/loopback/%/bin/torchrun:
	CONDA_PKGS_DIRS=$(CACHE)/packages $(CONDA) create --yes --quiet --prefix $(CACHE)/loopback/$* --override-channels --channel conda-forge $($*)

.PHONY: loopback
loopback: $(TORCH_FOLDERS:%=%/bin/torchrun) ## Run the runtime's tests on each of TORCHES, or those that match RUN
	go test -tags e2e -count 1 -timeout 30m -v ./e2e/loopback -run '$(RUN)' -environments '$(TORCH_FOLDERS)'
