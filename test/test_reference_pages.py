import re

from reference_pages import pages
from support import ROOT

from hmnet_ros.events.counters import Counters


def test_generated_files_are_current():
    assert [path.name for path, text in pages().items() if path.read_text() != text] == []


def test_the_stats_message_has_every_counter():
    fields = re.findall(r"^uint64 (\w+)", (ROOT / "msg/Stats.msg").read_text(), re.MULTILINE)
    assert set(vars(Counters())) <= set(fields)


def test_the_readme_example_runs(drive, capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    exec(code.replace('"drive.aedat4"', repr(str(drive))))
    assert capsys.readouterr().out.count("\n") > 100


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]
