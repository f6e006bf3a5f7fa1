"""Contrasts as tables and as JSON, alike for a study and for `orchestrator compare`."""

from orchestrator.analysis.conclusions import Conclusions
from orchestrator.analysis.estimates import Estimate
from orchestrator.analysis.metrics import metric_label
from orchestrator.analysis.question import Contrast
from orchestrator.report.answer import answer, digits, explanation
from orchestrator.report.table import Cell, Interval, Table, number

P = ".3g"


def replicates_are(conclusions: Conclusions) -> str:
    shares = conclusions.evidence.test_shares.values()
    return "seeds" if not any(shares) else "folds" if all(shares) else "folds or seeds"


def verdict_table(conclusions: Conclusions) -> Table:
    question, unit = conclusions.question, replicates_are(conclusions)
    rows = [
        [
            finding.contrast.arm,
            finding.contrast.reference,
            *_estimate_cells(finding.estimate, digits(conclusions)),
            number(finding.p_adjusted, P),
            number(finding.p_equivalent_adjusted if finding.verdict == "equivalent" else None, P),
            finding.verdict or "none",
            number(finding.seeds_needed, "d"),
            explanation(finding),
        ]
        for finding in conclusions.findings
    ]
    header = ["arm", "against", unit, "difference", "95 % CI", "p", "adjusted p", "equivalence p"]
    header += ["verdict", "seeds needed", "note"]
    caption = (
        f"Differences in {metric_label(question.metric)}, paired over {unit}; "
        f"{'lower' if question.lower_is_better else 'higher'} is better. The interval and p are unadjusted."
    )
    if (count := len(question.contrasts)) > 1:
        caption += f" Verdicts are corrected for {count} contrasts by Holm's method."
    if conclusions.evidence.looks is not None:
        caption += " Adjusted p allows for repeated looks at the results."
    if question.margin is not None:
        caption += f" Equivalence is tested against a margin of ±{question.margin:g}."
    if any(finding.seeds_needed for finding in conclusions.findings):
        caption += " The seeds needed are the total for 80 % power, if the true difference and spread are those seen."
    return Table("verdicts", caption, header, rows).without_empty_columns()


def exploratory_table(conclusions: Conclusions) -> Table:
    spec = digits(conclusions)
    rows = [
        [own.contrast.arm, own.contrast.reference, metric_label(own.metric), *_estimate_cells(own.estimate, spec)]
        for own in conclusions.explorations
    ]
    caption = "Exploratory differences. They are not corrected, so about one p in twenty is under 0.05 by chance."
    header = ["arm", "against", "metric", replicates_are(conclusions), "difference", "95 % CI", "p"]
    return Table("exploratory", caption, header, rows).without_empty_columns()


def _estimate_cells(found: Estimate | None, spec: str) -> list[Cell]:
    if found is None:
        return [number(0, "d"), None, None, None]
    return [number(found.count, "d"), number(found.mean, f"+{spec}"), Interval.of(found, spec), number(found.p, P)]


def conclusions_json(conclusions: Conclusions) -> dict[str, object]:
    metric = conclusions.question.metric
    return {
        "answer": answer(conclusions),
        "arms": [
            {"arm": arm, "metric": metric, "mean": found and found.mean, **_spread_json(found)}
            for arm, found in conclusions.arms.items()
        ],
        "contrasts": [
            {
                **_contrast_json(finding.contrast, metric, finding.estimate),
                "p_adjusted": finding.p_adjusted,
                "p_equivalent_adjusted": finding.p_equivalent_adjusted,
                "verdict": finding.verdict,
                "seeds_needed": finding.seeds_needed,
                "levels": finding.levels,
                "note": explanation(finding) or None,
            }
            for finding in conclusions.findings
        ],
        "exploratory": [_contrast_json(own.contrast, own.metric, own.estimate) for own in conclusions.explorations],
    }


def _contrast_json(contrast: Contrast, metric: str, found: Estimate | None) -> dict[str, object]:
    named = {"arm": contrast.arm, "reference": contrast.reference, "kind": contrast.kind, "metric": metric}
    return {**named, "difference": found and found.mean, **_spread_json(found), "p": found and found.p}


def _spread_json(found: Estimate | None) -> dict[str, object]:
    return {"n": found.count if found else 0, "sd": found and found.sd, "ci": found and found.interval}
