"""Every YAML file of a user's is refused, in one line, if it is too deep, too large or recursive."""

import pytest

from tests.orchestrator.test_refusals import assert_refused

ALIAS_LEVELS = "".join(f"k{level}: &k{level} [{f'*k{level - 1}, ' * 10}]\n" for level in range(1, 6))
DOCUMENTS = {
    "deep": ("arms: " + "{a: " * 3000 + "}" * 3000, "line 1: values are nested more than 32 levels"),
    "deep by aliases": (
        "k0: &k0 x\n" + "".join(f"k{level + 1}: &k{level + 1} {{a: *k{level}}}\n" for level in range(40)),
        "line 33: values are nested more than 32 levels",
    ),
    "recursive": ("arms: {a: &a {train: *a}}", "line 1: the alias *a refers to a value that contains it"),
    "many values by aliases": (f"k0: &k0 x\n{ALIAS_LEVELS}", "line 6: with aliases expanded"),
    "long text by aliases": (f"k0: &k0 {'x' * 2000}\n{ALIAS_LEVELS}", "line 4: with aliases expanded"),
    "large": ("#" * 1_000_001, "larger than 1,000,000 bytes"),
    "invalid escape": ('arms: "\\U99999999"', "is not valid YAML"),
}
COMMANDS = {
    "include": ["sweep", "modality", "include=bad.yaml"],
    "space": ["sweep", "modality", "search.space=bad.yaml"],
    "site": ["sweep", "modality"],
    "data": ["check-data", "data=yolo", "data.root=bad.yaml"],
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_study_file_past_a_limit_is_refused(command, workspace, name):
    text, message = DOCUMENTS[name]
    (workspace.folder / "bad.yaml").write_text(text)
    assert_refused(command("sweep", "bad.yaml"), workspace, "bad.yaml", message)


@pytest.mark.parametrize("kind", COMMANDS)
def test_other_yaml_files_have_the_same_limits(command, workspace, monkeypatch, kind):
    text, message = DOCUMENTS["recursive"]
    (workspace.folder / "bad.yaml").write_text(text)
    if kind == "site":
        monkeypatch.setenv("ORCHESTRATOR_SITE", "bad.yaml")
    assert_refused(command(*COMMANDS[kind]), workspace, "bad.yaml", message)


@pytest.mark.parametrize(
    ("value", "message"),
    [("[" * 3000 + "]" * 3000, "nested more than 32 levels"), ("[!!int x]", "invalid !!tag")],
    ids=["deep", "invalid tag"],
)
def test_an_override_has_the_same_limits(command, workspace, value, message):
    finished = command("sweep", "modality", f"arms={value}")
    assert_refused(finished, workspace, "'arms=[", message)
    assert len(finished.err) < 300
