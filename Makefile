# Each target installs what it needs into .venv, at the versions in constraints.txt.

SUPPORTED := import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for python in python3 python3.15 python3.14 python3.13 python3.12 python3.11; \
	do $$python -c '$(SUPPORTED)' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: help run test test-vm faults fuzz lint bench lock clean FORCE

help:  ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1:\2/p' Makefile | awk -F: '{printf "%-14s%s\n", $$1, $$2}'

run: .venv/.runtime  ## Serve a sample two-socket node; ARGS go to numaledger demo
	$(BIN)/numaledger demo $(ARGS)

test: .venv/.development  ## Run the tests; ARGS go to pytest
	$(BIN)/python -m pytest $(ARGS)

test-vm: .venv/.development  ## Run the agent in a VM with two NUMA nodes; ARGS go to pytest
	bash .ci/cluster-programs vm
	$(BIN)/python -m tests.cluster.vm $(or $(ARGS),tests/kube/vm_job.py)

faults: .venv/.development  ## Run the fault tests on 20 seeds, or on SOAK=N
	SOAK=$(or $(SOAK),20) $(BIN)/python -m pytest tests/faults $(ARGS)

fuzz: .venv/.development  ## Fuzz each parser with atheris for 60 seconds, or for SOAK=N
	$(INSTALL) --constraint constraints.txt --editable '.[fuzz]'
	SOAK=$(or $(SOAK),60) $(BIN)/python -m pytest tests/fuzz $(ARGS)

lint: .venv/.development  ## Check style, types and imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict -p numaledger -p examples
	$(BIN)/lint-imports --no-logo

BENCH ?= storage million placement
bench: .venv/.development  ## Race the peers; BENCH='plans agent scheduler fleet features' for more
	@for name in $(BENCH); do $(BIN)/python -m benchmarks.$$name $(ARGS) && echo || exit; done

lock: $(BIN)/pip  ## Pin what pyproject.toml asks for; ARGS=--upgrade also moves the pins
	$(INSTALL) uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' --output-file constraints.txt $(ARGS)

clean:  ## Remove .venv, builds and caches
	rm -rf .venv build dist *.egg-info .hypothesis .*_cache
	find . -name __pycache__ -prune -exec rm -rf {} +

# A stamp is written last, so an install that was cut short runs again.
.venv/.runtime: PROJECT := .
.venv/.development: PROJECT := .[dev,bench,fleet,parquet]
.venv/.runtime .venv/.development: $(BIN)/pip pyproject.toml constraints.txt
	$(INSTALL) --constraint constraints.txt --editable '$(PROJECT)'
	@touch $@

# A .venv is made anew if it is unfinished, was made in another folder, or has lost its Python.
USABLE := $(shell grep -qF "$(CURDIR)/.venv/" $(BIN)/pip 2>/dev/null \
	&& $(BIN)/python -c 'import pip; $(SUPPORTED)' 2>/dev/null && echo yes)

# Debian and Ubuntu leave ensurepip out of Python. There, pip comes from the system's pip or from
# the distribution's wheel of it, which is unpacked into .venv and so needs no root.
$(BIN)/pip: $(if $(USABLE),,FORCE)
	@$(or $(PYTHON),false) -c '$(SUPPORTED)' || { \
		echo 'numaledger needs Python 3.11 or later. Install it, or add PYTHON=/path/to/python.'; \
		exit 1; } >&2
	rm -rf .venv && $(PYTHON) -m venv --without-pip .venv
	@{ $(BIN)/python -m ensurepip --default-pip \
		|| $(PYTHON) -m pip --python $(BIN)/python install pip \
		|| (cd .venv && apt-get download python3-pip-whl && dpkg-deb -x python3-pip-whl*.deb deb \
			&& bin/python "$$(echo deb/usr/share/python-wheels/pip-*.whl)/pip" install pip); \
	} >.venv/pip.log 2>&1 || { \
		echo 'This Python has no pip, and none could be fetched (see .venv/pip.log).'; \
		echo "On Debian or Ubuntu: sudo apt-get update && sudo apt-get install $$($(PYTHON) -c \
			'import sys; print("python3.%d-venv" % sys.version_info[1])')"; \
		exit 1; } >&2
