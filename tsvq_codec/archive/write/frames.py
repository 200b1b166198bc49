"""Reads the frames of a series for coding, whether they lie plainly in their files or not."""

import io
import threading
import weakref
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from tsvq_codec.formats.identify import envelope, read_frames
from tsvq_codec.formats.image import Image, Unmodelled
from tsvq_codec.formats.series import Run, read_run
from tsvq_codec.threads import Workers
from tsvq_codec.wire import Bytes


class Segment(NamedTuple):
    """Consecutive frames of one file, as they were read. Each segment becomes a piece."""

    run: Run
    samples: Bytes  # empty for a compressed frame that cannot be rebuilt
    stored: Bytes | None = None  # the bytes of compressed frames that are to come back as they are
    recipes: tuple[bytes, ...] = ()  # one a frame, which make those bytes from the samples
    problem: str = ""  # why there are no samples


class ScratchFile:
    """Bytes that are put aside, in memory or in an unnamed file. Threads may share it."""

    def __init__(self, in_memory: bool) -> None:
        self._file: BinaryIO = io.BytesIO()
        if not in_memory:
            from tempfile import TemporaryFile

            self._file = TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()

    def write(self, start: int, data: Bytes) -> None:
        with self._lock:
            self._file.seek(start)
            self._file.write(data)

    def read(self, start: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(count)


class FrameReader:
    """Gives any run of a series' frames, from any thread.

    Files that need a decoder are decoded once, at the start, because a lossy series is read twice.
    With `rebuild`, compressed DICOM frames are instead split into samples and recipes on demand.

    Attributes
    ----------
    unreadable : list of (Image, str)
        The files whose frames cannot be had, with the reasons.
    """

    def __init__(
        self, images: tuple[Image, ...], rebuild: bool, in_memory: bool, workers: Workers
    ) -> None:
        self._rebuild = rebuild
        self._bounds: dict[str, list[int]] = {}
        self._starts: dict[str, int] = {}
        encoded = [image for image in images if image.pixel_start is None]
        for image in encoded:
            if not self.rebuilds(image):
                start = len(self._starts) * image.shape[0] * image.frame_bytes
                self._starts[image.source.name] = start
        self._decoded = ScratchFile(in_memory or not self._starts)
        prepare = workers.all if self._starts else Workers().all
        problems = zip(encoded, prepare(self._prepare, encoded), strict=True)
        self.unreadable = [(image, problem) for image, problem in problems if problem]

    def rebuilds(self, image: Image) -> bool:
        return self._rebuild and image.recoded

    def _prepare(self, image: Image) -> str | None:
        try:
            if self.rebuilds(image):
                from tsvq_codec.formats.dicom.rebuilding import frame_bounds

                self._bounds[image.source.name] = frame_bounds(image)
                return None
            envelope(image)
            position = self._starts[image.source.name]
            for samples in read_frames(image, 0, image.shape[0]):
                self._decoded.write(position, samples)
                position += len(samples)
        except Unmodelled as error:
            return str(error)
        return None

    def envelope(self, image: Image) -> tuple[bytes, bytes]:
        """What goes before and after the file's segments."""
        if not self.rebuilds(image):
            return envelope(image)
        source, bounds = image.source, self._bounds[image.source.name]
        return source.read(0, bounds[0]), source.read(bounds[-1], source.size)

    def samples(self, run: Run) -> bytes:
        """Those of a file that is not rebuilt."""
        image = run.image
        if image.pixel_start is not None:
            return read_run(run)
        start = self._starts[image.source.name] + run.first * image.frame_bytes
        return self._decoded.read(start, run.frames * image.frame_bytes)

    def segments(self, run: Run, threads: int) -> Iterator[Segment]:
        """One segment, unless a frame cannot be rebuilt. That frame is then a segment by itself."""
        if not self.rebuilds(run.image):
            yield Segment(run, self.samples(run))
            return
        good: list[Segment] = []
        for frame in range(run.first, run.first + run.frames):
            segment = self._split(Run(run.image, frame, 1), threads)
            if not segment.problem:
                good.append(segment)
                continue
            if good:
                yield _joined(good)
            yield segment
            good = []
        if good:
            yield _joined(good)

    def _split(self, run: Run, threads: int) -> Segment:
        from tsvq_codec.formats.dicom.rebuilding import split_frame

        start, end = self._bounds[run.image.source.name][run.first : run.first + 2]
        stored = run.image.source.read(start, end - start)
        try:
            samples, recipe = split_frame(run.image, stored, threads)
        except Unmodelled as error:
            return Segment(run, b"", stored, problem=str(error))
        return Segment(run, samples, stored, (recipe,))


def _joined(frames: list[Segment]) -> Segment:
    return Segment(
        frames[0].run._replace(frames=len(frames)),
        b"".join(frame.samples for frame in frames),
        b"".join(frame.stored or b"" for frame in frames),
        tuple(recipe for frame in frames for recipe in frame.recipes),
    )
