PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PACKAGES := bus collector operations dashboard demo cli djangoapp

.PHONY: demo example test check bench chaos fuzz screenshots

demo: .venv/.runtime
	"$(BIN)/buslens" demo $(ARGS)

example: .venv/.dev
	"$(BIN)/python" examples/run.py $(NAME) $(ARGS)

# Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile the source anew.
# Much of a test's time goes on waiting for leases and restarts, so two cores keep four workers going.
test: .venv/.dev
	"$(BIN)/python" -m compileall -q $(PACKAGES) benchmarks chaos
	"$(BIN)/pytest" -n 4 --dist worksteal $(ARGS)

# mypy and import-linter cannot follow an editable install, so they look through a link.
check: .venv/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	mkdir -p .venv/types && ln -sfn ../.. .venv/types/buslens
	cd .venv/types && "$(BIN)/mypy" --strict $(PACKAGES:%=-p buslens.%)
	cd .venv/types && "$(BIN)/lint-imports" --config ../../pyproject.toml

# The peers live in an environment of their own, so they never become dependencies.
bench: .venv/.dev .venv/peers/.installed
	"$(BIN)/python" -m benchmarks --peers .venv/peers/bin/python $(ARGS)

chaos: .venv/.dev
	"$(BIN)/python" -m chaos $(ARGS)

fuzz: .venv/.dev
	"$(BIN)/pip" install --quiet atheris
	cd tests && "$(BIN)/python" -m inputs.fuzz $(NAME) $(ARGS)

screenshots: .venv/.dev
	cd tests && "$(BIN)/python" -m browser.screenshots ../docs/images

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Buslens needs Python 3.11 or newer: make PYTHON=python3.11 $(MAKECMDGOALS)")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | .venv/pyvenv.cfg
	"$(BIN)/pip" install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | .venv/pyvenv.cfg
	"$(BIN)/pip" install --quiet --editable '.[dev]'
	touch $@ .venv/.runtime

.venv/peers/.installed: benchmarks/peers.txt | .venv/pyvenv.cfg
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/pip install --quiet --requirement $<
	touch $@
