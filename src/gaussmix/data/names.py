"""What a column's name suggests that it holds. `reasons` and `kinds` decide, with its values."""

import re
from itertools import takewhile

_IDS = {"id", "uid", "uuid", "guid", "sku"}
_ENTITY = (
    "cust(omer)?|user|client|member|account|order|invoice|receipt|ticket|transaction|product|item"
    "|patient|subject|participant|respondent|student|emp(loyee)?|store|serial|record|row"
)
_SERIALS = {"number", "num", "no", "nr", "nummer", "key", "rownames"}
# The fewest digits in each kind of number. Postal codes lose their leading zeros in a sheet.
_DIGITS = dict.fromkeys(["zip", "zipcode", "postcode", "postalcode", "plz", "pincode", "fips"], 4)
_DIGITS |= dict.fromkeys(["phone", "tel", "telephone", "telefon", "fax", "ssn", "iban"], 6)
_DIGITS |= dict.fromkeys(["mobile", "cell", "contact", "isbn", "ean", "upc", "barcode"], 8)
_CHINESE_IDS = ("编号", "序号", "学号", "工号", "代码", "编码", "邮编", "电话", "号码", "編號")
_CLASSES = {"label", "class", "cluster", "target", "species", "group", "category", "类别", "标签"}
_NOMINALS = {"code", "type", "kind", "status", "region", "district", "state", "country", "branch"}
_NOMINALS |= {"channel", "race", "ethnicity", "religion", "occupation", "department", "sector"}
_PERCENTAGES = {"percent", "percentage", "pct", "prozent"}
_SHARES = {"share", "proportion", "fraction", "probability"}
_LINKS = {"of", "on", "in", "at", "to", "by", "per", "for", "from", "with", "since", "until"}
_LINKS |= {"last", "this", "next", "each"}
# What pandas, Dask and readr call the row numbers that they have saved or read back.
_ROW_INDEX = re.compile(
    r"Unnamed: 0(\.\d+)*|\.\.\.1|index|level_\d|__index_level_\d+__|__null_dask_index__"
)


class Name:
    """A name is about its words before any preposition: `Lines of code` is about lines."""

    def __init__(self, text: str) -> None:
        self.text = text
        first, *rest = re.findall(r"[^\W\d_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", text)) or [""]
        rest = [word.casefold() for word in rest]
        self.words = [first.casefold(), *takewhile(lambda word: word not in _LINKS, rest)]
        self.noun = self.words[-1]
        # "Number of visits" is a count, where "Visit number" is not.
        self.is_serial = self.noun in _SERIALS and len(self.words) > len(rest)
        self.is_serial |= self.words in (["index"], ["idx"], ["row", "index"], ["unnamed"])
        self.is_row_index = bool(_ROW_INDEX.fullmatch(text))
        self.is_entity = bool(re.fullmatch(_ENTITY, " ".join([self.words[0], *rest])))
        self.is_class = self.noun in _CLASSES
        # In words, "Age group" and "Category" are ordinary columns, but "Species" is the answer.
        alone = self.is_class and len(self.words) == 1 and self.noun != "category"
        self.is_answer_key = alone or self.noun in ("label", "cluster", "target")
        self.is_nominal = self.noun in _NOMINALS
        self.is_percentage = "%" in text or not _PERCENTAGES.isdisjoint([first.casefold(), *rest])
        self.is_share = self.is_percentage or not _SHARES.isdisjoint(self.words)
        self.fewest_digits = _DIGITS.get(self.noun)

    @property
    def is_id(self) -> bool:
        """Whether it can mean nothing but an identifier."""
        joined = re.fullmatch(rf"({_ENTITY})(id|key|number|num|no|nr)", "".join(self.words))
        by_word = self.noun in _IDS or self.words[0] == "id" or self.text.endswith(_CHINESE_IDS)
        return by_word or bool(joined)

    @property
    def suggests_id(self) -> bool:
        return self.is_id or self.noun == "code" or self.fewest_digits is not None
