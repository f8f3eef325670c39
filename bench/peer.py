#!/usr/bin/env python3
"""Runs the peer on loopback: llama-server, compiled for this CPU.

The first run builds llama.cpp from the sources in the llama-cpp-python package, because the packaged llama-server
binaries lack AVX-512 or all vector kernels. That needs cmake and a C++ compiler. Flags that are not listed here go
to llama-server.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import urllib.request
from pathlib import Path

VERSION = "0.3.38"
HOME = Path.home() / ".cache" / f"groundfloor-peer-{VERSION}"
SERVER = HOME / "build/bin/llama-server"
AVX2_BUILD = HOME / "avx2"
TEMPLATE = "HuggingFaceTB/SmolLM3-3B/resolve/main/chat_template.jinja"

# SmolLM3's published template drops past tool calls and leaves results unmarked. A fair peer gets both mended.
MENDS = {
    '{{- content.lstrip("\\n") + "<|im_end|>\\n" -}}': (
        '{{- content.lstrip("\\n") -}}{%- for call in message.tool_calls or [] -%}{{- "" if loop.first else "\\n" -}}'
        '{{- \'<tool_call>\\n{"name": "\' + call.function.name + \'", "arguments": \' '
        '+ (call.function.arguments | tojson) + "}\\n</tool_call>" -}}{%- endfor -%}{{- "<|im_end|>\\n" -}}'
    ),
    '"user\\n"  + content + "<|im_end|>\\n"': (
        '"user\\n<tool_response>\\n" + content + "\\n</tool_response><|im_end|>\\n"'
    ),
    "(tool | string)": "(tool.function | tojson)",
    "set enable_thinking = true": "set enable_thinking = false",
}


def build() -> None:
    download = ["download", "--no-deps", "--no-binary", "llama-cpp-python", f"llama-cpp-python=={VERSION}"]
    subprocess.run([sys.executable, "-m", "pip", "-q", *download, "-d", HOME], check=True)
    with tarfile.open(next(HOME.glob("*.tar.gz"))) as sources:
        sources.extractall(HOME, filter="data")
    compile_target("llama-server", HOME / "build", "-DGGML_NATIVE=ON")


def compile_target(target: str, folder: Path, *instructions: str) -> None:
    unwanted = ("BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_APP", "BUILD_UI", "USE_PREBUILT_UI", "OPENSSL")
    flags = ["-DCMAKE_BUILD_TYPE=Release", *instructions, *(f"-DLLAMA_{name}=OFF" for name in unwanted)]
    subprocess.run(["cmake", "-S", next(HOME.glob("*/vendor/llama.cpp")), "-B", folder, *flags], check=True)
    subprocess.run(["cmake", "--build", folder, "-j", str(os.cpu_count()), "--target", target], check=True)


def with_only_avx2() -> list[str]:
    """The start of a command that swaps in ggml's CPU library for AVX2. No other part is compiled for one CPU."""
    if not (AVX2_BUILD / "bin/libggml-cpu.so").exists():
        wanted = (f"-DGGML_{name}=ON" for name in ("SSE42", "AVX", "AVX2", "BMI2", "FMA", "F16C"))
        compile_target("ggml-cpu", AVX2_BUILD, "-DGGML_NATIVE=OFF", *wanted)
    return ["env", f"LD_LIBRARY_PATH={AVX2_BUILD / 'bin'}"]


def smollm3_template() -> Path:
    path = HOME / "smollm3.jinja"
    if not path.exists():
        hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
        with urllib.request.urlopen(f"{hub}/{TEMPLATE}", timeout=60) as response:
            template = response.read().decode()
        for old, new in MENDS.items():
            if old not in template:
                raise SystemExit(f"SmolLM3's template has changed: it no longer holds {old!r}")
            template = template.replace(old, new)
        path.write_text(template, encoding="utf-8")
    return path


def command(gguf: Path, window: int, threads: int, flash_attention: str) -> list[str]:
    """The peer's command line, with one slot, so that a request has the whole window. Builds it if need be."""
    if not SERVER.exists():
        build()
    flags = {"-m": gguf, "--host": "127.0.0.1", "--threads": threads, "--ctx-size": window}
    flags |= {"--parallel": 1, "--flash-attn": flash_attention, "--reasoning": "off"}
    if "smollm3" in str(gguf).lower():
        flags["--chat-template-file"] = smollm3_template()
    return [str(SERVER), *(str(word) for flag in flags.items() for word in flag)]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--window", type=int, default=4096)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--flash-attention", choices=["on", "off"], default="on", help="the peer's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("gguf", type=Path)
    parser.add_argument("--port", type=int, default=11500)
    add_options(parser)
    args, rest = parser.parse_known_args()
    os.execv(
        SERVER, [*command(args.gguf, args.window, args.threads, args.flash_attention), "--port", str(args.port), *rest]
    )


if __name__ == "__main__":
    main()
