"""The manual's code and links, the example and the benchmark, as a user would meet them."""

import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import aio_armnn as ann
from benchmarks import layers
from benchmarks.checks import is_right
from benchmarks.report import chart, markdown
from tests.processes import ROOT, python

DIGITS = ROOT / "examples" / "digits.onnx"
PAGES = [
    "README.md",
    "docs/api.md",
    "docs/async.md",
    "docs/numerics.md",
    "docs/extending.md",
    "docs/profiling.md",
    "docs/network.md",
]


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_code_runs_from_top_to_bottom(page, tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    shutil.copy(DIGITS, tmp_path / "model.onnx")
    np.save(tmp_path / "input.npy", np.zeros((1, 1, 8, 8)))
    script = f"""
        import ast, asyncio

        if coroutine := eval(compile({"".join(blocks)!r}, {page!r}, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)):
            asyncio.run(coroutine)
    """
    assert ("scores" in python(script, tmp_path)) == (page == "README.md")


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_example_reads_the_digits():
    output = python("import runpy; runpy.run_path('examples/digits.py', run_name='__main__')")
    assert float(re.search(r"Accuracy: ([\d.]+)%", output)[1]) > 98
    assert output.endswith("calls a second, on CpuAcc\n")


def test_the_benchmark_reports_each_measure_and_what_it_could_not_time(tmp_path):
    arguments = [DIGITS, ROOT / "LICENSE", "--threads", 1, "--seconds", 0.005, "--json", tmp_path / "results"]
    python(f"from benchmarks import cpu; raise SystemExit(cpu.main({list(map(str, arguments))}))")
    report = json.loads((tmp_path / "results").read_text())
    assert list(report["means"]) == [f"{x}, 1 thread" for x in ("blocking", "awaited by 1", "awaited by 32")]
    assert all(row["ratio"] == min(row["peers"].values()) / row["ours"] for row in report["results"])
    assert list(report["not_timed"]) == ["LICENSE"]
    assert "| digits |" in markdown(report) and ElementTree.fromstring(chart(report)).tag.endswith("svg")


def test_the_benchmark_times_each_layer(capsys):
    layers.show(
        DIGITS,
        {name: np.zeros((1, *x.shape[1:]), x.dtype) for name, x in ann.load_blocking(DIGITS).inputs.items()},
    )
    rows = [
        line.split()
        for line in capsys.readouterr().out.splitlines()
        if "Conv 3x3 " in line and "µs:" not in line
    ]
    assert rows and all(float(row[-2]) > 0 for row in rows)


@pytest.mark.parametrize(
    ("ours", "quantized", "right"),
    [
        ([100.005, 0], False, True),
        ([100.02, 0], False, False),
        ([100, np.nan], False, False),
        ([100], False, False),
        ([95, 0], True, True),
        ([80, 0], True, True),  # as CpuRef has it
        ([81, 0], True, False),
    ],
)
def test_the_benchmark_tells_a_wrong_result(ours, quantized, right):
    peer, reference = [np.float32([100, 0])], [np.float32([80, 0])]
    assert is_right([np.float32(ours)], [peer], quantized, lambda: reference) == right
