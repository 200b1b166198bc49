"""Codes a sample of a collection's images in every mode, with tsvq and with its peers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tsvq_codec.codecs.settings import EFFORTS, Settings
from tsvq_codec.errors import InputError, describe_error
from tsvq_codec.evaluation.crops import Cropper
from tsvq_codec.evaluation.inventory import Inventory
from tsvq_codec.evaluation.peers import Peer
from tsvq_codec.evaluation.rows import Measured
from tsvq_codec.evaluation.sample import Sample, choose_samples
from tsvq_codec.evaluation.trials import Bench
from tsvq_codec.formats.series import form_series, load_group
from tsvq_codec.models.model import Model
from tsvq_codec.threads import Progress, thread_map
from tsvq_codec.trees.tree import Vectors

_BOUND = 2
_OTHER_EFFORTS = ("fast", "best")
_WARM_UP_SIDE = 64


@dataclass
class SampleOutcome:
    measured: Measured
    crops: dict[str, bytes] = field(default_factory=dict)  # PNG files, by target
    vectors: list[tuple[int, Vectors]] = field(default_factory=list)  # for the model's checks


@dataclass(frozen=True)
class Modes:
    model: Model  # the lossy one
    ratios: Sequence[float]
    peers: Sequence[Peer]
    draws_vectors: bool
    seed: int

    def code_samples(
        self, inventory: Inventory, count: int, threads: int, progress: Progress
    ) -> list[SampleOutcome]:
        """A sample that cannot be read is left out, and noted in the inventory."""
        all_series = form_series(inventory.images)
        samples = choose_samples(all_series, count, self.seed) if all_series else []
        heaviest = max(samples, key=lambda sample: sample.weight, default=None)
        done: list[float] = []

        def run(sample: Sample) -> SampleOutcome | None:
            try:
                pixels = load_group(sample.runs)
            except (InputError, OSError) as error:
                inventory.unreadable.append(describe_error(error))
                return None
            times_decoding = bool(self.peers) or sample is heaviest
            outcome = self._code(sample, Bench(pixels, sample.image.padding, times_decoding))
            done.append(sample.weight)
            progress(sum(done))
            return outcome

        return [outcome for outcome in thread_map(run, samples, threads) if outcome]

    def _code(self, sample: Sample, bench: Bench) -> SampleOutcome:
        outcome = SampleOutcome(Measured(sample, bench.pixels.shape, {}))
        cropper = Cropper(sample, bench.pixels)
        trials, bounded = outcome.measured.trials, f"max-error {_BOUND}"
        lossy = {f"ratio {ratio:g}": ratio for ratio in self.ratios}
        # The first call of each kind loads and unpacks a model, which is not to be timed.
        warm_up = Bench(bench.pixels[:1, :, :_WARM_UP_SIDE, :_WARM_UP_SIDE].copy(), None)
        for settings in (*(Settings(effort=each) for each in EFFORTS), Settings(model=self.model)):
            warm_up.tsvq(settings)

        trials["lossless", "tsvq"] = default = bench.tsvq(Settings())[0]
        others = bench.at_efforts(default, _OTHER_EFFORTS)
        for effort, trial in zip(_OTHER_EFFORTS, others, strict=True):
            trials[f"lossless {effort}", "tsvq"] = trial
        trials[bounded, "tsvq"] = bench.tsvq(Settings(max_error=_BOUND))[0]
        if cropper.safe:
            outcome.crops["original"] = cropper.png(bench.pixels)
        goals = []
        for target, ratio in lossy.items():
            trial, decoded = bench.tsvq(Settings(ratio=ratio, model=self.model))
            trials[target, "tsvq"] = trial
            goals.append(trial.quality)
            if cropper.safe:
                outcome.crops[target] = cropper.png(decoded)
        for peer in self.peers:
            trials["lossless", peer.name] = lossless = bench.peer(peer.lossless())
            if peer.bounded:
                trials[bounded, peer.name] = bench.peer(peer.bounded(_BOUND))
            for target, found in zip(lossy, bench.peer_at(peer, lossless, goals), strict=True):
                trials[target, peer.name] = found
        if self.draws_vectors:
            from tsvq_codec.evaluation.trust import draw_vectors

            pixel_bits = 8 * bench.pixels.itemsize * bench.pixels.shape[1]
            rate = pixel_bits / self.ratios[len(self.ratios) // 2]
            outcome.vectors = draw_vectors(
                self.model, bench.pixels, sample.image.padding, rate, sample.weight, self.seed
            )
        return outcome
