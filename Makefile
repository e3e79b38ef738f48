PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
VENV ?= .venv
WHICH ?= -m 'not slow'
BIN = $(VENV)/bin
PROTOS = $(wildcard protos/vendsight/protos/v1/*.proto)
# Stubs refuse a runtime older than their generator, so the oldest that runs on Python 3.14 makes them.
GENERATOR = .venv-stubs
PROTOC = PATH="$(GENERATOR)/bin:$$PATH" python -m grpc_tools.protoc -I protos

.PHONY: install demo test test-all lint stubs check-stubs

install: $(VENV)/.installed

demo: install
	$(BIN)/vendsight demo

# A core for each worker: several torch processes that each spin on every core crawl.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(WHICH)

test-all:
	$(MAKE) test WHICH=

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint

stubs: $(GENERATOR)/.installed
	$(PROTOC) $(foreach kind,python grpc_python mypy mypy_grpc,--$(kind)_out=$(or $(OUT),protos)) $(PROTOS)

check-stubs:
	out=$$(mktemp -d) && $(MAKE) stubs OUT=$$out && \
	diff -r -x '*.proto' -x __init__.py -x __pycache__ $$out/vendsight protos/vendsight && rm -r $$out

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[edge,server,postgres,trainer,dev]'
	touch $@

$(GENERATOR)/.installed:
	$(PYTHON) -m venv $(GENERATOR)
	$(GENERATOR)/bin/pip install --quiet grpcio-tools==1.75.1 mypy-protobuf==5.1.0 protobuf==6.33.6
	touch $@
