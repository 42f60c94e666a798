"""Installs conda-forge's copy of an old glibc, to link against. Usage: sysroot.py VERSION FOLDER"""

import asyncio
import sys

import rattler


async def install(version: str, folder: str) -> None:
    machine = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], [f"sysroot_linux-64={version}"], virtual_packages=machine)
    await rattler.install(packages, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
