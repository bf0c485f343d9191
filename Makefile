# Every target sets up what it needs: a virtual environment in .venv, and builds in build/.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check
export PATH := $(abspath $(BIN)):$(PATH)

SOURCES := $(shell find core include bridge build_support python -type f -not -name '*.pyc')
C_FILES := $(shell find core include bridge tests examples bench -name '*.[ch]' -o -name '*.cpp')
INSTALLED := build/installed
# A wheel has a bridge for each of these.
TORCH_VERSIONS := 2.11 2.12 2.13 2.14 2.15 2.16
NEWEST_TORCH := $(lastword $(TORCH_VERSIONS))

.PHONY: demo test test-core test-host test-xla-cpu test-slow test-padding test-strict-neuron test-strict-tpu test-compile-chips test-check-chips test-collectives test-torchtitan conformance bench bench-products bench-scaling bench-distributed bench-emulation \
	bench-importing bench-replay bench-layers bench-operators bench-padding bench-perplexity fuzz fuzz-sanitized fuzz-compiled fuzz-parsers soak test-kills test-install \
	test-allocations test-arm wheel test-versions test-libraries test-architectures lint format clean

demo: $(INSTALLED)
	$(BIN)/python examples/demo.py

test: test-core test-host test-xla-cpu

# The C core, with no PyTorch. SANITIZE=address,undefined builds it with those.
CORE_BUILD := build/core$(if $(SANITIZE),-$(SANITIZE))
test-core: .venv/tools
	cmake -S . -B $(CORE_BUILD) -G Ninja -DPONTE_WERROR=ON -DPONTE_SANITIZE=$(SANITIZE)
	cmake --build $(CORE_BUILD)
	ctest --test-dir $(CORE_BUILD) --output-on-failure -j 2

# Fails each of the core's allocations in turn, with XLA's CPU plugin as the target.
test-allocations: test-core
	PONTE_CACHE_DIR=$(CORE_BUILD)/cache $(CORE_BUILD)/tests/core/test_out_of_memory \
		.venv/lib/*/site-packages/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so $(SEED)

# One suite, on each target that needs no hardware.
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal
test-host: $(INSTALLED)
	PONTE_TARGET=host $(PYTEST) -m 'not slow'

test-xla-cpu: $(INSTALLED)
	PONTE_TARGET=xla-cpu $(PYTEST) -m 'not slow and not compiles_long and not links'

test-slow: $(INSTALLED)
	PONTE_TARGET=host $(PYTEST) -m slow
	PONTE_TARGET=xla-cpu $(PYTEST) -m 'slow or compiles_long'

# Collectives as programs: on ranks that are threads, and on processes with a strict plugin each.
LINKED_TESTS := tests/distributed/test_linked_*.py
test-collectives: $(INSTALLED)
	PONTE_TARGET=xla-cpu $(PYTEST) $(LINKED_TESTS) tests/pjrt/test_jobs.py $(ARGS)

test-padding: $(INSTALLED)
	PONTE_TARGET=xla-cpu PADDING_SEED=$(or $(SEED),1) $(PYTEST) -m 'not slow and not compiles_long' tests/ops

# The suite, or what ARGS names, on a plugin that refuses what that vendor refuses.
test-strict-neuron test-strict-tpu: test-strict-%: $(INSTALLED)
	plugin=$$(PYTHONPATH=tests/pjrt $(BIN)/python -m strict $* build/strict) && \
		PONTE_TARGET=$$plugin STRICT_VENDOR=$* $(PYTEST) -m 'not slow and not compiles_long' $(ARGS)

# For the interpreter PYTHON. Only PyTorch's headers and libraries are needed, not its dependencies.
TORCH_FOLDERS := $(TORCH_VERSIONS:%=$(abspath build/torch)/%/torch)
wheel: $(TORCH_FOLDERS)
	uv build --quiet --wheel --python $(PYTHON) --config-setting=build-dir='build/wheel/{cache_tag}' \
		--config-setting=cmake.define.PONTE_TORCH_FOLDERS="$(subst $() ,;,$(TORCH_FOLDERS))"

$(abspath build/torch)/%/torch: | .venv/tools
	uv pip install --quiet --no-deps --target $(@D) "torch==$*.*"

test-versions: wheel
	tag=$$($(BIN)/python -c 'import sys; print("cp%d%d" % sys.version_info[:2])'); \
	for version in $(or $(VERSIONS),$(firstword $(TORCH_VERSIONS)) $(NEWEST_TORCH)); do \
		tests/beside_torch.sh dist/*-$$tag-*.whl $$version $(or $(TARGETS),host) || exit; \
	done

# An environment with the newest PyTorch and the newest release of each library, updated at each use.
LIBRARIES := build/libraries/bin
.PHONY: newest-libraries
newest-libraries: .venv/tools
	uv venv --quiet --allow-existing --python $(BIN)/python build/libraries
	uv pip install --quiet --python $(LIBRARIES)/python --upgrade "torch==$(NEWEST_TORCH).*" \
		--requirements requirements-libraries.txt pytest scikit-build-core xla-cpu-pjrt
	uv pip install --quiet --python $(LIBRARIES)/python --no-build-isolation --reinstall-package torch-ponte . \
		--config-setting=build-dir=build/libraries/cmake \
		--config-setting=cmake.define.PONTE_WERROR=$(if $(CI),ON,OFF)

test-libraries: newest-libraries
	$(LIBRARIES)/python -m pytest tests/libraries $(ARGS)

# Its pins differ from the other libraries', so its packages lie apart. It cannot use tokenizers 1.
test-torchtitan: newest-libraries
	uv pip install --quiet --python $(LIBRARIES)/python --upgrade --compile-bytecode --target build/torchtitan \
		"torch==$(NEWEST_TORCH).*" torchtitan "tokenizers<1"
	TITAN_PACKAGES=$(abspath build/torchtitan) $(LIBRARIES)/python -m pytest tests/titan $(ARGS)

test-architectures: newest-libraries
	PYTHONPATH=tests $(LIBRARIES)/python -m architectures $(ARGS)

# Compiles the graphs of the operator sweep and of the models for real chips, with no chip. It goes on
# where it stopped. CHIPS=h100 chooses a chip, and ARGS="everyday 'linalg.*'" or ARGS="--sample 20" a part.
CHIPS ?= h100 tpu
test-compile-chips: $(INSTALLED) $(CHIPS:%=build/chips/%/installed)
	status=0; for chip in $(CHIPS); do \
		PYTHONPATH=tests:tests/models:tests/pjrt $(BIN)/python -m chips $$chip build/chips/$$chip $(ARGS) \
			|| status=1; \
	done; exit $$status

# `ponte check --compile` with the H100's real compiler, and the 70-billion-parameter Llama.
test-check-chips: $(INSTALLED) build/chips/h100/installed
	H100_PACKAGES=$(abspath build/chips/h100/packages) PONTE_TARGET=host $(BIN)/python -m pytest -s \
		tests/check/test_real_chips.py

# These are large, and stay out of .venv, where JAX and PONTE_TARGET=auto would find them.
INSTALL_APART = $(PIP) install --quiet --no-deps --upgrade --target $(@D)/packages
build/chips/h100/installed: | $(BIN)/python
	$(INSTALL_APART) jax-cuda13-pjrt==0.10.2 'nvidia-cuda-nvcc==13.0.*' 'nvidia-nvvm==13.0.*'
	touch $@

# Not every machine can have libtpu. Without it, the TPU is skipped aloud.
build/chips/tpu/installed: | $(BIN)/python
	-$(INSTALL_APART) libtpu && touch $@

# PyTorch's own test databases, and the tests of features and models, on both targets. It rewrites
# docs/support.md and the data behind `ponte ops`. NAMES="sort nn.LSTM" updates only those entries,
# and FEATURES=kernels only the features with that word.
CONFORMANCE := PYTHONPATH=tests PONTE_CACHE_DIR=$(abspath build/conformance-cache) \
	$(BIN)/python -m conformance
conformance: $(INSTALLED)
	set -f; for target in $(or $(TARGETS),host xla-cpu); do \
		export PONTE_TARGET=$$target; \
		$(if $(or $(NAMES),$(if $(FEATURES),,all)),$(CONFORMANCE) --record --quiet $(NAMES) || exit;) \
		$(if $(or $(FEATURES),$(if $(NAMES),,all)),$(CONFORMANCE).features $(FEATURES) || exit;) \
	done
	$(MAKE) $(INSTALLED)

# The peers are installed only for a run that names one. llama.cpp is built for this processor.
WITH_PEERS := PYTHONPATH=$(abspath build/peers/packages)
NAMED_PEERS = $(strip $(foreach name,llama onnxruntime openvino,$(findstring $(name),$(ARGS))))
build/peers/installed: requirements-peers.txt | .venv/tools
	$(INSTALL_APART) --no-binary llama-cpp-python --no-cache-dir -r requirements-peers.txt
	touch $@

bench: $(INSTALLED) $(if $(NAMED_PEERS),build/peers/installed)
	$(if $(NAMED_PEERS),$(WITH_PEERS)) $(BIN)/python bench/compare.py $(ARGS)

bench-perplexity: $(INSTALLED) build/peers/installed
	$(WITH_PEERS) $(BIN)/python bench/perplexity.py $(ARGS)

bench-operators: $(INSTALLED)
	$(BIN)/python bench/operators.py $(ARGS)

bench-distributed: $(INSTALLED)
	$(BIN)/torchrun --standalone --local-addr localhost --nproc-per-node $(or $(RANKS),2) bench/distributed.py $(ARGS)

bench-products bench-scaling bench-emulation bench-importing bench-replay bench-layers bench-padding: bench-%: $(INSTALLED)
	$(BIN)/python bench/$*.py

ENDURANCE := PYTHONPATH=tests $(BIN)/python -m endurance
fuzz: $(INSTALLED)
	$(ENDURANCE).fuzz $(ARGS)

# Python itself is not instrumented, so ASan is preloaded, with the C++ library whose throw it wraps.
fuzz-sanitized: .venv/torch .venv/tools
	$(PIP) install --quiet --no-build-isolation --no-deps --upgrade --target build/sanitized/site . \
		--config-settings=build-dir=build/sanitized --config-settings=install.strip=false \
		--config-settings=cmake.define.PONTE_SANITIZE=address,undefined
	LD_PRELOAD="$$(cc -print-file-name=libasan.so) $$(cc -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=build/sanitized/site:tests \
		$(BIN)/python -m endurance.fuzz $(ARGS)

fuzz-compiled: $(INSTALLED)
	COMPILED_PROGRAMS=200 COMPILED_ENTRIES=200 $(BIN)/python -m pytest tests/compile/test_sweeps.py

# With libFuzzer, so it needs clang.
fuzz-parsers: .venv/tools
	CC=clang cmake -S . -B build/fuzz -G Ninja -DPONTE_SANITIZE=address,undefined,fuzzer-no-link
	cmake --build build/fuzz --target fuzz_settings fuzz_disk_cache
	for parser in settings disk_cache; do \
		build/fuzz/tests/core/fuzz_$$parser -max_total_time=$(or $(SECONDS),60) -max_len=5000 \
			-artifact_prefix=build/fuzz/ || exit; \
	done

soak: $(INSTALLED)
	$(ENDURANCE).soak $(ARGS)

test-kills: $(INSTALLED)
	$(ENDURANCE).kills $(ARGS)

test-install: | $(BIN)/python
	tests/endurance/install.sh $(or $(TORCH),2.13.0) $(WAYS)

# The NEON and portable kernels, from another architecture.
test-arm: .venv/tools
	cmake -S . -B build/arm -G Ninja -DPONTE_WERROR=ON -DCMAKE_SYSTEM_NAME=Linux \
		-DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc \
		"-DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64;-L;/usr/aarch64-linux-gnu"
	cmake --build build/arm
	ctest --test-dir build/arm --output-on-failure -j 2

lint: .venv/linters $(INSTALLED)
	clang-format --dry-run --Werror $(C_FILES)
	ruff format --check .
	ruff check .
	mypy
	cmake -S . -B build/core -G Ninja -DPONTE_WERROR=ON
	find core tests examples -name '*.c' | xargs -n 4 -P "$$(nproc)" clang-tidy --quiet -p build/core
	find bridge -name '*.cpp' | xargs -n 1 -P "$$(nproc)" clang-tidy --quiet -p build/python

format: .venv/linters
	clang-format -i $(C_FILES)
	ruff format .

clean:
	rm -rf build

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/tools: requirements-dev.txt | .venv/torch
	$(PIP) install --quiet -r requirements-dev.txt
	touch $@

.venv/linters: requirements-lint.txt | $(BIN)/python
	$(PIP) install --quiet -r requirements-lint.txt
	touch $@

.venv/torch: | $(BIN)/python
	$(PIP) install --quiet torch==2.13.0
	touch $@

$(INSTALLED): .venv/torch .venv/tools pyproject.toml CMakeLists.txt $(SOURCES)
	@echo "Building Ponte; the first time takes a few minutes."
	$(PIP) install --quiet --no-build-isolation --no-deps . --config-settings=build-dir=build/python \
		--config-settings=cmake.define.PONTE_WERROR=$(if $(CI),ON,OFF)
	touch $@
