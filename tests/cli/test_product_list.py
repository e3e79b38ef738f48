import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vendsight.cli.product_list import Listed, photo_folders, read_product_list
from vendsight.core.errors import InputError

BOTH = [Listed("Café, 330 ml", "007"), Listed("Cola", "12")]


def read(folder, data, **options):
    (path := folder / "list.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_product_list(path, **options)


@pytest.mark.parametrize(
    "text",
    [
        'name,sku\n"Café, 330 ml",007\nCola,12',
        "\ufeffsep=;\r\nProduct;Price;Product code\r\nCafé, 330 ml;1,20;007\r\n;;\r\nCola;0,90;12\r\nTotal;2,10;\r\n",
        'Range for May\n\nSKU\tProduct name\n="007"\t Cafe\u0301,\u00a0330 ml \n12\tCola\t\n12\tCola\n',
    ],
)
def test_a_list_is_read_as_spreadsheets_save_it(tmp_path, text):
    assert read(tmp_path, text) == BOTH


def test_another_encoding_is_named_and_never_guessed(tmp_path):
    data = "name;sku\nCafé, 330 ml;007\nCola;12".encode("cp1252")
    with pytest.raises(InputError, match="--encoding"):
        read(tmp_path, data)
    assert read(tmp_path, data, encoding="cp1252") == BOTH


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Cola,12", "no column is headed"),
        ("name,sku\n", "no product"),
        ("name,sku\nCola,5.449E+12", "line 2: the SKU was rounded"),
        ("name,sku\nCola,1\nTea,1", "lines 2 and 3 have the same SKU"),
        ("name,sku\nCola, large,1", "line 2: it has more cells"),
        ('name,sku\n"Cola,1\nTea,2', "unexpected end"),
        ("name,sku\n,1", "line 2: the product has no name"),
    ],
)
def test_a_doubtful_list_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@given(st.lists(st.text("aé,;\"'|=7", min_size=1), min_size=1, unique=True), st.sampled_from(",;\t"))
def test_any_name_comes_back_as_it_was_written(tmp_path_factory, names, delimiter):
    listed = [Listed(f"x{name}", str(number)) for number, name in enumerate(names)]
    rows = [("name", "sku"), *((product.name, product.sku) for product in listed)]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    assert read(tmp_path_factory.getbasetemp(), text.getvalue()) == listed


def test_a_folder_is_never_given_to_two_products(tmp_path):
    (tmp_path / "cola 15l").mkdir()
    assert photo_folders([Listed("Cola 1/5l"), Listed("Tea")], tmp_path) == {Listed("Cola 1/5l"): tmp_path / "cola 15l"}
    with pytest.raises(InputError, match="name folders by SKU"):
        photo_folders([Listed("Cola 1.5l"), Listed("Cola 15l")], tmp_path)
