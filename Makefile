SUITE ?= quick
OUT ?= results/$(basename $(notdir $(SUITE)))
PORT ?= 5000
IMAGE ?= tissuebench
ENGINE ?= $(or $(TISSUEBENCH_ENGINE),$(if $(shell command -v podman),podman,docker))
export SUITE OUT DATA

BIN := .venv/bin
EXTRAS ?= dev
READY := .venv/.ready-$(EXTRAS)
UV_VERSION := 0.14.1
LOCAL_UV := build/uv/bin/uv
UV := $(or $(shell command -v uv),$(LOCAL_UV))
PYTHON_VERSION := $(shell cat .python-version)
WRITE_LEADERBOARD = $(BIN)/python -m tissuebench.harness.cli.leaderboard_docs "$$OUT" $(MERGE)
PACKAGES := datasets harness methods metrics reports

.PHONY: bench test test-slow test-gpu lint test-faults test-containers speed peers leaderboard leaderboard-docs ui image docker-bench reproduce setup install constraints

bench: $(READY)  ## Run SUITE, a built-in name or a YAML file, into OUT. ARGS adds flags.
	$(BIN)/tissuebench run "$$SUITE" $(if $(filter file,$(origin OUT)),,--out "$$OUT") $(ARGS)

# On the tests' small inputs, Numba would spend longer compiling scanpy's functions than running them.
test test-slow: export NUMBA_DISABLE_JIT = 1
test: MARKERS = not slow
test-slow: MARKERS = slow
test test-slow: $(READY)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m "$(MARKERS)" $(ARGS)

test-gpu: $(READY)  ## The networks on a GPU, alone and through Ray. It fails without a usable GPU.
	$(BIN)/python -c "import torch; torch.ones(1).cuda()"
	$(BIN)/pytest -m gpu $(ARGS)

test-faults: $(READY)  ## Kill a run of 500 trials ten times, and stop MLflow's server during a run
	$(BIN)/pytest tests/harness/long_faults.py $(ARGS)

test-containers: $(READY) image
	TISSUEBENCH_ENGINE=$(ENGINE) TISSUEBENCH_TEST_IMAGE=$(IMAGE) $(BIN)/pytest tests/docker/containers.py $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/types/tissuebench
	for name in $(PACKAGES); do ln -sfn ../../../$$name build/types/tissuebench/$$name; done
	ln -sfn ../../../harness/api/__init__.py build/types/tissuebench/__init__.py
	$(BIN)/mypy -p tissuebench
	PYTHONPATH=build/types $(BIN)/lint-imports --no-logo

speed: build/peers  ## Time the methods, readers, metrics and the report, beside the published packages
	PYTHONPATH=build/peers $(BIN)/python tests/speed $(ARGS)

peers: build/peers  ## Compare the ports with their authors' packages
	PYTHONPATH=build/peers $(BIN)/pytest tests/methods/test_peers.py $(ARGS)

build/peers: tests/peers.txt $(READY) | $(UV)
	$(UV) pip install --quiet --python .venv --upgrade --no-deps --target $@ --requirements $<
	touch $@

# The exit status 1 stands for failed trials, which are part of the leaderboard.
leaderboard leaderboard-docs: SUITE = standard
leaderboard: $(READY)  ## Run the suite `standard` into OUT, on the local copies in DATA if set, and then `leaderboard-docs`
	$(BIN)/tissuebench run standard --out "$$OUT" $(if $(DATA),--data-root "$$DATA") $(ARGS) || test $$? = 1
	$(WRITE_LEADERBOARD)

leaderboard-docs: $(READY)  ## Rewrite the leaderboard in README.md and docs/ from OUT, and from the runs in MERGE
	$(WRITE_LEADERBOARD)

ui: $(READY)  ## Serve the MLflow runs of OUT on loopback
	$(BIN)/tissuebench ui "$$OUT" --port $(PORT)

reproduce: $(READY)  ## Compute the results in OUT again, and compare. ARGS=--container does so in the image.
	$(BIN)/tissuebench reproduce "$$OUT" $(ARGS)

image:  ## Build IMAGE with Docker or Podman. BASE_IMAGE and TORCH_INDEX are the Dockerfile's arguments.
	$(ENGINE) build --file docker/Dockerfile --tag $(IMAGE) \
		$(foreach name,BASE_IMAGE TORCH_INDEX,$(if $($(name)),--build-arg $(name)=$($(name)))) .

docker-bench:  ## `bench` in the image. It mounts this directory and DATA read-only, and writes to OUT as the calling user.
	@$(ENGINE) image inspect $(IMAGE) > /dev/null 2>&1 || $(MAKE) image
	ENGINE=$(ENGINE) IMAGE=$(IMAGE) docker/bench $(ARGS)

setup: $(READY)  ## Create .venv. EXTRAS=dev,scanorama adds Scanorama, which needs a C++ compiler.

install: | $(UV)  ## Install the command `tissuebench` for this user, outside the checkout
	$(UV) tool install --python $(PYTHON_VERSION) --constraints constraints.txt --reinstall-package tissuebench .

constraints: | $(UV)  ## Pin the latest versions that pyproject.toml allows
	$(UV) pip compile --quiet --python $(PYTHON_VERSION) --upgrade --all-extras --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml

# uv finds or downloads the interpreter. A .venv of another Python version is replaced.
$(READY): pyproject.toml constraints.txt .python-version | $(UV)
	test -d .venv/lib/python$(PYTHON_VERSION) -a -x $(BIN)/python || $(UV) venv --quiet --clear --python $(PYTHON_VERSION) .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --constraints constraints.txt --editable '.[$(EXTRAS)]'
	touch $@

# pip runs in /, because in the checkout pyenv's python3 fails unless pyenv has the version in .python-version.
$(LOCAL_UV):
	(cd / && python3 -m pip install --quiet --only-binary uv --upgrade --target "$(CURDIR)/build/uv" uv==$(UV_VERSION)) \
		|| curl -LsSf https://astral.sh/uv/$(UV_VERSION)/install.sh | UV_UNMANAGED_INSTALL="$(CURDIR)/$(@D)" sh
	test -x $@
