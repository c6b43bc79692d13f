"""The manual's code is tested code, its links lead somewhere, and its reference is whole."""

import re
import textwrap
from pathlib import Path

import fuseprim as fp
import pytest

ROOT = Path(__file__).parents[2]
GENERATED = Path(fp.__file__).parents[2] / "generated"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
RUN_ELSEWHERE = ("mxnet.md", "pytorch.md")  # by the plugins' tests
BLOCK = re.compile(r"^(?:<!-- (\S+)(?: (\[.*?\]))? -->\n)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
REFERENCE = "\n".join(page.read_text() for page in ROOT.glob("docs/reference/*.md"))

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def marked_part(file, mark):
    source = (ROOT / file).read_text()
    pieces = re.split(r"^ *(?://|#) (\[.*\])\n", source, flags=re.MULTILINE)
    return textwrap.dedent(pieces[pieces.index(mark) + 1]) if mark else source


@each_page
def test_code_is_quoted_or_runs(page):
    names = {}
    for file, mark, language, code in BLOCK.findall(page.read_text()):
        if file:
            assert code.strip() == marked_part(file, mark).strip(), f"{file} {mark}"
        elif page.name not in RUN_ELSEWHERE:
            assert page.parent.name != "guide", f"this is from no example:\n{code}"
            if language == "python" and page.parent.name != "internals":
                exec(code, names)


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links(page):
    without_code = re.sub(r"(?m)^    .*|`.*?`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", without_code):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def headers(pattern):
    files = [file for root in (ROOT, GENERATED) for file in root.glob(f"include/fuseprim/**/{pattern}")]
    factories = textwrap.indent((GENERATED / "include/fuseprim/generated/factories.inc").read_text(), "  ")
    text = "\n".join(file.read_text() for file in files)
    return text.replace("#include <fuseprim/generated/factories.inc>", factories)


def is_named(name, owner=""):
    """A member counts only in a section that names its class."""
    sections = [section for section in REFERENCE.split("\n## ") if re.search(rf"\b{owner}\b", section)]
    return any(re.search(rf"[`.:]{name}\b|^ .*\b{name}\(", section, re.MULTILINE) for section in sections)


def test_the_reference_names_all_of_c():
    functions = re.findall(r"FUSEPRIM_API\s[^(;#]*\b(fuseprim_\w+)\(", headers("*.h"))
    assert "fuseprim_last_error" in functions
    assert [name for name in functions if not is_named(name)] == []


def test_the_reference_names_all_of_cpp():
    public = re.sub(
        r"(?ms)^namespace ((?:fuseprim::)?detail) \{.*?^\}  // namespace \1", "", headers("*.hpp")
    )
    scopes = re.findall(r"(?ms)^(?:class|namespace(?= arg)) (\w+)[^;]*?\{\n(.*?)^(?: private:|\})", public)
    declared = r"(?m)^(?:  )?(?!return\b)(?:\w[\w:<>&*, ]* )?(\w+)\("
    members = {(name, owner) for owner, body in scopes for name in re.findall(declared, body)}
    members |= {(name, "") for name in re.findall(r"(?m)^inline [^(]* (\w+)\(", public)}
    assert {("append_binary_scalar", "post_ops"), ("scales", "arg"), ("check", "")} <= members
    assert ("fft", "primitive_desc") in members
    assert [member for member in sorted(members) if not is_named(*member)] == []


def test_the_reference_names_all_of_python():
    members = [(name, "") for name in fp.__all__]
    for owner in fp.__all__:
        if isinstance(kind := getattr(fp, owner), type) and kind is not fp.PackedWeights:  # mostly private
            members += [(name, owner) for name in vars(kind) if name[0].islower()]
    assert ("pitched", "MemoryDesc") in members
    assert [member for member in members if not is_named(*member)] == []
