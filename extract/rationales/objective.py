"""Choosing among options by their mean log-probability, with PINTO's counterfactual loss (Wang et al. 2023)."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from logitbook.extract.engine.encoding import Encoded, Encoder, Text
from logitbook.extract.engine.network import WholeNetwork
from logitbook.extract.rationales.cases import Case, Variation
from logitbook.extract.training.forward import summed_logprobs
from logitbook.extract.training.objectives import length_of


class _Option(NamedTuple):
    whole: Encoded
    rationale: slice  # of the source's tokens
    without_question: Encoded
    without_rationale: Encoded


class Choosing:
    def __init__(
        self, encoder: Encoder, training: Sequence[Case], validation: Sequence[Case], variation: Variation
    ) -> None:
        self._encoder = encoder
        self._variation = variation
        self._training = [(self._options(case), case.gold) for case in training]
        self._validation = [([option.whole for option in self._options(case)], case.gold) for case in validation]
        vocabulary = encoder.vocabulary
        self._ordinary = np.array(
            sorted(vocabulary.spellings.pieces.keys() - {*vocabulary.special, vocabulary.unknown})
        )
        self.lengths = np.array([max(length_of(option.whole) for option in own) for own, _ in self._training])

    def losses(self, network: WholeNetwork, examples: np.ndarray, rng: np.random.Generator) -> dict[str, Tensor]:
        """Both losses are of the same questions."""
        cases, golds = zip(*(self._training[index] for index in examples), strict=True)
        losses = {"loss": choice_loss(self.scores(network, [self.varied(case, rng) for case in cases]), golds, 0)}
        if self._variation.perturbations:
            perturbed = [[self.perturbed(option, rng) for option in case] for case in cases]
            losses["counterfactual_loss"] = choice_loss(
                self.scores(network, perturbed), golds, self._variation.smoothing
            )
        return losses

    def validate(self, network: WholeNetwork) -> dict[str, float]:
        right = [
            int(scores.argmax()) == gold
            for batch in batched(self._validation, 16)
            for scores, (_, gold) in zip(self.scores(network, [own for own, _ in batch]), batch, strict=True)
        ]
        return {"validation_accuracy": sum(right) / len(right)} if right else {}

    def scores(self, network: WholeNetwork, cases: Sequence[Sequence[Encoded]]) -> Sequence[Tensor]:
        sums, counts = summed_logprobs(network, self._encoder, [option for case in cases for option in case])
        return (sums / counts).split(list(map(len, cases)))

    def varied(self, options: Sequence[_Option], rng: np.random.Generator) -> list[Encoded]:
        variation = self._variation
        draws = [rng.random()] * len(options) if variation.drops_alike else rng.random(len(options))
        return [
            option.without_question
            if draw < variation.question_dropout
            else option.without_rationale
            if draw >= 1 - variation.rationale_dropout
            else option.whole
            for option, draw in zip(options, draws, strict=True)
        ]

    def perturbed(self, option: _Option, rng: np.random.Generator) -> Encoded:
        """Masking leaves the rationale's tokens out. Replacement swaps some for any but the special tokens."""
        source = np.array(option.whole.source)
        if rng.choice(self._variation.perturbations) == "masking":
            return replace(option.whole, source=np.delete(source, option.rationale))
        own = source[option.rationale]
        count = int(self._variation.replacement_rate * len(own))
        own[rng.choice(len(own), count, replace=False)] = rng.choice(self._ordinary, count)
        return replace(option.whole, source=source)

    def _options(self, case: Case) -> list[_Option]:
        texts = [
            Text(b"", case.question.item, case.question.where, context, option, None)
            for option, rationale in zip(case.question.options, case.rationales, strict=True)
            for context in (
                case.reading(rationale),
                case.reading(rationale and ""),
                case.reading(rationale, with_question=False),
                case.reading(None),
            )
        ]
        n_after = len(self._encoder.suffix)
        return [
            _Option(whole, slice(*(length_of(one) - len(one.ids) - n_after for one in (blank, whole))), *others)
            for whole, blank, *others in batched(self._encoder.encode(texts), 4)
        ]


def choice_loss(scores: Sequence[Tensor], golds: Sequence[int], smoothing: float) -> Tensor:
    """The mean cross-entropy against (1 - smoothing) x one-hot + smoothing / options. Their number may differ."""
    targets = torch.tensor(golds, device=scores[0].device)
    losses = [cross_entropy(own, gold, label_smoothing=smoothing) for own, gold in zip(scores, targets, strict=True)]
    return torch.stack(losses).mean()
