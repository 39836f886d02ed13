"""Workbooks, arrays, MAT files and Parquet."""

import struct
import zipfile
import zlib

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal
from scipy.io import savemat
from scipy.sparse import csc_array
from table_helpers import HEADER, NAMES, ROOT, ROWS, VALUES, measure, saved, saved_book

from gaussmix.io.tables import guards

TYPED = [
    [row[0], *(None if np.isnan(value) else value for value in values)]
    for row, values in zip(ROWS, VALUES.tolist(), strict=True)
]
SHEET, NOTES = [HEADER, *TYPED], [["About"], ["Version", 2]]
STRAYS = "Skipped stray cells, far from any table"
NUMBERED = ["x1", "x2", "x3", "x4"]
BOOKS = {
    "plain": {"data": SHEET},
    "numbers as text": {"data": [HEADER, *ROWS]},
    "title": {"data": [["Penguins"], ["Rows", 344], [], *SHEET]},
    "offset": {"data": [[], *([None, *row] for row in SHEET)]},
    "blank row": {"data": [*SHEET[:9], [], *SHEET[9:]]},
    "totals": {"data": [*SHEET, ["Total", *np.nansum(VALUES, axis=0)]]},
    "notes first": {"notes": NOTES, "data": SHEET},
    "notes last": {"data": SHEET, "notes": NOTES},
}


def assert_penguins(path, names=NAMES, **hints):
    _, data = measure(path, **hints)
    assert data.names == names
    assert_array_equal(data.values, VALUES)


@pytest.mark.parametrize("form", BOOKS)
def test_workbooks(form, tmp_path):
    assert_penguins(saved_book(tmp_path / "t.xlsx", **BOOKS[form]))


def test_xls():
    assert_penguins(ROOT / "tests/tables/penguins.xls")


def saved_ods(path, old="", new="", padded=True):
    def cell(value):
        if isinstance(value, str):
            inside = f'office:value-type="string"><text:p>{value}</text:p'
        else:
            inside = f'office:value-type="float" office:value="{value}"' * (value is not None)
        return f"<table:table-cell {inside}></table:table-cell>"

    rows = "".join(f"<table:table-row>{''.join(map(cell, r))}</table:table-row>" for r in SHEET)
    if padded:  # LibreOffice pads a sheet to its full size in this way.
        rows += '<table:table-row table:number-rows-repeated="1048000">'
        rows += '<table:table-cell table:number-columns-repeated="16384"/></table:table-row>'
    content = f'<table:table table:name="data">{rows}</table:table>'
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", content.replace(old, new))
    return path


def test_ods(tmp_path):
    assert_penguins(saved_ods(tmp_path / "t.ods"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"16384"', '"16384" office:value-type="float" office:value="1"', "spans over"),
        ("</table:table>", "", "cut short"),
    ],
)
def test_an_ods_file_is_checked_before_it_is_filled_in(old, new, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        measure(saved_ods(tmp_path / "t.ods", old, new))


def test_choosing_a_sheet(tmp_path):
    path = saved_book(tmp_path / "t.xlsx", half=SHEET[:170], Whole=SHEET)
    table, data = measure(path)
    assert len(data.values) == 169
    assert "--sheet" in table.notes[0]
    assert_penguins(path, sheet="whole")
    assert_penguins(path, sheet="2")
    with pytest.raises(ValueError, match="it has half, Whole"):
        measure(path, sheet="third")


def test_a_stray_word_in_a_sheet_has_the_sheets_row(tmp_path):
    rows = [[], ["Title"], *SHEET[:5], ["Adelie", "long", 1, 2, 3], *SHEET[5:]]
    with pytest.raises(ValueError, match="row 8: column 'bill_length_mm' holds 'long'"):
        measure(saved_book(tmp_path / "t.xlsx", data=rows))


def saved_with(path, rows, cells=(), merges=()):
    """A sheet with further cells, as (name, value), and merges, as (range, value)."""
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for span, value in merges:
            sheet.merge_range(span, value)
        for i, row in enumerate(rows):
            for j, cell in enumerate(row):
                if cell is not None:
                    sheet.write(i, j, cell)
        for name, value in cells:
            sheet.write(name, value)
    return path


@pytest.mark.parametrize("value", ["x", 7])
@pytest.mark.parametrize("name", ["XFD1048576", "CM1048576", "C1048576", "XFD1", "XFD9"])
def test_a_stray_cell_is_skipped(name, value, tmp_path):
    table, data = measure(saved_with(tmp_path / "t.xlsx", SHEET, [(name, value)]))
    assert (table.names, table.notes) == (HEADER, [f"{STRAYS}: {name}."])
    assert_array_equal(data.values, VALUES)


def test_a_stray_cell_on_another_sheet(tmp_path):
    notes = [["About"], *[[]] * 10_000, [None] * 16_000 + ["x"]]
    assert_penguins(saved_book(tmp_path / "t.xlsx", notes=notes, data=SHEET))


def test_a_stray_cell_nearby_is_no_row(tmp_path):
    assert_penguins(saved_with(tmp_path / "t.xlsx", SHEET, [("K350", 7)]))


def test_a_stray_cell_in_an_ods_file(tmp_path):
    far = '<table:table-row><table:table-cell table:number-columns-repeated="16000"/>'
    far += '<table:table-cell office:value-type="string"><text:p>x</text:p></table:table-cell>'
    far += "</table:table-row></table:table>"
    table, data = measure(saved_ods(tmp_path / "t.ods", "</table:table>", far))
    assert table.notes == [f"{STRAYS}: WQK1048346."]
    assert_array_equal(data.values, VALUES)


def test_rows_after_a_long_gap_are_data(tmp_path):
    assert_penguins(saved_book(tmp_path / "t.xlsx", s=[*SHEET[:-3], *[[]] * 500, *SHEET[-3:]]))


def test_a_vast_and_nearly_empty_sheet_is_refused(tmp_path):
    far = [(f"CM{1_000_000 + i}", i) for i in range(20)]
    with pytest.raises(ValueError, match="spans over 10,000,000 cells, as far as CM1000019"):
        measure(saved_with(tmp_path / "t.xlsx", SHEET, far))


def test_a_merged_cell_belongs_to_all_its_rows(tmp_path):
    rows = [[], [], [], [None, "site", "dose", "left", "right"], *[[None] * 5 for _ in range(6)]]
    cells = [("D5", 0.5), ("E5", 1.5), ("D8", 2.5), ("E8", 3.5), ("D10", 5.5), ("E10", 6.5)]
    merges = [("B1:E2", "Trial"), ("B5:B10", "north"), ("C5:C7", 10.5), ("C8:C10", 20.5)]
    merges += [("D9:E9", 4.5), ("B12:E12", "Source: the lab")]
    table, data = measure(saved_with(tmp_path / "t.xlsx", rows, cells, merges))
    assert data.names == ["dose", "left", "right"]
    first = [[10.5, 0.5, 1.5], *[[10.5, np.nan, np.nan]] * 2]
    assert_array_equal(data.values, [*first, [20.5, 2.5, 3.5], [20.5, 4.5, 4.5], [20.5, 5.5, 6.5]])
    assert [row[0] for row in next(table.pieces()).cells()] == ["north"] * 6


def test_merges_that_only_make_cells_larger_copy_nothing(tmp_path):
    rows = [["a", "b"], [1.5, 2.5], [3.5, 0.5], [7.5, 9.5]]
    merges = [
        (f"{left}{2 * i + 1}:{right}{2 * i + 2}", cell)
        for i, row in enumerate(rows)
        for (left, right), cell in zip(["AB", "CD"], row, strict=True)
    ]
    cells = [(span.partition(":")[0], cell) for span, cell in merges]
    table, data = measure(saved_with(tmp_path / "t.xlsx", [], cells, merges))
    assert (data.names, data.values.tolist()) == (rows[0], rows[1:])
    assert not table.skipped_counts()


def test_a_merged_cell_in_an_ods_file(tmp_path):
    cell = 'office:value="3250.0"'  # the third bird's mass; the fourth has none
    path = saved_ods(tmp_path / "t.ods", cell, f'{cell} table:number-rows-spanned="2"')
    expected = VALUES.copy()
    expected[3, 3] = 3250
    assert_array_equal(measure(path)[1].values, expected)


def test_an_ods_merge_that_runs_too_far_adds_nothing(tmp_path):
    cell = 'table:table-cell office:value-type="string"'
    path = saved_ods(
        tmp_path / "t.ods", cell, f'{cell} table:number-rows-spanned="400"', padded=False
    )
    assert_penguins(path)


def save_v73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            file.create_dataset(name, data=value.T).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("rb+") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


SAVERS = {
    "t.npy": lambda path: np.save(path, VALUES),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(VALUES)),
    "big-endian.npy": lambda path: np.save(path, VALUES.astype(">f8")),
    "t.npz": lambda path: np.savez_compressed(path, X=VALUES, y=np.arange(344)),
    "t.mat": lambda path: savemat(path, {"X": VALUES, "y": np.arange(344), "about": "birds"}),
    "struct.mat": lambda path: savemat(path, {"s": {"X": VALUES}}, do_compression=True),
    "v4.mat": lambda path: savemat(path, {"X": VALUES}, format="4"),
    "sparse.mat": lambda path: savemat(path, {"X": csc_array(VALUES)}),
    "v73.mat": lambda path: save_v73(path, X=VALUES),
}


@pytest.mark.parametrize("name", SAVERS)
def test_arrays(name, tmp_path):
    SAVERS[name](tmp_path / name)
    assert_penguins(tmp_path / name, NUMBERED)


def test_choosing_variables(tmp_path):
    savemat(path := tmp_path / "t.mat", dict(zip(NAMES, VALUES.T, strict=True)))
    with pytest.raises(ValueError, match=r"body_mass_g \(344\); choose with --variable"):
        measure(path)
    assert_penguins(path, variable=",".join(NAMES))
    assert_array_equal(measure(path, variable=NAMES[0])[1].values, VALUES[:, :1])


HANDLE = np.array([[0xDD000000, 2, 1, 1, 2, 1]], "u4")  # all that MATLAB saves in an object's place


def test_other_variables_in_version_73_are_passed_over(tmp_path):
    save_v73(path := tmp_path / "t.mat", **{"s/X": VALUES})
    with h5py.File(path, "r+") as file:
        for name, data, kind in [
            ("T", HANDLE, "table"),
            ("s/when", HANDLE, "datetime"),
            ("s/words", np.full((2, 3, 4), 65, "u2"), "char"),
            ("#subsystem#/MCOS", np.eye(3), "double"),
        ]:
            file.create_dataset(name, data=data).attrs["MATLAB_class"] = np.bytes_(kind)
    assert_penguins(path, NUMBERED)
    for name in "T", "s.when":
        with pytest.raises(ValueError, match=r"T \(table\).*when \(datetime\).*writetable"):
            measure(path, variable=name)


def element(kind, content):
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def mat_array(kind, *parts):
    return element(14, element(6, struct.pack("<II", kind, 0)) + b"".join(parts))


def test_other_variables_in_version_5_are_passed_over(tmp_path):
    def shape(*sizes):
        return element(5, struct.pack("<2i", *sizes))

    handle = mat_array(13, shape(6, 1), element(1, b""), element(6, HANDLE.tobytes()))
    table = mat_array(17, *(element(1, word) for word in (b"T", b"MCOS", b"table")), handle)
    # Octave gives the length of text in bytes, where SciPy expects characters.
    accents = mat_array(4, shape(1, 5), element(1, b"word"), element(16, "été".encode()))
    savemat(path := tmp_path / "t.mat", {"X": VALUES})
    whole = path.read_bytes()
    assert_penguins(saved(path, whole[:128] + table + accents + whole[128:]), NUMBERED)
    with pytest.raises(ValueError, match=r"no numeric matrix, only T \(table\).*writetable"):
        measure(saved(path, whole[:128] + table))


def test_only_the_chosen_sparse_matrix_is_filled_in(tmp_path):
    savemat(path := tmp_path / "t.mat", {"X": VALUES, "graph": csc_array((10**6, 10**3))})
    assert_penguins(path, NUMBERED, variable="X")


def test_a_folder_of_parquet_parts(tmp_path):
    frame, folder = pd.DataFrame(TYPED, columns=HEADER), tmp_path / "t.parquet"
    (folder / "_temporary").mkdir(parents=True)
    for i in range(12):
        part = frame[30 * i : 30 * (i + 1)].convert_dtypes()  # the types differ from part to part
        part[HEADER[::-1] if i == 5 else HEADER].to_parquet(folder / f"part-{i}", index=False)
    frame[:0].to_parquet(folder / "part-12.parquet", index=False)
    frame.to_parquet(folder / "_temporary/part-0.parquet")
    for name in "_SUCCESS", ".part-0.crc", "README.md":
        saved(folder / name, "")
    assert_penguins(folder)
    saved(folder / "part-13.parquet", "")
    with pytest.raises(ValueError, match=r"part-13\.parquet cannot be read"):
        measure(folder)
    frame[NAMES].to_parquet(folder / "part-13.parquet")
    with pytest.raises(ValueError, match="different columns"):
        measure(folder)


def test_a_partitioned_folder_gets_its_columns_back(tmp_path):
    frame = pd.DataFrame(TYPED, columns=HEADER).assign(nest=["a b", None] * 172)
    frame.to_parquet(tmp_path / "t", partition_cols=["species", "nest"])
    table, data = measure(tmp_path / "t")
    assert data.names == NAMES
    found = pd.DataFrame([r for rows in table.pieces() for r in rows.cells()], columns=table.names)
    found, frame = (each.sort_values([*frame], ignore_index=True) for each in (found, frame))
    pd.testing.assert_frame_equal(found[[*frame]], frame)


@pytest.mark.parametrize(("name", "message"), [("a", "without Parquet"), ("_delta_log", "Delta")])
def test_other_folders_are_refused(name, message, tmp_path):
    (tmp_path / name).mkdir()
    with pytest.raises(ValueError, match=message):
        measure(tmp_path)


def test_parquet_and_records(tmp_path):
    frame = pd.DataFrame(TYPED, columns=HEADER)
    frame.astype({"body_mass_g": "Int64"}).to_parquet(tmp_path / "t.parquet")
    assert_penguins(tmp_path / "t.parquet")
    np.save(tmp_path / "t.npy", frame[NAMES].to_records(index=False))
    assert_penguins(tmp_path / "t.npy")


@pytest.mark.parametrize("name", [*SAVERS, "t.xlsx", "t.parquet"])
def test_a_file_that_is_cut_short(name, tmp_path):
    others = {
        "t.xlsx": lambda path: saved_book(path, data=SHEET),
        "t.parquet": pd.DataFrame(TYPED, columns=HEADER).to_parquet,
    }
    (SAVERS | others)[name](path := tmp_path / name)
    with pytest.raises(ValueError, match=r"cut short|cannot be read"):
        measure(saved(path, path.read_bytes()[:2000]))


@pytest.mark.parametrize(
    ("name", "old", "new"), [("t.npy", b"}", b"("), ("t.npz", b"PK\1\2", b"PK\0\0")]
)
def test_a_damaged_header(name, old, new, tmp_path):
    SAVERS[name](path := tmp_path / name)
    with pytest.raises(ValueError, match=f"{name} is cut short, or is not"):
        measure(saved(path, path.read_bytes().replace(old, new, 1)))


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    ("value", "place", "byte"),
    [
        pytest.param(np.eye(2), 48, 0, id="no such type"),
        pytest.param(np.eye(2), 17, 8, id="complex, with no imaginary part"),
        pytest.param("text", 26, 1, id="no shape"),
        pytest.param(csc_array(np.eye(2)), 59, 127, id="an index outside the matrix"),
    ],
)
def test_damage_on_which_scipy_would_crash(value, place, byte, compressed, tmp_path):
    savemat(path := tmp_path / "t.mat", {"a": value, "X": VALUES})
    head, rest = path.read_bytes()[:128], bytearray(path.read_bytes()[128:])
    rest[place] = byte
    if compressed:
        end = 8 + struct.unpack_from("<I", rest, 4)[0]
        packed = zlib.compress(rest[:end])
        rest[:end] = struct.pack("<II", 15, len(packed)) + packed
    with pytest.raises(ValueError, match="is not a MAT file"):
        measure(saved(path, head + rest))


@pytest.mark.parametrize("start", [b"# Created by Octave", b"Octave-1-L\0", b"\x89HDF\r\n"])
def test_octaves_own_formats_are_named(start, tmp_path):
    with pytest.raises(ValueError, match="save -v7"):
        measure(saved(tmp_path / "t.mat", start))


def test_a_variable_whose_name_is_not_text(tmp_path):
    save_v73(path := tmp_path / "t.mat", Xyz=VALUES)
    assert_penguins(saved(path, path.read_bytes().replace(b"Xyz", b"X\xffz")), NUMBERED)


def test_a_header_that_claims_a_vast_array(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.npz", "w") as archive, archive.open("X.npy", "w") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**16,)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(ValueError, match=r"t\.npz is damaged"):
        measure(tmp_path / "t.npz")


@pytest.mark.parametrize(
    "column", [pa.array([2**62], pa.timestamp("us")), pa.array([b"\xff"]).view(pa.string())]
)
def test_parquet_cells_that_python_cannot_hold(column, tmp_path):
    pq.write_table(
        pa.table({"odd": pa.concat_arrays([column] * 3), "x": [1.5, 2.5, 7]}),
        tmp_path / "t.parquet",
    )
    with pytest.raises(ValueError, match="cannot be read as Parquet"):
        next(measure(tmp_path / "t.parquet")[1].pieces()).cells()


@pytest.mark.parametrize("array", [np.zeros((3, 3, 3)), np.ones(4) * 1j, np.array([{}], object)])
def test_arrays_that_are_not_tables(array, tmp_path):
    np.save(tmp_path / "t.npy", array)
    with pytest.raises(ValueError, match="numbers"):
        measure(tmp_path / "t.npy")


@pytest.mark.parametrize("name", ["struct.mat", "v73.mat", "t.npz"])
def test_a_file_is_sized_before_it_is_unpacked(name, tmp_path, monkeypatch):
    SAVERS[name](tmp_path / name)
    monkeypatch.setattr(guards, "TABLE_UNPACKED_BYTES", VALUES.nbytes - 1)
    with pytest.raises(ValueError, match="unpacks to over"):
        measure(tmp_path / name)
