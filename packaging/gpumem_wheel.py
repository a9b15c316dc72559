"""Packs an installed tree as a wheel, and is the build backend through which pip does so from the sources.

The wheel holds the program itself, which pip puts in bin/ with lib/ and share/ beside it. No Python launcher stands
in between to change its signals or environment.
"""

import base64
import hashlib
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
((VERSION, SUMMARY),) = re.findall(
    r'project\(gpumem VERSION (\S+) .*DESCRIPTION "(.*)"', (ROOT / "CMakeLists.txt").read_text()
)
NAME = f"gpumem-{VERSION}"
INFO = f"{NAME}.dist-info"
PORTABLE = "manylinux_2_28_x86_64"


def metadata() -> bytes:
    fields = {
        "Metadata-Version": "2.2",
        "Name": "gpumem",
        "Version": VERSION,
        "Summary": SUMMARY,
        "License": "Apache-2.0",
        "Description-Content-Type": "text/markdown",
    }
    return (
        "".join(f"{key}: {value}\n" for key, value in fields.items()).encode()
        + b"\n"
        + (ROOT / "README.md").read_bytes()
    )


def pack(tree: Path, folder: Path, system: str) -> str:
    wheel, tag = f"{NAME}-py3-none-{system}.whl", f"py3-none-{system}"
    record = []
    with zipfile.ZipFile(folder / wheel, "w") as archive:

        def add(name: str, content: bytes, mode: int = 0o100644) -> None:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            record.append(f"{name},sha256={digest},{len(content)}\n")

        for file in sorted(path for path in tree.rglob("*") if path.is_file()):
            place = f"scripts/{file.name}" if file.parent == tree / "bin" else f"data/{file.relative_to(tree)}"
            add(f"{NAME}.data/{place}", file.read_bytes(), file.stat().st_mode)
        add(f"{INFO}/METADATA", metadata())
        add(f"{INFO}/WHEEL", f"Wheel-Version: 1.0\nGenerator: gpumem\nRoot-Is-Purelib: false\nTag: {tag}\n".encode())
        add(f"{INFO}/RECORD", "".join([*record, f"{INFO}/RECORD,,\n"]).encode())
    return wheel


def run(*command: object) -> None:
    # Out of pip's isolation, which hides pip itself. And `pip install` must not change the system, even as root.
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    words = [str(word) for word in (ROOT / "scripts/with-deps", *command)]
    if subprocess.run(words, cwd=ROOT, env={**env, "GPUMEM_UNPACK": "1"}, check=False).returncode:
        sys.exit("gpumem could not be built: docs/install.md says what that needs")


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    """So that a resolver need not build the program to learn its version."""
    Path(metadata_directory, INFO).mkdir()
    Path(metadata_directory, INFO, "METADATA").write_bytes(metadata())
    return INFO


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    """The portable link takes its libraries from Debian's packages. Elsewhere the wheel is for this machine."""
    portable = shutil.which("apt-get")
    build = ROOT / "build/pip"
    run("scripts/setup")
    if portable:
        run("scripts/setup", "dist")
    # The usual flags but for -g, whose work would be stripped.
    run("cmake", "-B", build, "-DBUILD_TESTING=OFF", "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O2 -DNDEBUG")
    run("cmake", "--build", build, "-j", os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0)))
    with tempfile.TemporaryDirectory() as tree:
        run("cmake", "--install", build, "--strip", "--prefix", tree)
        if portable:
            run("packaging/relink", build, tree)
        return pack(Path(tree), Path(wheel_directory), PORTABLE if portable else "linux_x86_64")


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    with tarfile.open(Path(sdist_directory, f"{NAME}.tar.gz"), "w:gz") as archive:
        for file in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
            archive.add(ROOT / file, f"{NAME}/{file}")
        entry = tarfile.TarInfo(f"{NAME}/PKG-INFO")
        entry.size = len(metadata())
        archive.addfile(entry, io.BytesIO(metadata()))
    return f"{NAME}.tar.gz"


if __name__ == "__main__":
    print("wrote", Path(sys.argv[2], pack(Path(sys.argv[1]), Path(sys.argv[2]), PORTABLE)))
