"""Headers, separators, lines and quotes."""

import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import cells, learn, read_new, refusal

from linfit.io.formats import MAX_COLUMNS, ReadOptions
from linfit.io.records import MAX_RECORD_BYTES, split_records

PLAIN = "city,x,y\nZürich,1.5,10\nOslo,2,20\nZürich,-3,45\n"
EXPECTED = {"city": ["Zürich", "Oslo", "Zürich"], "x": [1.5, 2, -3], "y": [10, 20, 45]}
WANTS = {"city": "feature", "x": "feature", "y": "number"}
SAME_TABLE = {
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "runs of spaces": PLAIN.replace(",", "   "),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.rstrip(),
    "byte-order mark": "\ufeff" + PLAIN,
    "quotes": '"' + PLAIN.rstrip().replace(",", '","').replace("\n", '"\n"') + '"',
    "padded quotes": '"' + PLAIN.rstrip().replace(",", '" , "').replace("\n", '"\n"') + '"',
    "padding": PLAIN.replace(",", " , "),
    "names in capitals": PLAIN.replace("city,x,y", "CITY,X, Y"),
    "decomposed accents": PLAIN.replace("ü", "u\u0308"),
    "title": "Sales, y by city\n\n" + PLAIN,
    "title that is a name": "y,,\n" + PLAIN,
    "export details": "Measure,y\nRows,3\n\n" + PLAIN,
    "sep line": "sep=~\n" + PLAIN.replace(",", "~"),
    "blank lines": PLAIN.replace("Oslo", "\n,,\n  \nOslo") + ",,\n\n",
    "trailing separators": PLAIN.replace("\n", ",,\n"),
    "trailing separators on rows": PLAIN.replace("\n", ",\n").replace("y,\n", "y\n"),
    "trailing separator on the header": PLAIN.replace("y\n", "y,\n"),
    "other order and more columns": 'y,"a\nb",x,city\n10,,1.5,Zürich\n20,"c,d",2,Oslo\n45,5" nail,-3,Zürich\n',
    "gzip": gzip.compress(PLAIN.encode()),
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_one_table_saved_in_many_ways(content):
    assert cells(learn(content, WANTS)) == EXPECTED
    assert cells(read_new(learn(PLAIN, WANTS), content)) == EXPECTED
    assert cells(read_new(learn(content, WANTS), PLAIN)) == EXPECTED
    assert cells(learn(content, {"y": "number"})) == {"y": EXPECTED["y"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "data.csv is empty"),
        ("x,y\n", "data.csv has no rows"),
        ("x,yy\n1,2\n", "no column 'y'. Choose from: x, yy."),
        ("x,y,Y \n1,2,3\n", "column 'y' is ambiguous"),
        ("1,2\n3,4\n", "data.read.columns"),
        ("x~y\n1~2\n", "data.read.separator"),
        ("x,y\n1,2\n3\n", "data.csv:3: this row has 1 field"),
        ('Title\n\nx,y\n"a\nb",2\n\nc,3,4\n', "data.csv:7: this row has 3 fields"),
        ("x,y,\n1,2,\n3,4,5\n", "data.csv:3: this row has 3 fields"),
        ("y\n1\n2,5\n", "data.csv:3: this row has 2 fields"),
        ("x,y\n1,12\nx,y\n2,14\n", "data.csv:3: repeated header"),
        ("x,y\na,b\n\ufeffX,Y\nc,d\n", "data.csv:3: repeated header"),
        ("x,y\n1,2\n\nx,y,z\n3,4,5\n", "data.csv:4: this row has 3 fields"),
        ("x,y\na,n\nb,y,c\n", "data.csv:3: this row has 3 fields"),
        ("1,2\n3,4\nx,y\n5,6\n", "data.csv:3: this is the header, but the line above it looks like data"),
        ('y,x\n1,a\n2,"b\n3,c\n', "data.csv:3: a quote opens"),
        ('y,x\n1,a\n2,"b\n3,"c"\n', "data.csv:3: a quote opens"),
        ("x,y\nkg,m\n1,2\n3,4\n", "data.csv:2: column 'x' has 'kg'"),
        ("x,y\na,1\né,2\n".encode("cp1252"), "data.csv:3: this line is not UTF-8"),
        ("é,y\na,1\n".encode("cp1252"), "data.csv:1: this line is not UTF-8"),
        ("x,y\n1,2\n".encode("utf-16"), "data.read.encoding"),
        (b"\x28\xb5\x2f\xfd\0", "truncated zstd"),
        (b"\xfd7zXZ\0", "compressed with xz"),
        (b"\xd0\xcf\x11\xe0rest", "old .xls spreadsheet"),
        (gzip.compress(b"x,y\n1,2\n", mtime=0)[:-6], "truncated gzip"),
        pytest.param("y" + ",c" * MAX_COLUMNS, "the limit is 20,000", id="too wide"),
    ],
)
def test_refusals_name_the_line_and_cause(content, message):
    assert message in refusal(learn, content)


def test_a_row_past_the_limit_is_refused():
    assert "data.csv:3: this row is longer" in refusal(learn, 'x,y\n1,2\n3,"' + "a" * MAX_RECORD_BYTES)


def test_a_level_equal_to_the_targets_name_is_no_header():
    assert cells(learn(",x,y\n0,a,y\n1,b,n\n")) == {"x": ["a", "b"], "y": ["y", "n"]}


def test_tabs_beat_the_spaces_within_names():
    assert cells(learn("home town\ty\nNew York\t1\n")) == {"home town": ["New York"], "y": [1]}


def test_kept_columns_are_as_typed():
    batch = read_new(learn("y\n1\n"), 'id,y\n007,1.50\n" a ""b""\r\nc",NA\n', keep=["ID", "y"])
    assert batch.kept.to_pydict() == {"ID": ["007", ' a "b"\r\nc'], "y": ["1.50", "NA"]}
    assert cells(batch) == {"y": [1.5, None]}


def test_a_header_alone_gives_one_empty_batch():
    assert cells(read_new(learn(PLAIN), "y,x,city\n")) == {"city": [], "x": [], "y": []}


@pytest.mark.parametrize(
    ("content", "read"),
    [
        (PLAIN.split("\n", 1)[1], {"columns": ("city", "x", "y")}),
        (PLAIN.replace(",", "~"), {"separator": "~"}),
        (PLAIN.replace(",", ";").replace(".", ","), {"decimal": ",", "separator": "semicolon"}),
    ],
)
def test_saved_settings_read_both_the_training_file_and_an_ordinary_one(content, read):
    loaded = learn(content, {"city": "feature", "x": "feature"}, **read)
    expected = {"city": EXPECTED["city"], "x": EXPECTED["x"]}
    for new in (content, PLAIN, "x,city\n1.5,Zürich\n2,Oslo\n-3,Zürich\n"):
        assert cells(read_new(loaded, new, trained_with=read)) == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_new_data_is_decoded_as_training_was_unless_set(encoding):
    read = {"encoding": encoding}
    loaded = learn(PLAIN.encode(encoding), WANTS, **read)
    assert cells(read_new(loaded, PLAIN.encode(encoding), trained_with=read)) == EXPECTED
    assert cells(read_new(loaded, PLAIN, trained_with=read, encoding="utf-8")) == EXPECTED


def test_saved_column_names_never_rename_another_header():
    read = {"columns": ("a", "b", "c")}
    loaded = learn("p,q,r\n", {"a": "feature", "b": "feature"}, **read)
    assert "no column 'b'" in refusal(read_new, loaded, "a,z,c\np,q,r\n", trained_with=read)
    assert "data.read.columns names 3" in refusal(read_new, loaded, "p,q\n", trained_with=read)


def test_lines_are_counted_across_blocks():
    rows = "".join(f'"{"a" * 1500}\nb",{row}\r\n\r\n' for row in range(3000))
    loaded = learn(f"Title\nx,y\n{rows}")
    assert loaded.where(2999) == "data.csv:9000"
    assert cells(loaded)["y"] == list(range(3000))
    assert "new.csv:9002: column 'y' has 'oops'" in refusal(read_new, loaded, f"x,y\n{rows}c,oops\n")


@given(
    st.lists(st.lists(st.text('a,"\r\n é', max_size=4), min_size=2, max_size=2), max_size=8),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 12),
)
def test_records_match_the_csv_module_wherever_blocks_end(rows, line_end, size):
    stream = io.StringIO(newline="")
    csv.writer(stream, lineterminator=line_end, quoting=csv.QUOTE_ALL).writerows(rows)
    data = stream.getvalue().encode()
    reader = csv.reader(io.StringIO(stream.getvalue(), newline=""))
    lines = [1, *(reader.line_num + 1 for _ in reader)][:-1]
    batches = list(split_records((data[at : at + size] for at in range(0, len(data), size)), ",", "name", 1))
    found = [next(csv.reader([batch[row].decode()])) for batch in batches for row in range(len(batch))]
    assert found == rows
    assert [line for batch in batches for line in batch.lines] == lines


@pytest.mark.parametrize(
    "read",
    [
        {"separator": "ab"},
        {"separator": '"'},
        {"encoding": "klingon"},
        {"encoding": "base64"},
        {"date_format": "DD/MM/YYYY"},
        {"decimal": ",", "thousands": ","},
    ],
)
def test_bad_settings_are_refused(read):
    with pytest.raises(ValueError, match=list(read)[-1]):
        ReadOptions(**read)
