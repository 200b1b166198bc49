"""Decodes a series' compressed files once, to an unnamed temporary file, and reads any frames."""

import os
import weakref

from tsvq_codec.formats.identify import envelope, read_frames
from tsvq_codec.formats.image import Image, Unmodelled
from tsvq_codec.formats.series import Run, Series, read_run
from tsvq_codec.threads import Workers


class Spool:
    """`series` is what remains of the one given, without the files that are `rejected`."""

    def __init__(self, series: Series, workers: Workers) -> None:
        packed = [image for image in series.images if image.pixel_start is None]
        size = series.images[0].shape[0] * series.images[0].frame_bytes
        self._starts = {id(image): index * size for index, image in enumerate(packed)}
        if packed:
            from tempfile import TemporaryFile

            file = TemporaryFile()  # noqa: SIM115
            self._descriptor = file.fileno()
            weakref.finalize(self, file.close)
        causes = zip(packed, workers.all(self._fill, packed), strict=True)
        self.rejected = [(image.source, cause) for image, cause in causes if cause]
        gone = {source.path for source, _ in self.rejected}
        self.series = Series(tuple(i for i in series.images if i.source.path not in gone))

    def _fill(self, image: Image) -> str | None:
        at = self._starts[id(image)]
        try:
            envelope(image)
            for data in read_frames(image, 0, image.shape[0]):
                frames = memoryview(data)
                while frames:
                    written = os.pwrite(self._descriptor, frames, at)
                    frames, at = frames[written:], at + written
        except Unmodelled as error:
            return str(error)
        return None

    def read(self, run: Run) -> bytes:
        if run.image.pixel_start is not None:
            return read_run(run)
        size = run.image.frame_bytes
        start = self._starts[id(run.image)] + run.first * size
        return os.pread(self._descriptor, run.frames * size, start)
