"""conda_install.py PREFIX PACKAGE: installs from conda-forge on a machine without micromamba."""

import asyncio
import sys

import rattler


async def install(prefix: str, package: str) -> None:
    records = await rattler.solve(
        ["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
