"""The crate passes its own tests against an installed library that has been moved."""

import shutil

from outside import needs, run

from tools import dependencies
from tools.build import BUILD
from tools.dependencies import ROOT


@needs("cargo", "pkg-config")
def test_the_rust_crate(tmp_path):
    run(dependencies.build_tools() / "cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    crate = shutil.copytree(
        ROOT / "bindings/rust", tmp_path / "crate", ignore=shutil.ignore_patterns("target")
    )
    variables = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig", "RUSTFLAGS": "-Dwarnings"}
    tested = run("cargo", "test", "--offline", cwd=crate, **variables)
    for file in crate.glob("tests/*.rs"):
        assert f" {file.read_text().count('#[test]')} passed" in tested
    for example, result in (("layer", "[2.0, 4.0, 4.0, 0.0]"), ("graph", "[4.0, 2.0]")):
        assert result in run("cargo", "run", "--offline", "--example", example, cwd=crate, **variables)
