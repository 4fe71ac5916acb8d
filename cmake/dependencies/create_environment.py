"""Installs conda-forge packages with py-rattler: create_environment.py PREFIX PACKAGE..."""

import asyncio
import os
import sys

import rattler


async def create(prefix: str, packages: list[str]) -> None:
    machine = rattler.VirtualPackage.detect()
    # Only the lenient parser takes conda's name=version=build.
    specs = [rattler.MatchSpec(package, strict=False) for package in packages]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(sys.argv[1], sys.argv[2:]))
    # The work is on disk, and rattler's threads can crash an interpreter that is shutting down.
    os._exit(0)
