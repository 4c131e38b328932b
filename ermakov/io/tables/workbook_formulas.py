"""Formulas that have no stored result in an .xlsx file, which calamine reports as empty cells."""

import io
import posixpath
import re
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

WORKBOOK_PART = "xl/workbook.xml"
RELATIONSHIPS_PART = "xl/_rels/workbook.xml.rels"
# These two patterns let a sheet whose formulas all have results skip the slow XML parse.
FORMULA_END = re.compile(rb"</(\w+:)?f>|<(\w+:)?f [^>]*/>")
FORMULA_WITHOUT_RESULT = re.compile(rb"(%b)(?!\s*<(\w+:)?v>[^<])" % FORMULA_END.pattern)
CELL_REFERENCE = re.compile(r"([A-Z]{1,3})(\d{1,7})")


def find_unevaluated_formulas(content: bytes, sheet: str) -> list[tuple[int, int]]:
    """Find the formulas of a worksheet that no spreadsheet program has calculated.

    A library that writes a formula stores either no result, or a placeholder of 0 together with
    a request to recalculate the workbook when it is opened.

    Parameters
    ----------
    content
        The workbook file. Formats other than .xlsx and .xlsm give an empty list.
    sheet
        The name of the worksheet.

    Returns
    -------
    list of (int, int)
        The 1-based row number and the 0-based column index of each cell.
    """
    if not is_zipfile(io.BytesIO(content)):
        return []
    with ZipFile(io.BytesIO(content)) as archive:
        if not {WORKBOOK_PART, RELATIONSHIPS_PART} <= set(archive.namelist()):
            return []
        workbook = ElementTree.fromstring(archive.read(WORKBOOK_PART))
        worksheet_xml = archive.read(_find_worksheet_part(archive, workbook, sheet))
    needs_recalculation = any(
        element.get("fullCalcOnLoad") in ("1", "true") for element in workbook.iterfind("{*}calcPr")
    )
    pattern = FORMULA_END if needs_recalculation else FORMULA_WITHOUT_RESULT
    if not (b"f>" in worksheet_xml and pattern.search(worksheet_xml)):
        return []
    results = _read_formula_results(worksheet_xml)
    # If every stored result is 0, all of them are placeholders.
    if needs_recalculation and set(results.values()) == {"0"}:
        return list(results)
    return [position for position, result in results.items() if not result]


def _find_worksheet_part(archive: ZipFile, workbook: ElementTree.Element, sheet: str) -> str:
    """Return the path in `archive` of the worksheet named `sheet`, or raise a KeyError."""
    relationship_ids = {
        element.get("name"): value
        for element in workbook.iterfind(".//{*}sheet")
        for key, value in element.items()
        if key.endswith("}id")
    }
    relationships = ElementTree.fromstring(archive.read(RELATIONSHIPS_PART))
    targets = {element.get("Id"): element.get("Target", "") for element in relationships}
    path = posixpath.normpath(posixpath.join("/xl", targets[relationship_ids[sheet]]))
    return {f"/{name.lower()}": name for name in archive.namelist()}[path.lower()]


def _read_formula_results(worksheet_xml: bytes) -> dict[tuple[int, int], str]:
    """Map the position of each formula that does not return text to its stored result."""
    results = {}
    row_number = 0
    for _, row in ElementTree.iterparse(io.BytesIO(worksheet_xml)):
        namespace, brace, tag = row.tag.rpartition("}")
        if tag != "row":
            continue
        row_number = int(row.get("r", row_number + 1))
        column = -1
        for cell in row:
            reference = CELL_REFERENCE.fullmatch(cell.get("r", ""))
            column = _parse_column_letters(reference[1]) if reference else column + 1
            is_formula = cell.find(f"{namespace}{brace}f") is not None
            if is_formula and cell.get("t") not in ("str", "inlineStr"):  # text may be empty
                results[row_number, column] = cell.findtext(f"{namespace}{brace}v", "")
        row.clear()
    return results


def _parse_column_letters(letters: str) -> int:
    """Convert A to 0, Z to 25 and AA to 26."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1
