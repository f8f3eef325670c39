# Everything uses the release profile, so that llama.cpp is compiled once.
#   make run ARGS="--window 4096"     flags for `groundfloor serve`
#   make run FEATURES=cuda            or vulkan

SHELL := /bin/bash
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
VENV := $(TARGET)/venv
# Apple's model needs a whole Xcode with the macOS 26 SDK, and a binary that links it starts only on macOS 26.
APPLE := $(shell xcodebuild -version >/dev/null 2>&1 && [ "$$(xcrun --sdk macosx --show-sdk-version | cut -d . -f 1)" -ge 26 ] \
	&& [ "$$(sw_vers -productVersion | cut -d . -f 1)" -ge 26 ] && echo apple)
CARGO_FLAGS := --release --locked --workspace $(addprefix --features groundfloor/,$(FEATURES) $(APPLE))

# A Rust that scripts/setup has just installed is not on the caller's path yet.
export PATH := $(PATH):$(or $(CARGO_HOME),$(HOME)/.cargo)/bin
export GROUNDFLOOR_BIN := $(TARGET)/release/groundfloor

.PHONY: run build test lint bench calibration ratchet archive arm setup venv node
.NOTPARALLEL:

run: build
	"$(GROUNDFLOOR_BIN)" serve $(ARGS)

build: setup
	cargo build $(CARGO_FLAGS)

# `cargo test` also builds the binary that the client tests start.
test: setup venv node
	cargo test $(CARGO_FLAGS)
	"$(VENV)/bin/pytest" tests/clients training $(if $(wildcard bench/requirements.txt),bench)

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

archive: setup
	scripts/archive $(addprefix --features ,$(FEATURES))

arm: setup
	@scripts/setup arm
	scripts/check-arm

calibration: build venv
	calibration/fit "$(VENV)/bin/python" "$(TARGET)/calibration"

ratchet: setup
	rm -f crates/groundfloor/tests/stored/ratchet/journal
	RECORD=1 cargo test $(CARGO_FLAGS) --test stored ratchet

setup:
	@scripts/setup build

node:
	@scripts/setup node
	@cd tests/clients/node && { [ node_modules -nt package.json ] || npm install --silent --no-package-lock --no-audit --no-fund; }

venv:
	@scripts/setup python
	@scripts/venv "$(VENV)"
