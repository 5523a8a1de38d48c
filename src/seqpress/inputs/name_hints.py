"""What a column's name says about its numbers: that they are codes, quantities or times."""

import re

CODE = "code"
QUANTITY = "quantity"
TIME = "time"


def _set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


CODE_ENDINGS = _set_of("id code key no sku zip type category")
THINGS = _set_of(
    """account action activity ad agency album app article artist author branch brand campaign card
    carrier category champion channel character city class company contest country county course
    currency customer department dept device diagnosis district doc event exercise game genre group
    hero host item language league location map mcc merchant mode model movie outlet page player
    port post postal postcode product protocol province question region route segment seller
    session shop site skill song sku source state station status store supplier syscall tag team
    terminal topic track upc user variable vendor venue video warehouse weapon zipcode zone"""
)
NUMBERING = _set_of("num number nbr nr")
COUNTS = _set_of("n num nb number count cnt total sum distinct unique nunique avg mean per")
QUANTITIES = _set_of(
    """age altitude amount amt balance bytes calories cents clicks cost counter cum cumulative
    days distance dollars duration elapsed energy fee height hours income kwh latency length
    level meter minutes odometer paid points pressure price qty quantity rank rating reading
    revenue salary sales score seconds size speed spend steps temperature value views volume
    weight"""
)
AMOUNTS = _set_of(
    """amount amt bytes calories cents clicks cost count distance dollars duration fee hours kwh
    minutes paid payment points price qty quantity revenue sales seconds spend steps total units
    value views volume"""
)
TIMES = _set_of(
    "at created date datetime dt epoch expires expiry login seen time timestamp ts updated"
)
# These end in "id", and are no identifiers.
WORDS_IN_ID = re.compile(
    r"(un|pre|re|over|in)?(paid|valid|bid|laid)|aid|acid|android|avoid|covid|fluid|grid|humid"
    r"|hybrid|kid|lipid|liquid|mid|raid|rapid|solid|steroid|thyroid|void"
)


def words_of(name: str) -> list[str]:
    """heroId and HERO_ID are hero, id."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[a-z]+|[^\W\x00-\x7f]+", spaced.lower())


def hint(name: str) -> str | None:
    if name.endswith(":token"):  # as RecBole marks a category
        return CODE
    words = words_of(name)
    if not words:
        return None
    last = words[-1]
    if last in NUMBERING and len(words) > 1 and words[-2] in THINGS:  # store_nbr
        return CODE
    if len(words) > 1 and (words[0] in COUNTS or last in COUNTS) and last not in CODE_ENDINGS:
        return QUANTITY  # num_keys
    is_joined_id = re.search(r"ids?$", last) and not WORDS_IN_ID.fullmatch(last.removesuffix("s"))
    is_joined_code = last.endswith(("code", "type"))
    if last == "cd" or last.removesuffix("s") in CODE_ENDINGS or is_joined_id or is_joined_code:
        return CODE
    if re.search("编号|编码|代码|类型", name):
        return CODE
    if (QUANTITIES | COUNTS) & set(words) or re.search("金额|数量|价格|单价", name):
        return QUANTITY
    if TIMES & set(words) or re.search("时间|日期", name):
        return TIME
    return CODE if last in THINGS and not {"in", "on", "to", "since"} & set(words) else None


def is_numbering(name: str) -> bool:
    """Whether the name ends as that of an invoice number does."""
    return bool(re.search(r"(?i)num(ber)?$|号$", name))


def is_amount(name: str) -> bool:
    """Whether a number's name says that its sum has a meaning."""
    return bool(AMOUNTS & set(words_of(name)) or re.search("金额|数量|时长", name))
