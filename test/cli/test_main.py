import json
import subprocess
import sys
from xml.etree import ElementTree

from support import ROOT

from hmnet_ros.cli.main import COMMANDS, main

SLOW_TO_IMPORT = ["torch", "numba", "onnxruntime", "cv2", "h5py", "matplotlib", "av", "rclpy"]
WITHOUT = """
import json, sys
absent, commands = json.loads(sys.argv[1])
sys.modules.update(dict.fromkeys(absent))
from hmnet_ros.cli.main import main
statuses = []
for words in commands:
    try:
        statuses.append(main(words))
    except SystemExit as exit:
        statuses.append(exit.code)
print(statuses)
"""


def run_without(packages, commands):
    """Each command's exit status, and their errors, in one process that lacks the packages."""
    arguments = [sys.executable, "-c", WITHOUT, json.dumps([packages, commands])]
    done = subprocess.run(arguments, cwd=ROOT, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stderr


def test_no_help_waits_for_a_slow_import():
    statuses, errors = run_without(SLOW_TO_IMPORT, [[name, "--help"] for name in COMMANDS])
    assert dict(zip(COMMANDS, statuses, strict=True)) == dict.fromkeys(COMMANDS, 0), errors


def test_bundled_models_run_without_torch_and_the_rest_says_what_it_needs(drive, tmp_path):
    run = ["run", str(drive), "--end=0.15", f"-o{tmp_path}/out", "--overwrite"]
    working = [[*run, "--model=nano", "--bag"], ["models"], ["models", "nano", "gen1-b3"]]
    failing = [["train", f"{tmp_path}/training"], [*run, "--rerun"]]
    statuses, errors = run_without(["torch", "rclpy", "rerun"], working + failing)
    assert statuses == [0, 0, 0, 1, 1], errors
    assert "pip install torch" in errors
    assert "pip install rerun-sdk" in errors


def test_without_a_command_it_prints_the_help_or_the_version(capsys):
    assert main([]) == 0
    assert COMMANDS.keys() <= set(capsys.readouterr().out.split())
    assert main(["--version"]) == 0
    version = ElementTree.parse(ROOT / "package.xml").findtext("version")
    assert capsys.readouterr().out == f"hmnet {version}\n"
