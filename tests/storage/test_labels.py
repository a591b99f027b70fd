import pytest

from twinwatch.storage.formats.labels import parse_labels

RUNS = ["healthy/a", "test/a", "test/Bé", "test/c"]


@pytest.mark.parametrize(
    "text",
    [
        "run,fault,severity\ntest/a,none,0\nBé,dry_friction,0.2\n",
        "\ufeffMy labels\r\n\r\n Severity ; RUN ;Fault\r\n;test\\a.csv;Healthy\r\n;;\r\n0,2;be\u0301.CSV;Dry friction\r\n",
        "run\tfault\tseverity\tnote\ntest/a\t\t\tfine\ntest/Bé\tdry-friction\t20 %\t\n",
        "run   fault        severity\ntest/a none 0\nBé    dry_friction 2e-1\n",
    ],
)
def test_forms(text):
    assert parse_labels(text, RUNS) == (
        {"test/a": ("none", 0.0), "test/Bé": ("dry_friction", 0.2)},
        [],
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a,none,0", "line 2: 'a' could be healthy/a or test/a"),
        ("c,x,high", "line 2: the severity"),
        ("c,x,0,2", "line 2: it has 4 cells"),
        ("c,x,1\nc,y,1", "line 3: 'c' already"),
    ],
)
def test_mistakes(body, message):
    with pytest.raises(ValueError, match=message):
        parse_labels(f"run,fault,severity\n{body}", RUNS)


def test_a_label_may_come_before_its_run():
    assert parse_labels("run,fault\nz,none", RUNS) == ({}, ["z"])
