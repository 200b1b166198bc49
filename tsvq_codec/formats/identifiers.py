"""What a file says of the patient, study and series that it belongs to."""

from typing import NamedTuple


class Identifiers(NamedTuple):
    """Text is decoded from the file's character set, and is empty where the file has none."""

    patient: str = ""
    date: str = ""
    accession: str = ""
    modality: str = ""
    study: str = ""
    series: str = ""
    instance: str = ""
    position_um: int = 0  # along the slice's normal; within +-2**40
    number: int = 0  # InstanceNumber; within +-2**40
    issuer: str = ""  # IssuerOfPatientID
    birth_date: str = ""
    name: str = ""  # PatientName, as in "Doe^Jane"
