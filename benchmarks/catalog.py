"""Times `tsvq list --catalog` on a million made-up studies, and gives the bytes an instance.

python benchmarks/catalog.py [FOLDER] [STUDIES]. Filling takes minutes, so a FOLDER is kept for the
next run, and for benchmarks/serve.py. Its archives are empty files, which a search never opens.
"""

import datetime
import hashlib
import random
import sys
from pathlib import Path

from workbench import TSVQ, best_of, scratch

from tsvq_codec.catalog.catalog import Catalog
from tsvq_codec.catalog.entering import Contents, Picture
from tsvq_codec.container.entries import Entry
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.storage.locate import locate

ARCHIVES_A_FOLDER = 1000
SYLLABLES = [first + second for first in "BDFGHKLMNPRSTVWZ" for second in "AEIOU"]
CT = Picture("1.2.840.10008.5.1.4.1.1.2", "1.2.840.10008.1.2.1", 512, 512, 16)


def made_up_study(number: int, instances: int = 2) -> Contents:
    """With UIDs of about 60 characters, as scanners make them. A patient has three studies."""
    of_study, of_patient = random.Random(number), random.Random(-number // 3)

    def uid() -> str:
        return f"1.2.826.0.1.3680043.8.498.{of_study.getrandbits(112)}"

    def name(source: random.Random) -> str:
        return "^".join("".join(source.choices(SYLLABLES, k=3)) for _ in range(2))

    day = datetime.date(2005, 1, 1) + datetime.timedelta(of_study.randrange(7300))
    series = Identifiers(
        patient=f"P{of_patient.randrange(10**9):09}",
        name=name(of_patient),
        issuer="CLINIC" if number % 20000 == 0 else "HOSPITAL",
        birth_date="19700101",
        date=f"{day:%Y%m%d}",
        accession=f"A{number:09}",
        modality="OCT" if number % 10000 == 0 else of_study.choice(["CT", "MR", "CR", "US"]),
        study=uid(),
        series=uid(),
    )
    entries = []
    for index in range(instances):
        found = series._replace(instance=uid(), position_um=1250 * index, number=index + 1)
        digest = hashlib.sha256(found.instance.encode()).digest()
        file = f"S{number:07}-{index:04}.dcm"
        entries.append(Entry(file, 0o644, 10**18, "lossless", 526_000, digest, b"", found))
    texts = {"study_description": f"PROTOCOL {number % 500}", "time": "120000", "sex": "F"}
    texts |= {
        "referring_physician": name(random.Random(number % 2000)),
        "study_number": str(number),
    }
    details = texts | {"series_number": "2", "series_description": "AXIAL 1.25 MM"}
    return Contents(10**8, entries, {entry.name: CT for entry in entries}, {series: details})


def filled(folder: Path, studies: int, instances: int = 2) -> Path:
    """The folders of archives are links to one, so that there need not be a million files."""
    path, real = folder / f"{studies}.db", folder / "real"
    if path.exists():
        return path
    real.mkdir(parents=True, exist_ok=True)
    versions = []
    for number in range(ARCHIVES_A_FOLDER):
        if not (file := real / f"{number}.tsvq").exists():
            file.touch()
        with locate(file).open() as opened:
            versions.append(opened.version)
    with Catalog(path, create=True) as catalog, catalog.database.writing():
        catalog.database.run("PRAGMA cache_size = -2000000")
        for number in range(studies):
            part, own = divmod(number, ARCHIVES_A_FOLDER)
            location = f"{folder}/{studies}-{part}/{own}.tsvq"
            catalog.enter(location, versions[own], made_up_study(number, instances))
    for part in range(studies // ARCHIVES_A_FOLDER + 1):
        (folder / f"{studies}-{part}").symlink_to(real)
    return path


def main(folder: Path, studies: int) -> None:
    small = filled(folder, 200, instances=500)
    print(f"{small.stat().st_size / 100_000:.0f} bytes an instance, in studies of 500")
    path = filled(folder, studies)
    print(f"{studies:,} studies of 2 instances: {path.stat().st_size / studies:.0f} bytes a study")
    entry = made_up_study(studies // 2).entries[0]
    found = entry.identifiers
    selectors = {
        **{field: getattr(found, field) for field in ("patient", "accession", "study", "series")},
        **{"instance": found.instance, "only": entry.name, "date": found.date},
        **{"modality": "OCT", "issuer": "CLINIC"},
    }
    commands = [(f"--{name}", value) for name, value in selectors.items()]
    commands += [("--modality", "CT", "--date", found.date), ("--modality", "CT")]
    for options in commands:
        rounds = 1 if options == commands[-1] else 5  # The last prints a quarter of all studies.
        [cost] = best_of(rounds, (*TSVQ, "list", "--catalog", path, *options))
        print(f"{cost}  list {' '.join(options)[:40]}")


if __name__ == "__main__":
    kept = Path(sys.argv[1]).resolve() if sys.argv[1:] else None
    with scratch():
        main(kept or Path.cwd(), int(sys.argv[2]) if sys.argv[2:] else 1_000_000)
