"""Texts to token codes and back. As for any category field, unknown follows the vocabulary."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
import polars as pl
import tokenizers

from seqpress.persistence.records import stored_as
from seqpress.ragged import Layout, Ragged, offsets_of

UNKNOWN = "<unk>"
CONTINUES = "##"
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# A word, a number, or any one other character. It keeps the space before it, so that joining the
# tokens gives the text back in any mix of scripts.
WORD = rf" ?[\p{{L}}\p{{M}}&&[^{UNSPACED}]]+| ?\p{{N}}+| ?\S"
# Our own tokenizer is rebuilt from the vocabulary: tokenizers 0.x cannot read what 1.x writes.
WORD_PIECES = "word pieces"
LONGEST_WORD = 100
LONGEST_ENDING = 4
BATCH = 50_000  # texts per call to the tokenizer, which makes an object of each


def _ranked(values: pl.Series, least: int) -> list[str]:
    counts = values.alias("value").drop_nulls().value_counts().filter(pl.col("count") >= least)
    return counts.sort("count", "value", descending=[True, False])["value"].to_list()


def _first(size: int, *candidates: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(chain(*candidates)))[:size]


def _ragged(parts: list[np.ndarray], lengths: np.ndarray) -> Ragged:
    codes = np.concatenate(parts)[:, None]
    return Ragged(codes, np.empty((len(codes), 0), np.float32), offsets_of(lengths))


def word_pieces(vocabulary: list[str], pattern: str = WORD, longest: int = LONGEST_WORD) -> str:
    """The spec of a tokenizer that spells a word it does not know from the pieces that it does."""
    ids = {token: code for code, token in enumerate([*vocabulary, UNKNOWN])}
    model = tokenizers.models.WordPiece(ids, unk_token=UNKNOWN, max_input_chars_per_word=longest)
    tokenizer = tokenizers.Tokenizer(model)
    steps = tokenizers.normalizers
    tokenizer.normalizer = steps.Sequence([steps.NFC(), steps.Lowercase(), steps.Prepend(" ")])
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")
    joining = tokenizers.decoders
    tokenizer.decoder = joining.Sequence([joining.Replace(CONTINUES, ""), joining.Fuse()])
    return tokenizer.to_str()


@stored_as("vocabulary tokenizer word_pattern longest_word")
@dataclass(frozen=True)
class Tokens:
    vocabulary: list[str]
    spec: str | None  # WORD_PIECES, another model's tokenizer.json, or None for token lists
    word_pattern: str = WORD  # these two shape our own tokenizer
    longest_word: int = LONGEST_WORD

    @classmethod
    def fit(cls, texts: pl.Series, size: int, least: int, known: Sequence[str] = ()) -> Self:
        """Words seen `least` times, pieces to spell the rest, then the `known` words that fit."""
        if texts.dtype != pl.String:
            tokens = texts.explode()
            rare = _ranked(tokens.filter(tokens.is_in(known)), 1)
            return cls(_first(size, _ranked(tokens, least), rare, known), None)
        spaced = (" " + cls.joined(texts)).str.normalize("NFC").str.to_lowercase()
        words = spaced.str.extract_all(WORD).explode()
        words = words.filter(words.str.len_chars() <= LONGEST_WORD)
        distinct = words.unique()
        bare = distinct.str.strip_chars()
        starts = distinct.str.extract(r"^( ?\S)")
        insides = bare.str.slice(1).str.extract_all(".").explode()
        long = bare.filter(bare.str.len_chars() > LONGEST_ENDING)
        endings = pl.concat([long.str.tail(n) for n in range(2, LONGEST_ENDING + 1)])
        pieces = _first(
            size // 4,
            _ranked(starts, 2),
            (
                CONTINUES + x
                for x in _ranked(insides, 2) + _ranked(endings, max(len(long) // 200, 3))
            ),
        )
        common = _ranked(words, least)
        lower = pl.Series(known, dtype=pl.String).str.to_lowercase()
        rare = _ranked(words.filter(words.str.strip_chars().is_in(lower.implode())), 1)
        unseen = " " + lower.filter(lower.str.contains(f"^({WORD})$"))
        vocabulary = _first(size, common[: size - len(pieces)], pieces, common, rare, unseen)
        return cls(vocabulary, WORD_PIECES)

    @classmethod
    def from_spec(cls, spec: str, rows: int) -> Self:
        """Another model's tokenizer, whose token table has so many rows."""
        spec = json.dumps(json.loads(spec) | {"padding": None, "truncation": None})
        tokenizer = cls([], spec)._tokenizer
        return cls([tokenizer.id_to_token(code) or UNKNOWN for code in range(rows)], spec)

    @staticmethod
    def joined(texts: pl.Series) -> pl.Series:
        """Strings or token lists, as strings with single spaces and none at either end."""
        texts = texts if texts.dtype == pl.String else texts.list.join(" ")
        return texts.str.replace_all(r"\s{2,}|[\s&&[^ ]]", " ").str.strip_chars()

    @property
    def layout(self) -> Layout:
        return Layout(categories=[len(self.vocabulary) + 2], values=0, clock=[], length=1)

    def describe(self, column: str | None) -> str:
        source = f'Column "{column}" is' if column else "The input is"
        kind = "token lists" if self.spec is None else "text"
        return f"{source} read as {kind}, with a vocabulary of {len(self.vocabulary):,} tokens."

    def __getstate__(self) -> dict[str, Any]:
        return asdict(self)

    @cached_property
    def _tokenizer(self) -> Any:
        spec = self.spec
        if spec == WORD_PIECES:
            spec = word_pieces(self.vocabulary, self.word_pattern, self.longest_word)
        tokenizer: Any = tokenizers.Tokenizer.from_str(spec or "")
        # From version 1 a tokenizer is compiled before use; transformers still requires version 0.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

    @cached_property
    def _codes(self) -> pl.Enum:
        return pl.Enum(self.vocabulary)

    def encode(self, texts: pl.Series) -> Ragged:
        """Strings or token lists, whichever the vocabulary was learned from."""
        if self.spec is None:
            lists = texts.str.extract_all(r"\S+") if texts.dtype == pl.String else texts
            tokens = lists.explode(empty_as_null=False).cast(self._codes, strict=False)
            codes = tokens.to_physical().cast(pl.Int32).fill_null(len(self.vocabulary)).to_numpy()
            return _ragged([codes], lists.list.len().to_numpy())
        tidy = self.joined(texts)
        parts = [np.empty(0, np.int32)]
        lengths: list[int] = []
        for start in range(0, len(tidy), BATCH):
            batch = tidy[start : start + BATCH].to_list()
            ids = [x.ids for x in self._tokenizer.encode_batch(batch, add_special_tokens=False)]
            lengths.extend(map(len, ids))
            parts.append(np.fromiter(chain.from_iterable(ids), np.int32))
        return _ragged(parts, np.array(lengths, np.int64))

    def decode(self, batch: Ragged) -> list[str]:
        codes = batch.codes[:, 0].tolist()
        texts = (codes[start:end] for start, end in pairwise(batch.offsets))
        if self.spec is None:
            tokens = [*self.vocabulary, UNKNOWN]
            return [" ".join(tokens[code] for code in text) for text in texts]
        return [self._tokenizer.decode(text).strip() for text in texts]

    def matching(self, pattern: str) -> np.ndarray:
        """For each code, whether its token has this regular expression in it."""
        return pl.Series([*self.vocabulary, "", ""]).str.contains(pattern).to_numpy()

    def spellings(self) -> Any:
        """A sparse matrix of each code's character n-grams, which relates "card" to "cards"."""
        from sklearn.feature_extraction.text import HashingVectorizer

        grams = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5), alternate_sign=False)
        matrix = grams.transform([*self.vocabulary, "", ""]).astype(np.float32)
        return matrix[:, np.union1d(matrix.indices, [0])]  # never without a column
