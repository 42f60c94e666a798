"""Collects the licences of all that is linked into what we ship. Usage: licences.py FOLDER"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

TARGET = "x86_64-unknown-linux-gnu"
SHIPPED = ["cruller-opencl", "cruller-cli", "cruller-compiler"]
# What the compiler holds, each with the Debian package that has its copyright file.
NATIVE = {
    "llvm": "llvm-22-dev",
    "clang": "libclang-22-dev",
    "libclc": "libclc-22",
    "zlib": "zlib1g",
    "zstd": "libzstd1",
    "gcc-runtime": "libstdc++6",
    "glibc": "libc6",
}
LICENCE_NAME = re.compile(r"licen[cs]e|copying|copyright|notice|unlicense", re.IGNORECASE)
# A Debian copyright file points to the long texts, which a player's machine may not have.
COMMON_LICENCE = re.compile(r"/usr/share/common-licenses/[\w.-]*\w")


def copy(sources: list[Path], folder: Path) -> None:
    folder.mkdir(parents=True)
    for source in sources:
        if source.is_dir():
            shutil.copytree(source, folder / source.name, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(source, folder / source.name)


def cargo(*arguments: str) -> str:
    return subprocess.check_output([os.environ.get("CARGO", "cargo"), *arguments, "--locked"], text=True)


def linked_crates() -> dict[str, Path]:
    """The folder of each crate from a registry that is linked in, by name and version."""
    packages = [f"--package={name}" for name in SHIPPED]
    tree = cargo("tree", *packages, f"--target={TARGET}", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = set(re.findall(r"^(\S+) v(\S+)", tree, re.MULTILINE))
    metadata = json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={TARGET}"))
    return {
        f"{crate['name']}-{crate['version']}": Path(crate["manifest_path"]).parent
        for crate in metadata["packages"]
        if crate["source"] and (crate["name"], crate["version"]) in linked
    }


def collect(folder: Path) -> None:
    copy([Path("LICENSE")], folder / "cruller")

    for name, package in NATIVE.items():
        notice = Path("/usr/share/doc", package, "copyright")
        copy([notice, *map(Path, set(COMMON_LICENCE.findall(notice.read_text())))], folder / name)

    rust = Path(subprocess.check_output(["rustc", "--print=sysroot"], text=True).strip(), "share/doc/rust")
    texts = [rust / "licenses" / name for name in ["Apache-2.0.txt", "MIT.txt", "Unicode-3.0.txt"]]
    copy([rust / "COPYRIGHT-library.html", *texts], folder / "rust-std")

    for name, crate in linked_crates().items():
        texts = [file for file in crate.iterdir() if LICENCE_NAME.match(file.name)]
        if not texts:
            sys.exit(f"the crate {name} has no licence file, so it cannot be shipped")
        copy(texts, folder / "crates" / name)


if __name__ == "__main__":
    (destination,) = map(Path, sys.argv[1:])
    shutil.rmtree(destination, ignore_errors=True)
    collect(destination)
