import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from samples import assert_same, make_series

from seqpress import DenseAutoencoder, SequenceAutoencoder, TextAutoencoder, load
from seqpress.cli.settings import SETTINGS

SMALL = "--dim 8 --hidden-size 8 --max-steps 4"
FIT = f"events.csv --id user --time at {SMALL}"


def test_fit_then_transform_is_embed_is_the_library(run, events):
    code, printed = run(f"fit {FIT} --model m --seed 3 --as-of 2024-03-01")
    assert code == 0
    assert "item    category of 5 values" in printed
    assert run("transform m events.csv --output a.parquet --as-of 2024-03-01")[0] == 0
    assert run(f"embed {FIT} --output b.csv --seed 3 --as-of 2024-03-01 --quiet") == (0, "")
    model = SequenceAutoencoder("user", "at", dim=8, hidden_size=8, max_steps=4, random_state=3)
    expected = model.fit_transform(events, as_of="2024-03-01")
    assert_same(pl.read_parquet("a.parquet"), expected)
    assert_same(pl.read_csv("b.csv"), expected)
    code, printed = run("info m")
    assert "time: calendar time" in printed
    assert "Output: 8 columns" in printed


def test_npy_in_and_out(run):
    assert run(f"embed {FIT} --output v.npy --model m")[0] == 0
    expected = load("m").transform("events.csv")
    assert_same(np.load("v.npy"), expected.drop("user").to_numpy())
    assert pl.read_csv("v.ids.csv").equals(expected.select("user"))
    np.save("series.npy", make_series())
    assert run("embed series.npy --output s.csv --plain --dim 3 --max-steps 2")[0] == 0
    assert pl.read_csv("s.csv").columns == ["item", "seq_0", "seq_1", "seq_2"]


def test_every_option_is_a_parameter():
    estimators = SequenceAutoencoder(), TextAutoencoder(), DenseAutoencoder()
    assert set(SETTINGS).difference(*(x.get_params() for x in estimators)) == {
        "seed",
        "plain",
        "dense",
    }


def test_text(run, tmp_path):
    (tmp_path / "lines.txt").write_bytes("\ufeffgood tea\r\n\r\n好茶\r\ngood tea\r\n".encode())
    assert run(f"embed lines.txt -o v.npy --model m {SMALL}")[0] == 0
    assert_same(np.load("v.npy"), load("m").transform(["good tea", "", "好茶", "good tea"]))
    assert run(f"fit events.csv --text item --id user --model m {SMALL}")[0] == 0
    assert run("transform m events.csv -o v.parquet")[0] == 0
    assert pl.read_parquet("v.parquet")["user"].equals(pl.read_csv("events.csv")["user"])
    assert "vocabulary of" in run("info m")[1]
    assert "--as-of" in run("transform m events.csv -o v.csv --as-of 2024-01-01")[0]


def test_dense(run, events):
    assert (
        run(
            "embed events.csv --dense --ignore user --hidden 9 --hidden 5 --dim 3 --max-steps 5 "
            "-o v.csv --model m"
        )[0]
        == 0
    )
    assert_same(pl.read_csv("v.csv").drop("item").to_numpy(), load("m").transform(events))
    assert "hidden=[9, 5]" in run("info m")[1]
    assert "--time does not apply to a DenseAutoencoder" in run(f"embed {FIT} --dense -o v.csv")[
        0
    ].replace("--hidden-size, ", "")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("embed nothing.csv --id user -o v.csv", "There is no file nothing.csv"),
        (
            "embed events.csv --id usr -o v.csv",
            'no column "usr" in events.csv. Its columns are "user"',
        ),
        ("embed events.csv -o v.csv", "--id"),
        ("embed broken.parquet --id user -o v.csv", "Cannot read broken.parquet"),
        ("embed empty.csv --id user -o v.csv", "Cannot read empty.csv"),
        ("embed ragged.csv --id user -o v.csv", "Cannot read ragged.csv"),
        ("embed latin.csv --id user -o v.csv", "--encoding"),
        (f"embed {FIT} -o v.txt", "expected a name ending in"),
        (f"embed {FIT} -o nowhere/v.csv", "no folder nowhere"),
        (f"embed {FIT} -o events.csv", "also reads or writes it"),
        (f"embed {FIT} -o v.csv --model v.csv", "also reads or writes it"),
        (f"embed {FIT} -o v.csv --as-of never", "as_of must be"),
        (f"embed {FIT} -o v.csv --dim 0", "dim must be"),
        (f"fit {FIT} --model v.csv --optimizer sgd --learning-rate 1e30", "no longer finite"),
        ("transform events.csv events.csv -o v.csv", "not a seqpress model"),
        ("info nothing", "no model file nothing"),
        ("demo -o v.csv", "expected a name ending in"),
    ],
)
def test_errors_name_the_cause_and_leave_the_output_alone(run, tmp_path, command, message):
    files = {"broken.parquet": b"PAR1", "empty.csv": b"", "v.csv": b"earlier"}
    files |= {"ragged.csv": b"user,x\n1,2\n1,2,3\n", "latin.csv": b"user,x\n1,caf\xe9\n"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert message in run(command)[0]
    assert (tmp_path / "v.csv").read_text() == "earlier"


def test_a_real_process_fails_without_a_traceback_and_helps_without_torch(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "seqpress", "info", tmp_path], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (1, f"Error: There is no model file {tmp_path}.\n")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "seqpress", "embed", "--help"],
        capture_output=True,
        text=True,
    )
    assert "--as-of" in done.stdout
    assert "torch" not in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="uses a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar(run):
    command = [sys.executable, "-m", "seqpress", *f"fit {FIT} --model m".split()]
    script = f"import pty; pty.spawn({command})"
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    done = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        stdin=subprocess.DEVNULL,
        env=environment,
    )
    assert "━" in done.stdout.decode()
    assert "autoencoder step 0" not in done.stdout.decode()


def test_the_demo(run, tmp_path):
    code, printed = run("demo --noise 0.1 --quiet")
    assert code == 0
    assert float(printed.split("%")[0].split()[-1]) > 93
    assert (tmp_path / "seqpress-demo.png").read_bytes().startswith(b"\x89PNG")


def test_kernels_compile_where_nothing_can_be_written(tmp_path):
    """Numba's locator for notebook cells finds no place for any file."""
    script = (
        "import polars, seqpress.io.cells as x; print(x.stable_hash(polars.Series([1]))[0] < 1)"
    )
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert done.stdout == "True\n", done.stderr


@pytest.mark.parametrize("option", ["--label"])
def test_a_second_column_is_a_usage_error(run, option):
    code, printed = run(f"embed events.csv {option} user {option} item -o v.csv")
    assert code == 2
    assert "takes one column" in printed
