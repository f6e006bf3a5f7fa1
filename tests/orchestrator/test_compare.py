import random

import pytest

ROWS = [("baseline", 1, 40.1), ("baseline", 2, 41.25), ("baseline", 3, 39.5)]
ROWS += [("mine", 1, 42.0), ("mine", 2, 43.5), ("mine", 3, 41.75)]
CLEAN = "arm,seed,map\n" + "".join(f"{arm},{seed},{score}\n" for arm, seed, score in ROWS)
HEADER, *LINES = CLEAN.splitlines()

SAVED_AS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": HEADER + "".join(f'\n{a},{s},"{str(v).replace(".", ",")}"' for a, s, v in ROWS),
    "tabs": CLEAN.replace(",", "\t"),
    "a byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "other letter case": CLEAN.replace(HEADER, "Arm,SEED,mAP").replace("mine,2", "MINE,2"),
    "a title": 'Table 6: each "arm, and seed,,\n\n' + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n,,\n \n"),
    "shuffled rows": "\n".join([HEADER, *random.Random(0).sample(LINES, len(LINES))]),
    "spaces and trailing separators": CLEAN.replace(",", " , ").replace("\n", ",\n"),
    "pandas' index, and notes": "\n".join([f",{HEADER},notes", *(f"{n},{line},ok" for n, line in enumerate(LINES))]),
    "a paper's title and percent signs": "arm,seed,mAP@0.5:0.95 (%)\n" + "%\n".join(LINES),
    "Ultralytics' title": CLEAN.replace("map", "metrics/mAP50-95(B)"),
    "one fold": "\n".join([f"fold,{HEADER}", *(f"4,{line}" for line in LINES)]),
    "two tables joined": "\n".join([HEADER, *LINES[:3], HEADER, *LINES[3:]]),
}


def build_table(*titles, scales=None):
    """The last column has the scores of ROWS, times their arm's scale. The others rank the arms the other way."""
    rows = [
        [arm, seed, *[100 - score] * (len(titles) - 1), round(score * (scales or {}).get(arm, 1), 8)]
        for arm, seed, score in ROWS
    ]
    return "\n".join(",".join(map(str, row)) for row in [["arm", "seed", *titles], *rows])


@pytest.fixture
def compare(command, tmp_path):
    def run(text, *options):
        (tmp_path / "table.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return command("compare", "table.csv", "--reference", "Baseline", *options)

    return run


def test_the_papers_five_seeds_are_inconclusive(command, real_data):
    finished = command("compare", real_data / "tables/sim_pcsr_five_seeds.csv", "--reference", "baseline")
    (contrast,) = finished.json["contrasts"]
    assert (contrast["arm"], contrast["reference"], contrast["metric"]) == ("full", "baseline", "map")
    assert [contrast["difference"], *contrast["ci"]] == pytest.approx([0.332, -0.032, 0.696], abs=5e-4)
    assert contrast["p"] == contrast["p_adjusted"] == pytest.approx(0.0642, abs=5e-5)
    assert (contrast["verdict"], contrast["seeds_needed"]) == ("inconclusive", 9)
    assert "62.738 ± 0.131  [62.575, 62.901]" in finished.out
    assert "63.071 ± 0.262  [62.745, 63.396]" in finished.out


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_table_as_people_save_it_gives_the_same_answer(compare, name):
    clean = compare(CLEAN)
    assert clean.json["contrasts"][0]["verdict"] == "better"
    assert compare(SAVED_AS[name]) == clean


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (f"title\n\n{CLEAN}Mine,2,50\n", [], "line 10: mine has seed 2 again, after line 8"),
        (CLEAN.replace("43.5", "43.5x"), [], "line 6: map is '43.5x'"),
        (CLEAN.replace("43.5", "nan"), [], "line 6: map is 'nan'"),
        (CLEAN.replace("43.5", "1e999"), [], "line 6: map is '1e999'"),
        (CLEAN.replace("mine,2", "mine,mean"), [], "line 6: seed is 'mean'"),
        (CLEAN.replace("mine,2", "mine.,2"), [], "line 6: 'mine.' looks like another spelling of 'mine'"),
        (CLEAN.replace("mine,2", "<b>mine</b>&nbsp;,2"), [], "looks like another spelling of 'mine'"),
        (CLEAN.replace("mine,2", "\x1b[32mmine\x1b[0m,2"), [], "line 6: the arm '\\x1b[32mmine\\x1b[0m' has a"),
        (CLEAN + "Total,12,248.1", [], "line 8: 'Total' looks like a summary"),
        (CLEAN.replace("mine,2", ",2"), [], "line 6: the arm is empty"),
        (CLEAN.replace(".", ","), [], "line 2: there are more cells"),
        ("arm,seed,map,map50\nbaseline,1,?,1\nmine,1,?,2", [], "line 2: map is '?'"),
        (CLEAN.replace(HEADER, "model,run,map"), [], "no header with the columns arm and seed"),
        (CLEAN.replace(HEADER, "arm,seed,map,mAP"), [], "two columns are called map"),
        ("", [], "no header"),
        (HEADER, [], "no rows"),
        ("arm,seed\nbaseline,1\nmine,1", [], "no column of scores"),
        ("\n".join([HEADER, *LINES[:3]]), [], "only the arm baseline"),
        (CLEAN.encode("utf-16"), [], "not UTF-8"),
        (CLEAN, ["--reference", "baselin"], "Did you mean baseline?"),
        (CLEAN, ["--metric", "f1"], "The choices are: map."),
        (CLEAN.replace("map", "cost"), [], "--better higher or --better lower"),
        (CLEAN.replace("map", "mAP drop"), [], "--better"),
        (CLEAN.replace("map", "ΔmAP"), [], "--better"),
        (CLEAN.replace("map", "1-MR"), [], "--better"),
        (CLEAN.replace("map", "AP error"), [], "--better"),
        (CLEAN.replace("map", "MRR"), [], "--better"),
        (build_table("precision", "recall"), [], "precision, recall. Choose one with --metric"),
        (build_table("epochs", "quality"), ["--better", "higher"], "--metric"),
        (build_table("MRday", "MRnight"), [], "--metric"),
        (CLEAN.replace("43.5", "0.435"), [], "mine has 0.435 for seed 2"),
        (build_table("map", scales={"mine": 0.01}), [], "--unit percent"),
        (build_table("MR", scales={"baseline": 0.01}), [], "mix fractions and percentages"),
        (build_table("quality", scales={"mine": 0.01}), ["--better", "higher"], "--unit percent"),
        (build_table("map", scales={"mine": 0.001, "baseline": 0.001}), [], "--unit fraction or --unit percent"),
        (CLEAN, ["--unit", "fraction"], "mine has 43.5 for seed 2"),
        (CLEAN.replace("43.5", "-1"), [], "from 0 to 100 %, but mine has -1 for seed 2"),
        (CLEAN.replace("43.5", "435"), [], "from 0 to 100 %, but mine has 435 for seed 2"),
        (build_table("MR", scales={"mine": 0.001, "baseline": 0.001}), ["--margin", "0.5"], "are fractions"),
        (CLEAN, ["--margin", "0"], "above 0"),
        (f"{HEADER}\nbaseline,1,0.41\nmine,1,0.61", ["--margin", "0.5"], "The scores are fractions"),
    ],
)
def test_a_fault_is_named(compare, text, options, words):
    finished = compare(text, *options)
    assert (finished.status, finished.out) == (2, "")
    assert words in finished.err


@pytest.mark.parametrize(
    ("title", "options", "verdict"),
    [
        ("Miss rate", [], "worse"),
        ("val_loss", [], "worse"),
        ("MR-2", [], "worse"),
        ("MRday", [], "worse"),
        ("FNR", [], "worse"),
        ("RMSE", [], "worse"),
        ("cost ↓", [], "worse"),
        ("f1", [], "better"),
        ("AP_car", [], "better"),
        ("mAP night-time", [], "better"),
        ("cost", ["--better", "lower"], "worse"),
        ("map", ["--margin", "5"], "equivalent"),
    ],
)
def test_direction_and_margin(compare, title, options, verdict):
    assert compare(CLEAN.replace("map", title), *options).json["contrasts"][0]["verdict"] == verdict


def test_a_missing_score_is_shown_and_its_seed_is_not_paired(compare):
    finished = compare(CLEAN.replace("43.5", ""))
    assert "mine has no score for seed 2" in finished.out
    assert finished.json["contrasts"][0]["difference"] == pytest.approx((1.9 + 2.25) / 2)


def test_one_seed_gives_no_verdict(compare):
    finished = compare("\n".join([HEADER, LINES[0], LINES[3]]))
    assert [finished.json["contrasts"][0][field] for field in ("verdict", "p", "ci")] == [None] * 3
    assert "one seed gives no verdict" in finished.json["answer"]


@pytest.mark.parametrize(
    ("title", "divisor", "options", "verdict", "words"),
    [
        ("map", 100, [], "better", "fractions"),
        ("map", 100, ["--unit", "percent"], None, "Nothing learned"),
        ("mAP (%)", 100, [], None, "Nothing learned"),
        ("map", 1000, ["--unit", "percent"], None, "Nothing learned"),
        ("map", 1000, ["--unit", "fraction"], "better", "+0.00213"),
        ("map", 10_000, [], None, "Nothing learned"),
    ],
)
def test_small_numbers(compare, title, divisor, options, verdict, words):
    finished = compare(build_table(title, scales=dict.fromkeys(("baseline", "mine"), 1 / divisor)), *options)
    assert finished.json["contrasts"][0]["verdict"] == verdict
    assert words in finished.out


def test_unit_percent_accepts_an_arm_that_did_not_learn(compare):
    assert compare(build_table("map", scales={"mine": 0.01}), "--unit", "percent").verdicts == {"mine": "worse"}


@pytest.mark.parametrize(
    ("titles", "metric"),
    [
        (["metrics/precision(B)", "metrics/recall(B)", "metrics/mAP50(B)"], "map50"),
        (["epochs", "AP50", "AP"], "AP"),
        (["best_epoch", "mAP50"], "map50"),
        (["latency", "best mAP epoch", "F1"], "F1"),
        (["mAP 夜间", "mAP"], "map"),
    ],
)
def test_a_known_accuracy_metric_is_preferred_to_earlier_columns(compare, titles, metric):
    (contrast,) = compare(build_table(*titles)).json["contrasts"]
    assert (contrast["metric"], contrast["verdict"]) == (metric, "better")
    assert contrast["difference"] == pytest.approx((1.9 + 2.25 + 2.25) / 3)


def test_an_arm_without_scores_is_not_said_to_have_learned_nothing(compare):
    answer = compare(f"{HEADER}\nbaseline,1,0\nbaseline,2,0\nmine,1,\nmine,2,").json["answer"]
    assert answer == "On mAP50:95, no winner is named: no seed has a score for all its arms."


def test_other_columns_are_exploratory_and_more_arms_are_corrected_for(compare):
    rows = [*ROWS, ("rival", 1, 40), ("rival", 2, 42), ("rival", 3, 39)]
    found = compare("arm,seed,map50,map" + "".join(f"\n{a},{s},{2 * v},{v}" for a, s, v in rows)).json
    assert found["contrasts"][0]["p_adjusted"] == pytest.approx(2 * found["contrasts"][0]["p"])
    assert [(own["metric"], "verdict" in own) for own in found["exploratory"]] == [("map50", False)] * 2


def test_folds_widen_the_interval(compare):
    seeds = compare(CLEAN).json["contrasts"][0]
    folds = compare("seed,arm,fold,map" + "".join(f"\n0,{line}" for line in LINES)).json["contrasts"][0]
    widths = [own["ci"][1] - own["ci"][0] for own in (seeds, folds)]
    assert widths[1] / widths[0] == pytest.approx(((1 / 3 + 1 / 2) / (1 / 3)) ** 0.5)
