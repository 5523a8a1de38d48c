import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import safetensors.numpy
import torch
from samples import assert_same
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from seqpress import SeqpressError, TextAutoencoder, load
from seqpress.nn.heads import CategoryHead
from seqpress.preprocessing.tokens import Tokens, word_pieces

WHO = ["I", "we", "they", "you"]
DOES = ["lost", "want", "found", "like", "sold"]
WHAT = ["my card", "a ticket", "the keys", "好茶", "iPhone手机", "it"]
WHEN = ["", " today", " again!", ", didn't we?"]
SENTENCES = [f"{a} {b} {c}{d}" for a in WHO for b in DOES for c in WHAT for d in WHEN]
SENTENCES = np.random.default_rng(0).permutation(SENTENCES).tolist()
FEW = SENTENCES[:60]


def small(*columns, **settings):
    defaults = {"dim": 16, "hidden_size": 8, "max_steps": 10, "verbose": False}
    return TextAutoencoder(*columns, **defaults | settings)


@pytest.fixture(scope="module")
def trained():
    return small(dim=64, hidden_size=32, max_steps=700).fit(SENTENCES[:400])


def test_unseen_sentences_come_back_and_stop_at_the_end_symbol(trained):
    unseen = SENTENCES[400:]
    decoded = trained.inverse_transform(trained.transform(unseen), max_length=50)
    assert np.mean([a == b.lower() for a, b in zip(decoded, unseen, strict=True)]) > 0.9
    assert trained.reconstruct(["we want my card today"], max_length=2) == ["we want"]


def test_shuffling_the_codes_raises_the_loss(trained):
    dataset = trained.encode(SENTENCES[400:])
    vectors = trained.embed(dataset)
    own = trained.reconstructor().mean_loss(dataset, vectors)
    others = trained.reconstructor().mean_loss(dataset, np.roll(vectors, 1, axis=0))
    assert others > own + 1


@torch.no_grad()
def test_the_decoder_reads_left_to_right_only(trained):
    network = trained.network_.build("cpu")
    dataset = trained.encode(["we want my card today", "we want my keys again"])
    context = network.context(torch.from_numpy(trained.embed(dataset)))[[0, 0]]
    target = network.decoder.full_target(dataset.data)
    states = network.decoder.states(context, target, False, False)
    first, second = states.unflatten(0, (2, 6))
    torch.testing.assert_close(first[:4], second[:4])
    assert not torch.allclose(first[4], second[4])


def test_scrambled_texts_are_stranger(trained):
    scrambled = [" ".join(text.split()[::-1]) for text in FEW]
    assert (trained.anomaly_score(scrambled) > trained.anomaly_score(FEW)).all()


def test_no_line_is_dropped_and_none_affects_another(trained):
    texts = ["", "   ", "😀🎉", None, "we " * 50_000, "x" * 10_000, "\0<unk> ##", "a.csv", FEW[0]]
    vectors = trained.transform(texts)
    assert (vectors.shape, vectors.dtype) == ((9, 64), np.float32)
    assert np.isfinite(vectors).all()
    assert_same(vectors, np.vstack([trained.transform([text]) for text in texts]))
    assert len(trained.reconstruct(texts)) == len(trained.anomaly_score(texts)) == 9
    assert trained.transform([]).shape == (0, 64)


def test_every_form_of_input(trained, tmp_path):
    (tmp_path / "t.txt").write_text("\n".join(FEW), "utf-8")
    pl.DataFrame({"review": FEW}).write_csv(tmp_path / "t.csv")
    for data in (
        tuple(FEW),
        np.array(FEW),
        pd.Series(FEW),
        pl.Series(FEW),
        pd.DataFrame({"review": FEW}),
        [text.split() for text in FEW],
        [f"  {text.upper()}\n".replace(" ", "\t ") for text in FEW],
        tmp_path / "t.txt",
        str(tmp_path / "t.csv"),
    ):
        assert_same(trained.transform(data), trained.transform(FEW))
    table = pl.DataFrame({"key": range(60, 0, -1), "review": FEW, "stars": 5})
    assert small("review", "key").fit_transform(table)["key"].equals(table["key"])
    for data, message in ((table, "--text"), ("one text", r"pass \[text\]"), ([1, 2], "strings")):
        with pytest.raises(SeqpressError, match=message):
            trained.transform(data)
    with pytest.raises(SeqpressError, match="no text to learn from"):
        small().fit(["", " "])


def test_tokens_in_any_script_join_back():
    texts = pl.Series(
        ["我的iPhone坏了, didn't it?", "สวัสดี こんにちは naïve 42 😀"] * 2 + ["cards", "card card"]
    )
    tokens = Tokens.fit(texts, 1000, 2)
    batch = tokens.encode(texts)
    assert [tokens.vocabulary[code] for code in batch.codes[:5, 0]] == [
        " 我",
        "的",
        "iphone",
        "坏",
        "了",
    ]
    assert tokens.decode(batch)[:2] == texts.str.to_lowercase().to_list()[:2]


def test_vocabulary_size_and_minimum_frequency():
    lists = [["a", "b", "New York"], ["a", "b"], ["a"]]
    vocabularies = [
        small(**x).fit(lists).preprocessor_.tokens.vocabulary
        for x in ({}, {"min_frequency": 1}, {"vocabulary_size": 1})
    ]
    assert vocabularies == [["a", "b"], ["a", "b", "New York"], ["a"]]
    assert len(small(vocabulary_size=5).fit(FEW).preprocessor_.tokens.vocabulary) == 5


@pytest.mark.parametrize("size", [5, 200_000])
def test_small_and_large_vocabularies(size):
    lists = (
        (np.random.default_rng(0).permutation(200_000) % size).reshape(-1, 20).astype(str).tolist()
    )
    model = small(
        vocabulary_size=size, min_frequency=1, max_steps=4, validation_fraction=0.001
    ).fit(lists)
    assert len(model.preprocessor_.tokens.vocabulary) == size
    assert np.isfinite(model.transform(lists[:5])).all()
    assert set(" ".join(model.reconstruct(lists[:5])).split()) <= set(
        model.preprocessor_.tokens.vocabulary
    )


def test_the_sampled_softmax_estimates_the_exact_one():
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    head = CategoryHead(16, 5000, rank=64)
    codes = rng.zipf(1.3, 50_000) % 5000
    head.prepare(codes, never_logit=-20.0)
    head.weight.data *= 10
    arguments = torch.randn(300, 16), torch.from_numpy(codes[:300])
    exact = head.loss(*arguments, None).mean()
    sampled = torch.stack([head.loss(*arguments, rng).mean() for _ in range(30)]).mean()
    assert sampled != exact
    torch.testing.assert_close(sampled, exact, atol=0.03, rtol=0)
    gradients = (
        torch.autograd.grad(x, head.narrowing.weight)[0].flatten() for x in (exact, sampled)
    )
    assert torch.cosine_similarity(*gradients, 0) > 0.99


def token_table(model):
    return model.embedder_.blocks[0].parameters["weights"]["events"]["embeddings"][0]


def test_final_states(trained):
    hidden, cell = trained.final_states(FEW)
    assert hidden.shape == cell.shape == (60, 1, 2, 32)
    weights = trained.embedder_.blocks[0].parameters["weights"]
    tokens = token_table(trained)[trained.encode(FEW[:1]).data.codes[:, 0]]
    lstm = torch.nn.LSTM(tokens.shape[1], 32)
    for parameter, stored in zip(lstm.parameters(), weights["layers"][0][0].values(), strict=True):
        parameter.data = torch.tensor(stored)
    with torch.no_grad():
        _, (state, memory) = lstm(torch.from_numpy(tokens))
    assert_same(np.r_[hidden[0, :, 0], cell[0, :, 0]], torch.cat([state, memory]).numpy())


WORDS = ["card", "Ticket", "keys", "voucher", "want"]
MATRIX = np.random.default_rng(0).normal(size=(5, 6)).round(3).astype(np.float32)
MATRIX[3] = MATRIX[1]  # "voucher" is in no sentence, and means what "ticket" does
GLOVE = "".join(
    f"{word} {' '.join(map(str, row))} \n" for word, row in zip(WORDS, MATRIX, strict=True)
)


def rows_of(model, *tokens):
    return token_table(model)[[model.preprocessor_.tokens.vocabulary.index(x) for x in tokens]]


@pytest.mark.parametrize("frozen", [True, False])
def test_word_vectors_from_a_file_or_a_matrix(tmp_path, frozen):
    (tmp_path / "glove.txt").write_text(GLOVE)
    (tmp_path / "word2vec.txt").write_bytes(("5 6\n" + GLOVE).replace("\n", "\r\n").encode())
    sources = (MATRIX, WORDS), tmp_path / "glove.txt", str(tmp_path / "word2vec.txt")
    models = [
        small(word_vectors=x, freeze_word_vectors=frozen, max_steps=40).fit(FEW) for x in sources
    ]
    for file in tmp_path.iterdir():
        file.unlink()
    for model in models:
        model.save(tmp_path / "m")
        assert_same(load(tmp_path / "m").transform(FEW), models[0].transform(FEW))
    ratios = rows_of(models[0], " card", " ticket", " voucher") / MATRIX[[0, 1, 3]]
    assert (np.ptp(ratios) < 1e-5) == frozen
    ticket, voucher, keys = models[0].transform(
        [f"we want a {x}" for x in ("ticket", "voucher", "keys")]
    )
    assert np.linalg.norm(ticket - voucher) < np.linalg.norm(keys - voucher)


def test_word_vectors_from_a_hugging_face_folder(tmp_path):
    tokens = Tokens.fit(pl.Series(SENTENCES), 50, 1)
    table = (
        np.random.default_rng(0).normal(size=(len(tokens.vocabulary) + 1, 12)).astype(np.float16)
    )
    (tmp_path / "tokenizer.json").write_text(word_pieces(tokens.vocabulary), "utf-8")
    tensors = {
        "embeddings.position_embeddings.weight": table[:3],
        "embeddings.word_embeddings.weight": table,
    }
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    model = small(word_vectors=tmp_path).fit(FEW)
    assert model.preprocessor_.tokens.vocabulary[:-1] == tokens.vocabulary
    assert np.ptp(rows_of(model, *tokens.vocabulary) / table[:-1]) < 1e-5
    (tmp_path / "tokenizer.json").unlink()
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").reconstruct(FEW) == model.reconstruct(FEW)
    with pytest.raises(SeqpressError, match=r"tokenizer\.json"):
        small(word_vectors=tmp_path).fit(FEW)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GLOVE + "odd 1 2\n", "Line 6"),
        ("", "Line 1"),
        ("zebra 1 2\n", None),
        ("card nan 1\n", "finite"),
    ],
)
def test_bad_word_vectors(tmp_path, text, message):
    (tmp_path / "v.txt").write_text(text)
    with pytest.raises(SeqpressError, match=message or "no word in common"):
        small(word_vectors=tmp_path / "v.txt").fit(FEW)


def test_a_pipeline_pickling_and_the_seed(trained):
    labels = ["lost" in text for text in SENTENCES]
    assert (
        cross_val_score(
            make_pipeline(small(dim=32), RidgeClassifier()), SENTENCES, labels, cv=2
        ).min()
        > 0.95
    )
    assert_same(pickle.loads(pickle.dumps(trained)).transform(FEW), trained.transform(FEW))
    np.testing.assert_array_equal(small().fit(FEW[::-1]).transform(FEW), small().fit_transform(FEW))


@pytest.mark.parametrize(("texts", "dim"), [(["a"], 1), (FEW[:3], 1024)])
def test_tiny_corpora(texts, dim):
    assert np.isfinite(vectors := small(dim=dim).fit(texts).transform(FEW)).all()
    assert vectors.shape == (60, dim)


def test_a_table_named_txt_is_a_table(tmp_path):
    table = pl.DataFrame({"id": [5, 3, 4], "review": ["good tea", "bad tea", "good, jam"]})
    table.write_csv(tmp_path / "table.txt", separator="\t")
    (tmp_path / "lines.txt").write_text("good tea\nbad tea\ngood, jam\n")
    model = TextAutoencoder("review", "id", dim=4, max_steps=0, verbose=False)
    expected = model.fit_transform(table)
    assert model.fit_transform(tmp_path / "table.txt").equals(expected)
    assert model.transform(tmp_path / "table.txt").equals(expected)
    assert np.array_equal(model.transform(tmp_path / "lines.txt"), expected.drop("id"))
    with pytest.raises(SeqpressError, match='no column "review"'):
        model.fit(tmp_path / "lines.txt")
