from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from brute_force import enumerate_ctc_alignments
from lipread_core.data.batches import Batch
from lipread_core.data.examples import Word
from lipread_core.inference.batch_prediction import decode_batch
from lipread_core.models.heads.frames import FramesHeadConfig
from lipread_core.models.heads.text import TextHeadConfig
from lipread_core.text.vocabulary import Vocabulary

VOCABULARY = Vocabulary([], ["ab", "ba"], speech_ratio=0.77)
SMALL_DECODER = {"kind": "transformer", "width": 16, "layers": 2, "heads": 2}
GPT2_DECODER = {"kind": "gpt2", "pretrained": "distilbert/distilgpt2"}


def test_ctc_loss_matches_torch_and_brute_force():
    torch.manual_seed(0)
    head = TextHeadConfig().build(6, 0, VOCABULARY)
    x = torch.randn(2, 5, 6)
    batch = Batch(None, ["ab", "bb"], [], None, lengths=torch.tensor([5, 4]))
    labels = torch.tensor([[2, 3], [3, 3]])
    log_probs = head(x).detach()

    expected = F.ctc_loss(log_probs.transpose(0, 1), labels, batch.lengths, torch.tensor([2, 2]))
    assert head.compute_loss(x, batch).item() == pytest.approx(expected.item())

    probabilities = []
    for index, length in enumerate(batch.lengths):
        alignments = enumerate_ctc_alignments(log_probs[index, :length].numpy(), 0)
        probabilities.append(sum(alignments[tuple(labels[index].tolist())].values()))
    assert expected.item() == pytest.approx(-np.log(probabilities).mean() / 2, rel=1e-5)


@pytest.mark.parametrize("config", [SMALL_DECODER, GPT2_DECODER], ids=["transformer", "gpt2"])
@torch.no_grad()
def test_decoder_is_causal_uses_video_and_ignores_padding(request, config):
    if config is GPT2_DECODER:
        request.getfixturevalue("model_hub")
    torch.manual_seed(0)
    decoder = TextHeadConfig(decoder=config, ctc=0).build(6, 0, VOCABULARY).decoder.eval()
    x = torch.randn(1, 7, 6)
    token_ids = torch.tensor([[0, 1, 2, 3]])
    logits = decoder(token_ids, x, None)

    other_suffix_logits = decoder(torch.tensor([[0, 1, 3, 1]]), x, None)
    assert torch.equal(other_suffix_logits[:, :2], logits[:, :2])
    assert not torch.allclose(other_suffix_logits[:, 2], logits[:, 2])

    assert not torch.allclose(decoder(token_ids, torch.randn(1, 7, 6), None), logits, atol=1e-2)

    padded_x = torch.cat([x, torch.randn(1, 3, 6)], dim=1)
    assert torch.allclose(decoder(token_ids, padded_x, torch.tensor([7])), logits, atol=1e-3)


def test_decoding_is_free_running(task_runs):
    run = task_runs["sentences"]
    batch = run.clip(run.predictions.iloc[0]).build_batch(run.model.config.view)
    (first,) = decode_batch(run.model, replace(batch, texts=["scoala"]))
    (second,) = decode_batch(run.model, replace(batch, texts=["romania problema"]))
    assert first.alternatives == second.alternatives
    assert first.loss != second.loss


def test_distilbert_tokens_round_trip(model_hub):
    config = TextHeadConfig(tokens="distilbert/distilbert-base-uncased")
    tokenizer = config.build(4, 0, VOCABULARY).tokenizer
    assert tokenizer.vocab_size == 30_522
    assert tokenizer.decode(tokenizer.encode("it's lipreading time")) == "it's lipreading time"


@torch.no_grad()
def test_frame_head_locates_words():
    head = FramesHeadConfig(labels="words").build(3, 0, VOCABULARY)
    head.output.weight.data = 9 * torch.eye(3)
    head.output.bias.data = torch.zeros(3)
    features = torch.eye(3)[[0, 0, 2, 2, 1, 2, 2, 0, 1, 1, 1, 0]]  # Frame 4 is mislabelled.
    assert head.locate_words(features, ["ba", "ab"]) == [("ba", 2, 7), ("ab", 8, 11)]


def test_speaking_loss_weights_classes_and_ignores_padding():
    torch.manual_seed(0)
    head = FramesHeadConfig(class_weights="inverse").build(6, 0, VOCABULARY)
    x = torch.randn(1, 8, 6)
    batch = Batch(None, [""], [[Word("ab", 1.2, 4.6)]], None, lengths=torch.tensor([6]))
    labels = torch.tensor([0, 1, 1, 1, 1, 0])
    expected = F.cross_entropy(head(x)[0, :6], labels, weight=torch.tensor([0.77, 0.23]))
    assert head.compute_loss(x, batch).item() == pytest.approx(expected.item())
