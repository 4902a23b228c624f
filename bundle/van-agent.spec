# PyInstaller: a directory with van-agent.exe, which needs no Python on the machine.
# A one-file bundle would extract itself on every cycle.
import shutil
from pathlib import Path

ROOT_DIRECTORY = Path(SPECPATH).parent
SOURCE_DIRECTORY = ROOT_DIRECTORY / "src"
# botocore has data for hundreds of services. STS is for credentials that come from an assumed role.
AWS_SERVICES = ("s3", "sts")
EXCLUDED_MODULES = ["stcp_encenado", "moto", "tkinter", "setuptools", "pkg_resources", "sqlite3", "pydoc", "unittest"]


def is_required_data(destination):
    match Path(destination).parts:
        case ("botocore" | "boto3", "data", service, *_, file_name):
            return service in AWS_SERVICES and not file_name.startswith("examples")
    return True


package_data = [
    (str(path), str(path.parent.relative_to(SOURCE_DIRECTORY)))
    for path in (SOURCE_DIRECTORY / "van_agent").rglob("*")
    if path.is_file() and path.suffix not in (".py", ".pyc")
]
# `modes` imports each mode by its name, which the analysis cannot follow.
package_modules = [
    ".".join(path.relative_to(SOURCE_DIRECTORY).with_suffix("").parts)
    for path in (SOURCE_DIRECTORY / "van_agent").rglob("[!_]*.py")
]
analysis = Analysis(
    [str(SOURCE_DIRECTORY / "van_agent" / "__main__.py")],
    pathex=[str(SOURCE_DIRECTORY)],
    datas=package_data,
    hiddenimports=package_modules,
    excludes=EXCLUDED_MODULES,
)
executable = EXE(PYZ(analysis.pure), analysis.scripts, name="van-agent", exclude_binaries=True, upx=False)
data_files = [entry for entry in analysis.datas if is_required_data(entry[0])]
COLLECT(executable, analysis.binaries, data_files, name="van-agent", upx=False)

# Beside the executable, not in PyInstaller's _internal directory, so that the operator finds them.
shutil.copytree(ROOT_DIRECTORY / "docs", Path(DISTPATH, "van-agent", "docs"))
for file_name in ("README.md", "CHANGELOG.md"):
    shutil.copy(ROOT_DIRECTORY / file_name, Path(DISTPATH, "van-agent"))
