import csv
import io
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from orchestrator.report.table import Interval, Mean, Number, Table
from orchestrator.report.table_formats import as_csv, as_latex
from tests.orchestrator.report.conftest import FORMULA, HOSTILE, STUDY
from tests.support.properties import seeded

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")


def csv_rows(text):
    return list(csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline="")))


def pdf_text(path):
    return subprocess.run(["pdftotext", "-layout", path, "-"], capture_output=True, text=True, check=True).stdout


def compiled(folder, body):
    page = r"\pdfpagewidth=60cm \textwidth=50cm"
    source = rf"\documentclass{{article}}\usepackage{{booktabs}}{page}\begin{{document}}{body}\end{{document}}"
    (folder / "paper.tex").write_text(source)
    run = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=folder, capture_output=True, input=b"")
    assert run.returncode == 0, run.stdout[-1500:]
    return pdf_text(folder / "paper.pdf")


def test_the_page_opens_alone_with_no_network_and_no_errors(reported, page, tmp_path):
    alone = shutil.copy(reported[1].report_file(), tmp_path / "alone.html")
    page.goto(alone.as_uri())
    assert (page.errors, [url for url in page.fetched if not url.startswith("data:")]) == ([], [alone.as_uri()])
    assert page.inner_text("#answer") == reported[1].json["answer"]
    assert page.inner_text("#answer").startswith(f"On mAP50:95, {HOSTILE} is better than baseline (+")
    assert page.inner_text("h1") == "Does <script>alert(1)</script> help?"
    assert HOSTILE in page.locator("#table-classes th").all_inner_texts()
    assert page.locator("b, script").count() == 0
    assert "training randomness, on this test set" in page.inner_text("body")

    figures = page.eval_on_selector_all(
        "img", "all => all.filter(one => one.naturalWidth).map(one => one.parentNode.id)"
    )
    expected = [
        "differences",
        "cost_gflops",
        "learning",
        "loss",
        "precision_recall",
        "miss_rate",
        "detections_1",
        "maps_1",
    ]
    assert figures[: len(expected)] == [f"figure-{name}" for name in expected]
    with page.expect_download() as download:
        page.click("#table-results a[download$=tex]")
    assert download.value.path().read_bytes() == reported[1].report_file("tables/results.tex").read_bytes()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@needs_latex
def test_every_table_compiles_and_names_stay_text(reported, tmp_path):
    tables = sorted(reported[1].report_file("tables").glob("*.tex"))
    assert {"verdicts", "results", "seeds", "classes", "sizes", "robustness"} <= {path.stem for path in tables}
    text = compiled(tmp_path, "".join(path.read_text() + r"\clearpage" for path in tables))
    # The default font draws an underscore as a rule, which is no character.
    assert HOSTILE.replace("_", "") in text.replace(" ", "")


@needs_latex
@pytest.mark.integration
def test_any_character_compiles(tmp_path):
    names = ["[1]", "*", "a--b", *("".join(map(chr, range(start, start + 16))) for start in range(0, 1200, 16))]
    rows = [[name, Number(-2e-7, ".3g"), Mean(1, 2), Interval(-1, 1), None] for name in [*names, "†×±−…中🙂"]]
    text = compiled(tmp_path, as_latex(Table("t", "100% {x}\n\n#", ["a", "b", "c", "d", "e"], rows)))
    assert all(words in text for words in ("[1]", "a--b", "100% {x} #", "U+0410"))


def test_the_csv_holds_names_as_text_and_numbers_in_full(reported):
    finished = reported[1]
    header, *rows = csv_rows(finished.report_file("tables/verdicts.csv").read_text())
    assert [row[0] for row in rows] == [HOSTILE, f"'{FORMULA}"]
    contrast, row = finished.json["contrasts"][0], dict(zip(header, rows[0], strict=True))
    assert [float(row["95 % CI low"]), float(row["95 % CI high"])] == contrast["ci"]
    assert f"{HOSTILE} SD" in csv_rows(finished.report_file("tables/classes.csv").read_text())[0]


def test_every_table_says_that_its_data_is_synthetic(reported):
    assert {"synthetic" in path.read_text() for path in reported[1].report_file("tables").iterdir()} == {True}


@seeded
@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")))
def test_no_text_becomes_a_formula_or_another_cell(name):
    (title, _), (cell, value) = csv_rows(as_csv(Table("t", "", [name, "x"], [[name, Number(-1.5)]])))
    assert (title, value) == (cell, "-1.5")
    assert cell in (name, f"'{name}")
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))


def test_compare_reads_the_reports_own_table_of_seeds(reported, command):
    finished = reported[1]
    compared = command("compare", finished.report_file("tables/seeds.csv"), "--reference", "baseline")
    assert sorted(own["p"] for own in compared.json["contrasts"]) == sorted(
        own["p"] for own in finished.json["contrasts"]
    )


@needs_latex
def test_figures_come_as_png_and_as_pdf_at_one_columns_width(reported):
    figures = reported[1].report_file("figures")
    assert {path.stem for path in figures.glob("*.png")} == {path.stem for path in figures.glob("*.pdf")}
    with Image.open(figures / "differences.png") as image:
        assert image.width / image.info["dpi"][0] == pytest.approx(3.4, abs=0.01)
    assert all(words in pdf_text(figures / "differences.pdf") for words in (HOSTILE, FORMULA, "synthetic"))


def test_a_current_report_is_left_alone_and_a_lost_file_comes_back(reported):
    workspace, finished = reported
    written = finished.report_file().stat().st_mtime_ns
    assert workspace.sweep(*STUDY).report_file().stat().st_mtime_ns == written
    finished.report_file("tables/results.tex").unlink()
    finished.report_file("tables/mine.tex").touch()
    workspace.sweep(*STUDY)
    assert finished.report_file("tables/results.tex").exists()
    finished.report_file("tables/mine.tex").unlink()
