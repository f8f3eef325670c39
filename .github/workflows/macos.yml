name: macOS

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  apple:
    runs-on: macos-26
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - name: Choose Xcode 26, whose errors the bridge can tell apart
        run: sudo xcode-select --switch "$(find /Applications -maxdepth 1 -name 'Xcode_26*.app' | sort -V | tail -n 1)"
      - run: rustup update stable
      - name: Build with FoundationModels, and test on the embedded engine
        run: make test
      - name: Load the framework, and say whether this runner has the model
        run: |
          target/release/groundfloor doctor --model smollm2-135m | tee doctor.txt
          if grep -q 'this build lacks it' doctor.txt; then exit 1; fi
      - name: Build as a Mac without the SDK does
        run: make build APPLE=
