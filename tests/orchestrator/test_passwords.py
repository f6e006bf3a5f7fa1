"""Only a URL's scheme, host, port and path are stored or shown."""

from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import passwords
from orchestrator.passwords import without_password
from tests.support.properties import seeded

URLS = {
    "https://me:hunter2@host/w.pt": "https://host/w.pt",
    "http://hunter2@host:5000/mlflow": "http://host:5000/mlflow",
    "http://hun/ter2@host/mlflow": "http://host/mlflow",
    "HTTPS://hunter2@[::1]:5000/a": "HTTPS://[::1]:5000/a",
    "postgresql://me@corp.example:hunter2@host/db": "postgresql://host/db",
    "postgresql://me:a/b@hunter2@host/db": "postgresql://host/db",
    "postgresql://me:a?b=hunter2#@host/db": "postgresql://host/db",
    "postgresql://host/db?user=me&password=hunter2": "postgresql://host/db",
    "postgresql://host:5432/db?user=me@corp&passwd=hunter2": "postgresql://host:5432/db",
    "mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3Dhunter2": "mssql+pyodbc:///",
    "https://host/w.pt?X-Amz-Signature=hunter2&part=1": "https://host/w.pt",
    "https://host/w.pt?hunter2": "https://host/w.pt",
    "https://host/w.pt#hunter2": "https://host/w.pt",
    "https://host/w.pt;session=hunter2": "https://host/w.pt",
    "https://cdn.example/models@v1/w.pt?Policy=hunter2": "https://cdn.example/models@v1/w.pt",
    "s3://KEY:hun/ter2@bucket/results": "s3://bucket/results",
    "sqlite+pysqlcipher://:hunter2@/mlflow.db": "sqlite+pysqlcipher:///mlflow.db",
}


@pytest.mark.parametrize("template", ["{}", "mlflow.uri={}", "a='{}'", "cannot reach {} now", "a={{b: {}, c: 1}}"])
def test_only_scheme_host_and_path_remain(template):
    assert [without_password(template.format(url)) for url in URLS] == list(map(template.format, URLS.values()))


@pytest.mark.parametrize(
    "text",
    [
        "http://127.0.0.1:5000",
        "sqlite:////home/a:b@c/mlflow.db",
        "mlflow.uri=sqlite:////my results/run #1;2/mlflow.db",
        "store=s3://bucket/my results/a@b#1?",
        "model.key=3",
    ],
)
def test_other_text_is_unchanged(text):
    assert without_password(text) == text


@seeded
@given(
    st.sampled_from(["http", "https", "postgresql", "mysql+pymysql"]),
    st.text("ab1 :/?#@&;%[]'\"é\n"),
    st.text("ab1 :/?#@&;=%[]'\"é\n"),
)
def test_no_character_in_a_password_or_query_changes_the_result(scheme, password, query):
    expected = f"uri={scheme}://db.example:5432/runs"
    assert without_password(f"uri={scheme}://me:x{password}@db.example:5432/runs") == expected
    assert without_password(f"{expected}?key={query}") == expected
    assert without_password(f"uri={scheme}://{quote(password, safe='')}@db.example:5432/runs?key={query}") == expected


@pytest.mark.parametrize(
    ("url", "message", "expected"),
    [
        (
            "http://host?passwd=abc",
            "Max retries with url: /?passwd=abc/api (refused)",
            "Max retries with url: / (refused)",
        ),
        ("mssql:///?odbc_connect=PWD%3Dhunter2", "login failed:\n PWD=hunter2", "login failed: PWD=***"),
        ("http://me:hunter2/x@host", "'me:hunter2' is not a host", "'me:***' is not a host"),
        ("mysql://me:a b@host/db", "mysql://me:a b@host/db is down", "mysql://host/db is down"),
    ],
)
def test_library_errors_lose_the_parts_of_the_url_that_they_quote(url, message, expected):
    assert passwords.redact_error(RuntimeError(message), url) == expected
