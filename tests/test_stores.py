"""S3, against a server on loopback with dummy keys, and Delta Lake tables."""

import errno
import traceback
from pathlib import Path

import polars as pl
import pytest
import s3fs
from moto.server import ThreadedMotoServer
from polars.testing import assert_frame_equal
from samples import assert_same

from seqpress import SeqpressError, fingerprint, load, similar, write_table

SECRET = "dummy-secret-key"


@pytest.fixture(scope="module")
def store():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "dummy-id",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        store = s3fs.S3FileSystem(use_listings_cache=False)
        store.mkdir("logs")
        yield store
    server.stop()


def test_inputs_outputs_and_models(store, run, events):
    for (member,), rows in events.group_by("member"):
        store.pipe(
            f"logs/events/member={member}/part-0.csv", rows.drop("member").write_csv().encode()
        )
    store.pipe("logs/events/_SUCCESS", b"")
    options = "--id user --time at --dim 8 --max-steps 2 --checkpoint-seconds 0"
    status, output = run(
        f"embed s3://logs/events {options} --model s3://logs/out/m -o s3://logs/out/v.parquet"
    )
    assert (status, "to s3://logs/out/v.parquet" in output) == (0, True)
    assert store.find("logs/out") == ["logs/out/m", "logs/out/v.parquet"]
    assert SECRET.encode() not in store.cat("logs/out/m")

    model = load("s3://logs/out/m", verbose=False)
    expected = model.transform(events)
    assert_same(pl.read_parquet(store.cat("logs/out/v.parquet")), expected)
    assert_same(model.transform("s3://logs/events/*/*.csv"), expected)
    assert fingerprint("s3://logs/out/v.parquet") == fingerprint("s3://logs/out/m")
    assert run("transform s3://logs/out/m events.csv -o s3://logs/out/v.npy")[0] == 0
    assert_frame_equal(similar("s3://logs/out/v.npy", 3), similar(expected, 3), abs_tol=1e-3)
    assert (
        "also reads" in run("transform s3://logs/out/m s3://logs/*/v.* -o s3://logs/out/v.npy")[0]
    )


def test_a_failed_write_leaves_the_earlier_object(store, events):
    def parts():
        yield events
        raise OSError(errno.ENOSPC, "No space left on device")

    write_table(events.head(1), "s3://logs/kept.csv")
    with pytest.raises(OSError, match="No space"):
        write_table(parts(), "s3://logs/kept.csv")
    assert len(pl.read_csv(store.cat("logs/kept.csv"))) == 1


def test_messages_name_the_address_and_no_credential(store, model, run):
    store.pipe("logs/bad.csv", b"user,at,item,member,amount\n1,never,tea,true,1\n")
    for source, words in [
        ("s3://logs/bad.csv", "row 1 of s3://logs/bad.csv"),
        ("s3://logs/absent.csv", "no object s3://logs/absent.csv"),
        (f"s3://id:{SECRET}@logs/bad.csv", "holds a credential"),
        (f"az://logs/bad.csv?sv=1&sig={SECRET}", "holds a credential"),
    ]:
        with pytest.raises(SeqpressError, match=words) as refusal:
            model.transform(source)
        assert SECRET not in "".join(traceback.format_exception(refusal.value))
    assert "no such bucket" in run("embed events.csv --id user --time at -o s3://absent/v.csv")[0]


def test_a_delta_table_is_read_without_its_deleted_rows(store, model, events, tmp_path):
    events.with_columns(amount=1.0).write_delta(tmp_path)
    events.write_delta(tmp_path, mode="overwrite")
    store.put(str(tmp_path), "logs/delta", recursive=True)
    for source in (tmp_path, "s3://logs/delta"):
        assert_same(model.transform(source), model.transform(events))
    with pytest.raises(SeqpressError, match="Delta Lake table, whose files"):
        model.transform(Path(tmp_path, "**", "*.parquet"))
