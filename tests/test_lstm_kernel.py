"""The kernel against nn.LSTM, one sequence at a time."""

import numpy as np
import pytest
import torch
from numba import config

from seqpress.embedding.event_inputs import Inputs, Lookup
from seqpress.embedding.lstm import Pass
from seqpress.kernels.lstm import LAST, MEAN
from seqpress.kernels.runtime import aligned
from seqpress.kernels.sharing import assign_workers
from seqpress.nn import lstm_kernel, lstm_torch
from seqpress.nn.lstm import RaggedLSTM
from seqpress.ragged import offsets_of

MANY = np.random.default_rng(0).integers(0, 30, 131).tolist()


def reference(cell, inputs, task, initial):
    offsets, segments, reverse, states = task
    x = torch.cat([*(table[rows] for table, rows in inputs.lookups), inputs.dense], 1)
    zero = torch.zeros(cell.hidden_size)
    outputs = []
    pooled = []
    for index, sequence in enumerate(x.split(np.diff(offsets).tolist())):
        if not len(sequence):
            pooled.append(zero.expand(4 + segments, -1))
            continue
        start = None if initial is None else (initial[index, :1], initial[index, 1:])
        out, (state, memory) = cell(sequence.flip(0) if reverse else sequence, start)
        part = torch.arange(len(out)) * segments // len(out)
        means = [out[part == i].mean(0) if (part == i).any() else zero for i in range(segments)]
        pooled.append(torch.stack([memory[0], state[0], out.mean(0), out.amax(0), *means]))
        outputs.append(out.flip(0) if reverse else out)
    return torch.cat(outputs)[: None if states else 0], torch.stack(pooled)


@pytest.mark.parametrize("backend", [lstm_kernel, lstm_torch], ids=["kernel", "torch"])
@pytest.mark.parametrize(
    ("hidden", "width", "tables", "lengths", "segments", "reverse", "started", "states"),
    [
        (128, 32, [], [40, 3, 17, 1, 40, 9, 25], 0, False, False, True),
        (64, 0, [7], MANY, 4, False, False, False),
        (1, 1, [], [1], 4, False, True, True),
        (17, 5, [3, 5000, 11], MANY, 3, True, True, True),
        (50, 70, [2], [0, 2, 0, 1100, 5], 2, True, False, False),
        (200, 3, [], [6, 5, 4, 3, 2, 1, 1], 1, False, True, True),
    ],
)
def test_outputs_and_gradients_match_nn_lstm(
    backend, hidden, width, tables, lengths, segments, reverse, started, states
):
    torch.manual_seed(0)
    offsets = offsets_of(np.array(lengths))
    rng = np.random.default_rng(0)
    events = offsets[-1]
    lookups = [
        Lookup(torch.randn(size, 6, requires_grad=True), rng.integers(size, size=events))
        for size in tables
    ]
    inputs = Inputs(lookups, torch.randn(events, width, requires_grad=width > 0))
    cell = torch.nn.LSTM(6 * len(tables) + width, hidden)
    initial = torch.randn(len(lengths), 2, hidden, requires_grad=True) if started else None
    leaves = [*cell.parameters(), *(lookup.table for lookup in lookups), inputs.dense, initial]
    leaves = [leaf for leaf in leaves if leaf is not None and leaf.requires_grad]
    arguments = cell, inputs, Pass(offsets, segments, reverse, states), initial

    def results(run):
        outputs = run(*arguments)
        torch.manual_seed(1)
        loss = sum((output * torch.randn(output.shape)).sum() for output in outputs)
        gradients = torch.autograd.grad(loss, leaves)
        with torch.no_grad():
            return [*outputs, *run(*arguments), *gradients]

    for ours, expected in zip(results(backend.run), results(reference), strict=True):
        scale = max(1.0, expected.abs().max().item()) if expected.numel() else 1.0
        torch.testing.assert_close(ours, expected, atol=1e-4 * scale, rtol=0)


@pytest.mark.parametrize("lengths", [MANY, [400, 1, 1, 1, 2, 1]], ids=len)
def test_many_workers_give_the_same(lengths, monkeypatch):
    monkeypatch.setattr("seqpress.kernels.threads.workers", lambda sequences: min(5, sequences))
    test_outputs_and_gradients_match_nn_lstm(lstm_kernel, 40, 3, [4], lengths, 2, False, True, True)


@pytest.mark.parametrize("backend", [lstm_kernel, lstm_torch], ids=["kernel", "torch"])
def test_sequences_without_events_pool_to_zero(backend):
    inputs = Inputs([], torch.zeros(0, 3))
    _, pooled = backend.run(
        torch.nn.LSTM(3, 5), inputs, Pass(np.zeros(3, int), 2, False, True), None
    )
    assert torch.equal(pooled, torch.zeros(2, 6, 5))


def test_a_bidirectional_stack_matches_nn_lstm():
    torch.manual_seed(0)
    ours = RaggedLSTM(5, 20, 2, True)
    theirs = torch.nn.LSTM(5, 20, 2, bidirectional=True)
    for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        other.data = mine.data
    x = torch.randn(19, 5)
    states, pooled = ours(Inputs([], x), np.array([0, 7, 19]), states=True)
    expected, (final, _) = theirs(x[7:])
    torch.testing.assert_close(states[7:], expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(pooled[1, :, :, LAST].flatten(0, 1), final, atol=1e-4, rtol=0)


@pytest.mark.parametrize("workers", [1, 2, 7])
def test_workers_get_like_shares_with_the_longest_first(workers):
    lengths = np.random.default_rng(0).lognormal(3, 0.8, 1000).astype(int) + 1
    order, shares = assign_workers(lengths, np.argsort(-lengths), workers, 96)
    assert sorted(order) == list(range(1000))
    for own in np.split(lengths[order], shares[1:-1]):
        assert (np.diff(own) <= 0).all()
        assert own.sum() == pytest.approx(lengths.sum() / workers, rel=0.1)


def test_memory_is_reused_only_when_no_view_of_it_is_left():
    view = torch.from_numpy(aligned(2**17)[5:])[5:].fill_(1)
    address = view.data_ptr()
    others = [aligned(2**17) for _ in range(5)]
    for other in others:
        other[:] = 0
    assert view.all()
    del view
    assert aligned(2**17)[10:].ctypes.data == address


def test_the_mean_of_a_very_long_sequence_is_not_rounded_away():
    torch.manual_seed(0)
    with torch.no_grad():
        _, pooled = RaggedLSTM(1, 8)(Inputs([], torch.ones(10**6, 1)), np.array([0, 10**6]))
    torch.testing.assert_close(pooled[..., MEAN, :], pooled[..., LAST, :], atol=2e-5, rtol=0)


@pytest.mark.skipif(not config.BOUNDSCHECK, reason="would read outside its memory")
def test_the_bounds_checks_are_real():
    inputs = Inputs([Lookup(torch.zeros(1, 1), np.full(8, 99))], torch.zeros(8, 0))
    with pytest.raises((IndexError, SystemError)):
        RaggedLSTM(1, 8)(inputs, np.array([0, 8]))


@pytest.mark.parametrize("started", [False, True])
def test_torch_gets_no_more_steps_at_once_than_cudnn_takes(monkeypatch, started):
    monkeypatch.setattr(lstm_torch, "CUDNN_STEPS", 8)
    steps = []

    def record(module, inputs):
        if isinstance(inputs[0], torch.nn.utils.rnn.PackedSequence):
            steps.append(len(inputs[0].batch_sizes))

    with torch.nn.modules.module.register_module_forward_pre_hook(record):
        test_outputs_and_gradients_match_nn_lstm(
            lstm_torch, 12, 3, [4], [8, 20, 0, 3, 16, 9], 2, True, started, True
        )
    assert max(steps) == 8


@pytest.mark.parametrize("precision", ["ieee", "tf32"])
def test_torch_keeps_the_users_cudnn_settings(monkeypatch, precision):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(cudnn, "deterministic", True)
    monkeypatch.setattr(cudnn.rnn, "fp32_precision", precision)
    cell = torch.nn.LSTM(3, 5)
    seen = []
    cell.register_forward_pre_hook(
        lambda *_: seen.append((cudnn.deterministic, cudnn.rnn.fp32_precision))
    )
    inputs = Inputs([], torch.zeros(4, 3))
    for training in (True, False):
        with torch.set_grad_enabled(training):
            lstm_torch.run(cell, inputs, Pass(np.array([0, 4]), 0, False, False), None)
    assert seen == [(True, precision), (True, "ieee")]
    assert cudnn.rnn.fp32_precision == precision
