"""pip's front end to CMakeLists.txt. colcon never runs this file."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

HERE = Path(__file__).resolve().parent


class CMakeBuild(build_ext):
    """Builds against the ROS wheels, and moves what CMake installs into the wheel."""

    def run(self) -> None:
        ros = Path(importlib.util.find_spec("rosidl_adapter").origin).parents[4]
        build = Path(self.build_temp).resolve()
        stage = build / "stage"
        shutil.rmtree(build, ignore_errors=True)  # its cache names pip's previous environment
        definitions = {
            "BUILD_TESTING": "OFF",
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_INSTALL_PREFIX": stage,
            "CMAKE_PREFIX_PATH": ros,
            "HMNET_ALL_STAND_INS": "ON",
            "PYTHON_INSTALL_DIR": "py",
            "Python3_EXECUTABLE": sys.executable,
        }
        configure = ["-S", HERE, "-B", build, "-Wno-dev"]
        configure += [f"-D{name}={value}" for name, value in definitions.items()]
        compile_ = ["--build", build, "--parallel", str(os.cpu_count())]
        environment = os.environ | {"AMENT_PREFIX_PATH": str(ros)}
        for arguments in (configure, compile_, ["--install", build]):
            subprocess.run(["cmake", *arguments], env=environment, check=True)

        shutil.rmtree(self.build_lib, ignore_errors=True)
        litter = shutil.ignore_patterns("__pycache__", "*.egg-info")
        shutil.copytree(stage / "py", self.build_lib, ignore=litter)
        files = (f for top in ("lib", "share") for f in (stage / top).rglob("*") if f.is_file())
        self.distribution.data_files = [(str(f.parent.relative_to(stage)), [str(f)]) for f in files]

    def get_outputs(self) -> list[str]:
        return []


setup(
    version=ElementTree.parse(HERE / "package.xml").findtext("version"),
    packages=[],
    ext_modules=[Extension("hmnet_ros._interfaces", [])],
    data_files=[("share/hmnet_ros", ["package.xml"])],
    cmdclass={"build_ext": CMakeBuild},
)
