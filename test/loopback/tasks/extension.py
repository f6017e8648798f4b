"""Builds a C++ extension, with a compiler that stalls in the first generation."""

import os

from torch.utils import cpp_extension

from steps import RUN, note, train

if os.environ["RANK"] == "0":
    source, compiler, build = RUN / "answer.cpp", RUN / "g++", RUN / "build"
    source.write_text('extern "C" int answer() { return 42; }')
    stall = f'case "$*" in *answer.cpp*) touch {RUN}/compiling; [ $TORCHELASTIC_RESTART_COUNT = 0 ] && sleep 600;; esac'
    compiler.write_text(f'#!/bin/sh\n{stall}\nexec g++ "$@"\n')
    compiler.chmod(0o755)
    build.mkdir(exist_ok=True)
    os.environ["CXX"] = str(compiler)
    cpp_extension.load("answer", [str(source)], build_directory=str(build), is_python_module=False)
    note("built")
train()
