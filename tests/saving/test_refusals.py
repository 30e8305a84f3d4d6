"""A file that is not a whole model of a known version is refused, and the message says why."""

import io
import pickle
import zipfile

import numpy as np
import pytest

import jelm
from jelm.saving import archive

X = np.random.default_rng(0).normal(size=(60, 2))


@pytest.fixture(scope="module")
def model():
    return jelm.ELMRegressor(num_neurons=8).fit(X, X[:, 0])


@pytest.fixture
def path(model, tmp_path):
    jelm.save(tmp_path / "model.jelm", model)
    return tmp_path / "model.jelm"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as old:
        entries = {entry: old.read(entry) for entry in old.namelist()}
    entries[name] = change(entries[name])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for entry, content in entries.items():
            new.writestr(entry, content)


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def refused(path, message):
    with pytest.raises(jelm.ModelFileError, match=f"cannot load .*model.jelm: .*{message}"):
        jelm.load(path)


def test_foreign_files(path):
    np.savez(other_zip := io.BytesIO(), a=X)
    for content in [b"a,b\n1,2\n", pickle.dumps({}), other_zip.getvalue()]:
        path.write_bytes(content)
        refused(path, "not a jelm model file")
    path.write_bytes(b"")
    refused(path, "empty")
    path.unlink()
    with pytest.raises(FileNotFoundError):
        jelm.load(path)
    path.mkdir()
    refused(path, "not a regular file")


def test_every_truncation(path):
    whole = path.read_bytes()
    for length in [*range(4, len(whole), 211), len(whole) - 1]:
        path.write_bytes(whole[:length])
        refused(path, "truncated")


def test_a_changed_byte_is_refused_or_harmless(path, model):
    whole, refusals = path.read_bytes(), 0
    for place in range(0, len(whole), 29):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            loaded = jelm.load(path)
        except jelm.ModelFileError:
            refusals += 1
        else:
            np.testing.assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert refusals > 200


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version":2', b'"version":3', "version 3, which is newer .* upgrade jelm"),
        (b'"version":2', b'"version":"2"', "no valid format version"),
        (b'"sigmoid"', b'"math.sqrt"', "needs 'math.sqrt'"),
        (b'"ELMRegressor"', b'"ELMClassifier"', "do not fit"),
        (b'"flat_target"', b'"other"', "do not fit"),
        (b'{"array":0}', b'{"array":999}', "do not fit"),
        (b'"model":', b'"model":' + b"[" * 5000, "damaged"),
    ],
    ids=range(7),
)
def test_an_edited_document(path, old, new, message):
    rewrite(path, "model.json", lambda text: text.replace(old, new))
    refused(path, message)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.array([None])), "of type object"),
        (npy(np.zeros(5)), "do not fit"),
        (npy(np.zeros(2)).replace(b"(2,), }" + b" " * 11, b"(200000000000,), }"), "declares"),
        (bytes(2**25), "too large unpacked"),
    ],
    ids=range(4),
)
def test_a_replaced_array(path, content, message):
    rewrite(path, "arrays/0.npy", lambda _: content)
    refused(path, message)


def test_a_huge_file_is_not_read(path):
    with path.open("ab") as file:
        file.truncate(archive.MAX_BYTES + 1)  # sparse, so it takes no disk
    refused(path, "too large")


def test_a_file_zipped_again_still_opens(path, model):
    rewrite(path, "model.json", bytes)
    np.testing.assert_array_equal(jelm.load(path).predict(X), model.predict(X))
