"""The decoder's shortcuts against the plain computation."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from seqpress import SequenceAutoencoder
from seqpress.nn.config import event_config
from seqpress.nn.decoder import DECODERS
from seqpress.nn.heads import CategoryHead
from seqpress.ragged import Layout


@pytest.mark.parametrize(
    ("events", "size", "hidden"), [(3, 5, 4), (16, 2, 1), (70, 49, 33), (300, 1001, 20)]
)
@torch.no_grad()
def test_a_softmax_without_its_logits(events, size, hidden):
    torch.manual_seed(0)
    head = CategoryHead(hidden, size, None)
    head.weight.normal_()
    head.prior.uniform_(-20, 0)
    states = torch.randn(events, hidden) * torch.logspace(-2, 2, events)[:, None]
    codes = torch.randint(size, (events,))
    logits = (head.narrow(states) @ head.weight.T + head.prior).double().log_softmax(1)
    shares, likeliest = head.predict(states)
    assert torch.equal(likeliest, logits.argmax(1))
    np.testing.assert_allclose(shares, logits.amax(1).exp(), atol=1e-4)
    expected = -logits[torch.arange(events), codes]
    np.testing.assert_allclose(head.loss(states, codes, None), expected, atol=1e-4, rtol=1e-5)


@torch.no_grad()
def test_the_first_of_equally_likely_codes_is_chosen():
    head = CategoryHead(4, 200, None)
    head.weight.zero_()
    head.prior[[60, 61, 150]] = 100
    shares, codes = head.predict(torch.ones(20, 4))
    assert set(codes.tolist()) == {60}
    np.testing.assert_allclose(shares, 1 / 3, rtol=1e-5)


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("lengths", [[3], [9, 0, 2, 30, 1] * 8])
@torch.no_grad()
def test_step_by_step_gives_what_one_pass_over_its_own_output_does(lengths, layers):
    torch.manual_seed(0)
    layout = Layout(categories=[5, 300], values=1, clock=[], length=9)
    model = SequenceAutoencoder(dim=8, hidden_size=20, layers=layers, decoder_dropout=0.0)
    config = replace(event_config(layout, "events", model.get_params()), confidence=0.0)
    decoder = DECODERS[config.decoder](layout, config)
    lengths = np.array(lengths)
    for parameter in decoder.heads.parameters():
        parameter.normal_()
    context = torch.randn(len(lengths), config.context_size)
    made = decoder.generate(context, lengths)
    codes, _, numbers = decoder.heads.predict(
        decoder.states(context, decoder.full_target(made), False, True)
    )
    np.testing.assert_array_equal(made.lengths, lengths)
    np.testing.assert_array_equal(made.codes, codes)
    np.testing.assert_allclose(made.numbers, numbers, atol=1e-4)
