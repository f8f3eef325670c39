# Everything uses the release profile, so that llama.cpp is compiled once.
#   make run ARGS="--window 4096"     flags for `groundfloor serve`
#   make run FEATURES=cuda            or vulkan

SHELL := /bin/bash
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
VENV := $(TARGET)/venv
CARGO_FLAGS := --release --locked --workspace $(if $(FEATURES),--features $(FEATURES))

# A Rust that scripts/setup has just installed is not on the caller's path yet.
export PATH := $(PATH):$(or $(CARGO_HOME),$(HOME)/.cargo)/bin
export GROUNDFLOOR_BIN := $(TARGET)/release/groundfloor

.PHONY: run build test lint bench calibration setup venv
.NOTPARALLEL:

run: build
	"$(GROUNDFLOOR_BIN)" serve $(ARGS)

build: setup
	cargo build $(CARGO_FLAGS)

# `cargo test` also builds the binary that the client tests start.
test: setup venv
	cargo test $(CARGO_FLAGS)
	"$(VENV)/bin/pytest" tests/clients $(if $(wildcard bench/requirements.txt),bench)

lint: setup venv
	@scripts/setup lint
	cargo fmt --all --check
	cargo clippy $(CARGO_FLAGS) --all-targets -- -D warnings
	"$(VENV)/bin/ruff" format --check
	"$(VENV)/bin/ruff" check
	"$(VENV)/bin/mypy"

bench: build
	@scripts/setup python
	bench/published

calibration: build venv
	calibration/fit "$(VENV)/bin/python" "$(TARGET)/calibration"

setup:
	@scripts/setup build

venv:
	@scripts/setup python
	@scripts/venv "$(VENV)"
