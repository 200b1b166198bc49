"""Which stages of the codec each effort switches on. All of this is part of the file format."""

from dataclasses import dataclass

from tsvq_codec.codecs.lossless.network_kernel import FEATURE_COUNTS
from tsvq_codec.codecs.lossless.taps import Taps, nearest


@dataclass(frozen=True, eq=False)
class Stages:
    """Every effort has a Wiener predictor, a network that chooses a frequency table, and rANS.

    The deep network reads what the adaptive filter and the local fit work out, and the local fit
    takes the size of nearby residuals from the deep network's features, so those go together.
    """

    effort: str
    wiener_taps: tuple[Taps, Taps, Taps]  # multiples of 4, for planes with 0, 1 and 2 references
    adaptive_filter: bool  # corrects the prediction by weights that follow the residuals (LMS)
    local_fit: bool  # corrects it by least squares over the decoded pixels nearby
    deep_network: bool  # sees more features through more layers, and corrects the prediction too
    attached_bits: bool  # raw bits share a rANS step with their symbol; tables are then coarser

    @property
    def feature_count(self) -> int:
        """How many inputs the network has."""
        count: int = FEATURE_COUNTS[self.adaptive_filter + self.deep_network]
        return count


FAST = Stages(
    "fast",
    (nearest(8), nearest(7, 5), nearest(7, 5)),
    attached_bits=True,
    adaptive_filter=False,
    local_fit=False,
    deep_network=False,
)
DEFAULT = Stages(
    "default",
    (nearest(24), nearest(23, 9), nearest(26, 9, 5)),
    attached_bits=False,
    adaptive_filter=True,
    local_fit=False,
    deep_network=False,
)
BEST = Stages(
    "best",
    (nearest(44), nearest(43, 21), nearest(42, 21, 9)),
    attached_bits=False,
    adaptive_filter=True,
    local_fit=True,
    deep_network=True,
)

# A model names its stages by their place here.
ALL_STAGES = DEFAULT, FAST, BEST
STAGES_OF_EFFORT = {stages.effort: stages for stages in ALL_STAGES}
