"""Each way of saving a recording gives the clean file's samples and time, or a message."""

import io
import zipfile
from datetime import datetime

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from twinwatch.storage.archive.samples import Layout
from twinwatch.storage.formats import blocks, text
from twinwatch.storage.formats.files import read_tables
from twinwatch.storage.formats.listing import list_recordings
from twinwatch.storage.formats.reading import Reading

VALUES = np.random.default_rng(0).normal(size=(300, 3)).round(4)
FRAME = pd.DataFrame(VALUES, columns=["B1", "B2", "Pumpé"])
TIMED = FRAME.assign(time=np.arange(300) / 1000)[["time", *FRAME]]
CLEAN = TIMED.to_csv(index=False)
LAYOUT = Layout(("B1", "B2", "Pumpé"), 1000.0, 300, ("g", "", ""))
NAME = "2024-03-14T10-30-00"
TIME = pd.Timestamp("2024-03-14 10:30").value
HEADER, BODY = CLEAN.split("\n", 1)


def read(folder, content, name=f"{NAME}.csv", layout=LAYOUT, **settings):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    [entry], reading = (
        list_recordings(str(folder), settings.get("format", "table")),
        Reading(**settings),
    )
    layout = layout or blocks.describe(read_tables(entry, reading), entry.name, reading)[0]
    return list(blocks.cut(read_tables(entry, reading), entry.name, reading, layout))


def assert_clean(found, time=TIME):
    [block] = found
    np.testing.assert_array_equal(block.samples, VALUES.T)
    assert block.time == time


def stamped(form, start="2024-03-14 10:30", sep=","):
    times = pd.date_range(start, periods=300, freq="ms")
    return TIMED.assign(time=times.strftime(form)).to_csv(index=False, sep=sep)


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def matlab_73(file):
    with h5py.File(file, "w", userblock_size=512) as hdf:
        for name, column in FRAME.items():
            hdf[name] = column.to_numpy()[None]
    file.seek(0)
    file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


FORMS = {
    "clean": CLEAN,
    "semicolons": TIMED.to_csv(index=False, sep=";"),
    "tabs": TIMED.to_csv(index=False, sep="\t"),
    "spaces": TIMED.to_string(index=False),
    "comma and space": CLEAN.replace(",", ", "),
    "decimal commas": TIMED.to_csv(index=False, sep=";", decimal=","),
    "decimal commas and spaces": TIMED.to_csv(index=False, sep=" ", decimal=","),
    "quoted decimal commas": TIMED.to_csv(index=False, decimal=","),
    "all quoted": TIMED.to_csv(index=False, quoting=1),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "title": "Logger 7, pump room\nRate,1000\n\n" + CLEAN,
    "padded title": "Logger 7,,,\n,,,\n" + CLEAN,
    "units row": f"{HEADER}\ns,g,g,g\n{BODY}",
    "units in the header": f"Time (s),B1 [g],B2 [g],Pumpé [g]\n{BODY}",
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n", 40) + ",,,\n  \n\n",
    "case and spaces": f" TIME , b1,B2 ,PUMPÉ\n{BODY}",
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "another order": TIMED[["Pumpé", "B1", "time", "B2"]].to_csv(index=False),
    "index column": TIMED.to_csv(),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "no last newline": CLEAN.rstrip(),
    "a text column": TIMED.assign(state="OK").to_csv(index=False),
    "milliseconds": TIMED.assign(time=np.arange(300))
    .rename(columns={"time": "time_ms"})
    .to_csv(index=False),
    "clock only": stamped("%H:%M:%S.%f"),
    "no time column": FRAME.to_csv(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(tmp_path, form):
    assert_clean(read(tmp_path, FORMS[form]))
    assert_clean(
        read(
            tmp_path, FORMS[form], layout=None, rate=1000.0, columns={name: name for name in FRAME}
        )
    )


@pytest.mark.parametrize(
    "content",
    [
        *(
            stamped(form)
            for form in (
                "%Y-%m-%d %H:%M:%S.%f",
                "%Y-%m-%dT%H:%M:%S.%fZ",
                "%Y/%m/%d %H:%M:%S.%f",
                "%d.%m.%Y %H:%M:%S.%f",
                "%m/%d/%Y %I:%M:%S.%f %p",
                "%d-%b-%Y %H:%M:%S.%f",
                "%B %d, %Y %H:%M:%S.%f",
                "%Y-%m-%d %H:%M:%S",
            )
        ),
        stamped("%d/%m/%Y %H:%M:%S,%f", sep=";"),
        stamped("%Y-%m-%dT%H:%M:%S.%f+02:00", "2024-03-14 12:30"),
        stamped("%Y-%m-%d;%H:%M:%S.%f", sep="\t").replace("\t", ";").replace("time", "date;time"),
        stamped("%Y-%m-%d %H:%M:%S.%f").replace(",", " "),
        TIMED.assign(time=TIME / 1e9 + TIMED.time).to_csv(index=False),
        TIMED.assign(time=TIME // 10**6 + np.arange(300)).to_csv(index=False),
    ],
    ids=lambda content: content.split("\n")[1][:24],
)
def test_times_in_a_column(tmp_path, content):
    assert_clean(read(tmp_path, content, "log.csv"))


@pytest.mark.parametrize(
    "name",
    [
        "pump2_20240314_103000",
        "20240314T1030",
        "2024.03.14.10.30.00",
        "14-03-2024 10.30.00",
        "03-14-2024_10-30",
        "14Mar2024_103000",
        "2024/03/14/103000",
        "2024-03-01/2024-03-14 10h30",
        "1710412200",
        "2024-03-14T11-30-00+0100",
    ],
)
def test_times_in_a_name(tmp_path, name):
    assert_clean(read(tmp_path, CLEAN, f"{name}.CSV"))


BINARY = {
    "a.parquet": TIMED.to_parquet,
    "b.parquet": FRAME.set_index(
        pd.date_range("2024-03-14 11:30", periods=300, freq="ms", tz="Europe/Berlin")
    ).to_parquet,
    "a.npy": lambda file: np.save(file, VALUES),
    "b.npy": lambda file: np.save(file, VALUES.T.copy()),
    "c.npy": lambda file: np.save(file, np.asfortranarray(VALUES)),
    "d.npy": lambda file: np.save(file, FRAME.to_records(index=False)),
    "a.npz": lambda file: np.savez(file, fs=1000, **FRAME),
    "a.mat": lambda file: savemat(file, {"data": VALUES, "fs": 1000}),
    "b.mat": lambda file: savemat(
        file, {"log": {"x": VALUES[:, 0], "y": VALUES[:, 1], "z": VALUES[:, 2]}}
    ),
    "c.mat": matlab_73,
}


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("name", BINARY)
def test_binary_forms(tmp_path, name):
    assert_clean(read(tmp_path, saved(BINARY[name]), f"{NAME}_{name}", None, rate=1000.0))


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    for name in ("source", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "elsewhere/a.csv").write_text(CLEAN)
    (tmp_path / "source/march").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "source")
    (tmp_path / "link").symlink_to(tmp_path / "source")
    for name in ("source", "link"):
        assert [(e.name, e.size) for e in list_recordings(str(tmp_path / name), "table")] == [
            ("march/a.csv", len(CLEAN.encode()))
        ]


def test_a_zip_and_stray_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name in (
            f"march/{NAME}.csv",
            ".DS_Store",
            f"__MACOSX/._{NAME}.csv",
            "README.txt",
            "temp_001.csv",
            "photo.jpg",
            "labels.csv",
        ):
            archive.writestr(name, CLEAN)
    [entry] = list_recordings(str(tmp_path / "all.zip"), "table")
    assert entry.name == f"march/{NAME}.csv"
    assert_clean(list(blocks.cut(read_tables(entry, Reading()), entry.name, Reading(), LAYOUT)))


@pytest.mark.parametrize(
    ("name", "content", "shared", "message", "setting", "time"),
    [
        (
            "03-04-2024_10-30.csv",
            CLEAN,
            {},
            "set day_first",
            {"day_first": True},
            "2024-04-03 10:30",
        ),
        (
            "log.csv",
            stamped("%m/%d/%Y %H:%M:%S.%f", "2024-03-04"),
            {},
            "set day_first",
            {"day_first": False},
            "2024-03-04",
        ),
        (
            "2024-10-27_02-30.csv",
            CLEAN,
            {"timezone": "Europe/Berlin"},
            "set repeated_hour",
            {"repeated_hour": "second"},
            "2024-10-27 01:30",
        ),
        (
            "log.csv",
            stamped("%F %T.%f", "2024-10-27 02:30"),
            {"timezone": "Europe/Berlin"},
            "set repeated_hour",
            {"repeated_hour": "first"},
            "2024-10-27 00:30",
        ),
        ("log.csv", CLEAN, {}, "set `start`", {"start": datetime(2024, 1, 1)}, "2024-01-01"),
        (
            f"{NAME}.csv",
            CLEAN.encode("cp1252"),
            {},
            "set `encoding`",
            {"encoding": "cp1252"},
            "2024-03-14 10:30",
        ),
        (
            f"{NAME}.csv",
            CLEAN.encode("utf-16"),
            {},
            "set `encoding`",
            {"encoding": "utf-16"},
            "2024-03-14 10:30",
        ),
    ],
    ids=range(7),
)
def test_what_is_ambiguous_names_the_setting_that_settles_it(
    tmp_path, name, content, shared, message, setting, time
):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content, name, **shared)
    assert_clean(read(tmp_path, content, name, **shared, **setting), pd.Timestamp(time).value)


def with_line(number, line):
    lines = CLEAN.split("\n")
    lines[number - 1] = line
    return "\n".join(lines)


BAD = {
    "is empty": "",
    "no table of numbers": HEADER,
    "line 301 has 2 of 4 columns: the file looks cut off": CLEAN[: CLEAN.rindex("0.299") + 8],
    "ends after 99 of 300 rows": "\n".join(CLEAN.split("\n")[:100]),
    "line 51, column B2: 'ERR' is not a number": with_line(51, "0.049,1,ERR,2"),
    "line 2, column B1: 'x' is not a number": with_line(2, "0.0,x,1,2"),
    "line 51 has 5 of 4 columns": with_line(51, "0.049,1,2,3,4"),
    "lacks channel B2": TIMED.drop(columns="B2").to_csv(index=False),
    "has the extra channel B9": TIMED.assign(B9=1.5).to_csv(index=False),
    "sample rate is 500 Hz": TIMED.assign(time=2 * TIMED.time).to_csv(index=False),
    "backwards at data row 50": with_line(51, "0.001,1,2,3"),
    "B1 is in m/s2": CLEAN.replace("B1", "B1 (m/s2)"),
    "time column time is empty": TIMED.assign(time=np.nan).to_csv(index=False),
    "same name": CLEAN.replace("B2", "b1"),
    "line is past the limit": "1," * 100_000,
    "columns are past the limit": ("1," * 600 + "1\n") * 20,
}


@pytest.mark.parametrize("message", BAD)
def test_bad_data_gets_a_message(tmp_path, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, BAD[message])


@pytest.mark.parametrize("name", ["a.parquet", "a.npy", "a.npz", "a.mat"])
def test_a_cut_off_binary_file_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match="copy it again"):
        read(tmp_path, saved(BINARY[name])[:2000], f"{NAME}_{name}", None, rate=1000.0)


def test_a_long_recording_is_cut_into_blocks_and_at_its_gaps(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_PIECE", 5000)
    rows = np.r_[0:400, 403:750, 5000:5600]
    frame = pd.DataFrame(
        {
            "time": pd.Timestamp(TIME) + pd.to_timedelta(rows, "ms"),
            **dict.fromkeys(FRAME, rows * 1.0),
        }
    )
    found = read(tmp_path, frame.assign(rpm=1500).to_csv(index=False), "log.csv")
    assert [
        ((block.time - TIME) // 10**6, block.samples.shape[1], block.speed) for block in found
    ] == [
        (start, size, 1500)
        for start, size in ((0, 300), (300, 300), (600, 150), (5000, 300), (5300, 300))
    ]
    np.testing.assert_array_equal(
        found[1].samples[0, 98:105], [398, 399, np.nan, np.nan, np.nan, 403, 404]
    )


@pytest.mark.parametrize(("rate", "digits"), [(20480, 6), (20480, 4), (8192, 4), (25600, 3)])
def test_rounded_times_give_the_rate_and_no_gaps(tmp_path, rate, digits):
    frame = pd.DataFrame(
        {"t": (np.arange(rate) / rate).round(digits), "B1": np.sin(np.arange(rate))}
    )
    [block] = read(tmp_path, frame.to_csv(index=False), layout=Layout(("B1",), rate, rate, ("",)))
    assert block.samples.shape == (1, rate) and np.isfinite(block.samples).all()


def test_femto_time_follows_the_files_number_past_midnight_and_a_wrong_clock(tmp_path):
    content = "".join(f"9;38;46;{n};{a};{b}\n" for n, (a, b, _) in enumerate(VALUES))
    layout = Layout(("horizontal", "vertical"), 25600.0, 300, ("g", "g"))
    [block] = read(tmp_path, content, "acc_09001.csv", layout, format="femto")
    assert block.time == 90_000 * 10**9
    np.testing.assert_array_equal(block.samples, VALUES.T[:2])
