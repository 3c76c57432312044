import pytest

import lightning_plants as lp
from helpers import noise, write


def numbers(root, text, **options):
    for seed, name in enumerate("abc"):
        write(root / f"{name}.jpg", noise(seed))
    write(root / "numbers.csv", text)
    dataset = lp.read_dataset(root, "regress", **options)
    return dataset.class_names, [sample.value for sample in dataset.samples]


@pytest.mark.parametrize(
    "text",
    [
        "file,mass\na.jpg,1.5\nb.jpg,-2\nc.jpg,1200",
        "file;mass\r\na.jpg;1,5\r\nb.jpg;-2\r\nc.jpg;1.200,0\r\n",
        'file,mass\na.jpg,"1,5"\nb.jpg,\u22122\nc.jpg,1200',
        'file,mass\na.jpg,1.5 %\nb.jpg,-2%\nc.jpg,"1,200.0"',
        "id\tfile\tsite\tmass\n1\ta.jpg\tx\t15e-1\n2\tb.jpg\ty\t-2\n3\tc.jpg\tz\t1 200",
    ],
)
def test_numbers_as_people_write_them(tmp_path, text):
    assert numbers(tmp_path, text) == (["mass"], [1.5, -2, 1200])


def test_an_empty_cell_leaves_its_photo_out_and_zero_does_not(tmp_path):
    assert numbers(tmp_path, "file,mass\na.jpg,0\nb.jpg,NA\nc.jpg,4")[1] == [0, None, 4]


def test_one_of_several_columns_is_chosen_by_its_title(tmp_path):
    text = "file,mass,SPAD\na.jpg,1,4\nb.jpg,2,5\nc.jpg,3,6"
    assert numbers(tmp_path, text, class_column="spad") == (["SPAD"], [4, 5, 6])
    with pytest.raises(lp.UserError, match=r"the column is unclear \(mass, SPAD\)"):
        numbers(tmp_path, text)
    with pytest.raises(lp.UserError, match="no column is called 'area'"):
        numbers(tmp_path, text, class_column="area")


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("high", "line 3, column 'mass': 'high' is not a number"),
        ("<0.1", "line 3, column 'mass': '<0.1' is not a number"),
        ("inf", "line 3, column 'mass': 'inf' is not a number"),
        ("2,5", "line 3 has more cells than the header"),
        ('"1,234"', "line 3: '1,234' may have a decimal comma or a thousands separator"),
    ],
)
def test_a_cell_that_is_no_plain_number_is_named(tmp_path, cell, words):
    with pytest.raises(lp.UserError, match=words):
        numbers(tmp_path, f"file,mass\na.jpg,1\nb.jpg,{cell}\nc.jpg,3")
