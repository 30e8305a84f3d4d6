import numpy as np
import pytest

from experiments import datasets
from experiments.errors import StudyError

ARFF = """@relation tiny
@attribute motor {E, A, C}
@attribute gain {5, 3, 10}
@attribute class real
@data
""" + "".join(f"{'EAC'[i % 3]},{(5, 3, 10)[i // 4]},{i}\n" for i in range(12))


@pytest.fixture
def _tiny_file(monkeypatch, tmp_path):
    (tmp_path / "tiny.arff").write_text(ARFF)
    monkeypatch.setattr(datasets, "fetch", lambda *_: tmp_path / "tiny.arff")
    yield
    datasets._read.cache_clear()


def test_every_file_has_a_checksum():
    files = {dataset.file for dataset in datasets.DATASETS.values()} - {None}
    assert files == set(datasets._checksums())
    assert (len(datasets.PAPER), len(datasets.DEV)) == (8, 15)


def test_a_split_is_two_thirds_normalised_by_its_training_rows():
    x, y = datasets.load("cancer")
    split = datasets.split("cancer", 3)
    train, test = split.x_train.index, split.x_test.index
    assert (len(train), len(test)) == (379, 190)
    assert sorted([*train, *test]) == list(range(569))
    expected = (x.iloc[test] - x.iloc[train].mean()) / x.iloc[train].std(ddof=0)
    np.testing.assert_allclose(split.x_test, expected, atol=1e-9)
    np.testing.assert_array_equal(split.y_test, y[test])
    assert split.classify


def test_splits_differ_from_each_other_and_never_change():
    first_rows = [list(split.x_train.index[:3]) for split in datasets.splits("cancer", 2)]
    assert first_rows == [[512, 457, 439], [421, 47, 292]]


@pytest.mark.usefixtures("_tiny_file")
def test_a_development_set_keeps_its_text_and_reads_nominal_numbers_as_numbers():
    split = datasets.split("autompg", 0)
    assert set(split.x_train["motor"]) == {"A", "C", "E"}
    assert set(split.x_train["gain"]) == {3.0, 5.0, 10.0}
    assert not split.classify


@pytest.mark.usefixtures("_tiny_file")
def test_a_paper_set_codes_each_letter_as_one_number_in_alphabetical_order():
    split = datasets.split("servo", 0)
    letters = np.array(list("EAC"))[split.y_train.astype(int) % 3]
    a, c, e = split.x_train["motor"].groupby(letters).first()
    assert c - a == pytest.approx(e - c)
    assert a < e


def test_an_unknown_set_lists_the_known_ones():
    with pytest.raises(StudyError, match=r"no data set 'iris'.*ailerons"):
        datasets.load("iris")
