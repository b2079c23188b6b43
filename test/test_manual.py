"""Checks the README and the manual against the code, so that a reader can trust what they show."""

import pkgutil
import re
import shlex
from importlib import import_module

import pytest
from support import ROOT

from hmnet_ros import inference
from hmnet_ros.cli.main import COMMANDS, main
from hmnet_ros.nodes.launch.arguments import LAUNCH_FILES
from hmnet_ros.training.configs import read_config

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(
    r".*\.(aedat4?|csv|dat|h5|hdf5|jsonl?|mcap|mp4|msg|np[yz]|onnx|png|pt|py|rrd|safetensors|tar"
    r"|txt|yaml)"
)

each_page = pytest.mark.parametrize("page", PAGES)


def blocks(page, language):
    return [code for kind, code in FENCED.findall(PAGES[page]) if kind == language]


def spans(page):
    """The pieces of code within the page's sentences and tables."""
    return re.findall(r"`([^`]+)`", FENCED.sub("", PAGES[page]))


def arguments_after(program, page):
    """The arguments of each command line that starts with the pattern ``program``."""
    script = "".join(blocks(page, "bash")).replace("\\\n", " ")
    for name, value in re.findall(r'^(\w+)="(.*)"$', script, re.MULTILINE):
        script = script.replace(f"${name} ", f"{value} ")
    for line in [*re.split(r"\n| && ", script), *spans(page)]:
        if start := re.match(f"(?:{program}) ", line):
            yield shlex.split(line[start.end() :], comments=True)


def check_config(arguments):
    """Stands in for a command's work."""
    if getattr(arguments, "config", None):
        read_config(arguments.config)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_python_examples_run_and_give_results(page, drive, tmp_path, monkeypatch, capsys):
    (tmp_path / "drive").symlink_to(drive)
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in blocks(page, "python"):
        exec(code, names)
        assert bool(capsys.readouterr().out) == ("print(" in code), code


@each_page
def test_every_hmnet_command_parses(page, monkeypatch, capsys):
    for words in arguments_after(r"hmnet|torchrun .*-m hmnet_ros\.cli", page):
        assert words[0] in (*COMMANDS, "--version", "--help")
        if len(words) > 1 and "--help" not in words:  # a sentence may only name the command
            monkeypatch.setattr(import_module(f"hmnet_ros.cli.{words[0]}"), "run", check_config)
            assert main(words) == 0, (words, capsys.readouterr().err)


def test_every_option_named_in_a_sentence_exists(capsys):
    for command in COMMANDS:
        with pytest.raises(SystemExit):
            main([command, "--help"])
    known = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
    of_other_programs = {"--delay", "--ipc", "--gpus"}
    shown = {span.split()[0] for page in PAGES for span in spans(page) if span.startswith("--")}
    assert shown - known - of_other_programs == set()


@each_page
def test_every_launch_command_names_a_launch_file_and_its_arguments(page):
    for name, *arguments in arguments_after(r".*ros2 launch hmnet_ros", page):
        assert (ROOT / "launch" / name).exists()
        file = LAUNCH_FILES[name.removesuffix(".launch.py")]
        for key, value in (argument.split(":=") for argument in arguments):
            (file.arguments | file.parameters)[key].parse(key, value)


@each_page
def test_every_dotted_python_name_exists(page):
    """A name starts with the package, with one of its folders, or with a class of ``inference``."""
    for span in spans(page):
        name = span.partition("(")[0]
        if re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+", name) and not FILE_NAME.fullmatch(name):
            layer = "inference." if name.split(".")[0] in inference.__all__ else ""
            ours = f"hmnet_ros.{layer}{name.removeprefix('hmnet_ros.')}"
            pkgutil.resolve_name(name if name.startswith(("cv2.", "numpy.", "torch.")) else ours)


@each_page
def test_every_path_into_the_repository_exists(page):
    folders = r"\.ci|cmake|config|docs|hmnet_ros|launch|msg|requirements|scripts|test|tools"
    code = " ".join([*spans(page), *blocks(page, "bash")])
    paths = set(re.findall(rf"(?<![\w/.-])(?:{folders})/[\w./-]*", code))
    message_types = {f"hmnet_ros/{path.stem}" for path in ROOT.glob("msg/*.msg")}
    made_by_the_tutorial = {"test/images", "test/annotations.json"}
    paths -= message_types | made_by_the_tutorial
    assert [path for path in paths if not (ROOT / path).exists()] == []


@each_page
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", FENCED.sub("", target.read_text()), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_readme_links_to_every_page():
    assert set(re.findall(r"\((docs/\w+\.md)", PAGES["README.md"])) == PAGES.keys() - {"README.md"}
