"""Results as sentences and tables of plain text, for the terminal, reports and pictures alike."""

from typing import Any

from tsvq_codec.messages import counted

Fields = dict[str, Any]
Table = list[list[str]]  # the first row is the heading


def size_text(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if count < 999.5 or unit == "TB":
            break
        count /= 1000
    return f"{count:.3g} {unit}" if count < 999.5 else f"{count:,.0f} {unit}"


def error_text(figures: Fields, hounsfield: bool) -> str:
    if figures["psnr"] is None:
        return "identical"
    units = " HU" if hounsfield else ""
    ssim = "" if figures["ssim"] is None else f", SSIM {figures['ssim']:.5f}"
    return (
        f"PSNR {figures['psnr']:.2f} dB, RMSE {figures['rmse']:.3f}{units},"
        f" max error {figures['max_error']:g}{units}{ssim}"
    )


def fidelity_lines(figures: Fields, hounsfield: bool) -> list[str]:
    """Bias, noise and contrast; nothing for identical images."""
    if figures["psnr"] is None:
        return []
    units = " HU" if hounsfield else ""
    regions, details = "no uniform regions", "No small bright details"
    if figures["uniform_regions"]:
        regions = (
            f"in {counted(figures['uniform_regions'], 'uniform region')},"
            f" worst bias {figures['worst_region_bias']:+.2f}{units}"
        )
    if figures["noise_change"] is not None:
        regions += f" and noise {figures['noise_change']:+.1%}"
    if figures["contrast_kept"] is not None:
        details = (
            f"Contrast kept by {counted(figures['details'], 'small bright detail')}:"
            f" {figures['contrast_kept']:.1%}"
        )
    return [f"Mean bias {figures['mean_bias']:+.3f}{units}; {regions}", details]


def slice_caption(figures: Fields, hounsfield: bool) -> list[str]:
    name = "".join(c if c.isprintable() else "?" for c in figures["name"])
    first = f"{name}, frame {figures['frame']}: {error_text(figures, hounsfield)}"
    return [first, *fidelity_lines(figures, hounsfield)]


def disk_summary(fields: Fields) -> list[str]:
    disk = fields["disk"]
    lines = [
        f"On disk now: {size_text(disk['bytes_now'])} in {counted(disk['files'], 'file')}."
        f" After lossless encoding: {size_text(disk['bytes_after'])}."
        f" Saved: {disk['percent_saved']:.1f}%."
    ]
    if disk["bytes_measured"] < disk["bytes_now"]:
        lines.append(f"This is an estimate, from {size_text(disk['bytes_measured'])} of the files.")
    return lines


def disk_table(fields: Fields) -> Table:
    table = [["Modality", "Transfer syntax", "Files", "Now", "After", "Saved"]]
    for row in fields["disk"]["kinds"]:
        sizes = size_text(row["bytes_now"]), size_text(row["bytes_after"])
        names = row["modality"] or "-", row["encoding"]
        table.append([*names, f"{row['files']:,}", *sizes, f"{row['percent_saved']:.1f}%"])
    return table


def summary(fields: Fields) -> list[str]:
    """What the table of results is about."""
    if not fields["results"]:
        return ["There are no images whose pixels can be measured."]
    slices = sum(sample["shape"][0] for sample in fields["samples"])
    notes = {
        "skipped": "Not in this table, having no pixels that can be measured: {}.",
        "kept_exact": "In this table, but kept exact by default whatever the target: {}.",
    }
    return [
        f"The pixels of {counted(fields['files'], 'image file')} take"
        f" {size_text(fields['pixel_bytes'])} uncompressed.",
        f"Measured on {counted(slices, 'slice')} in {counted(len(fields['samples']), 'sample')},"
        f" with {fields['vectors']} model {fields['model']}.",
        *(note.format(counted(fields[key], "file")) for key, note in notes.items() if fields[key]),
    ]


def results_table(fields: Fields) -> Table:
    rows = [_result_cells(row) for row in fields["results"]]
    about_peers = ("Codec", "vs tsvq")
    heading = [name for name in rows[0] if has_peers(fields) or name not in about_peers]
    return [heading, *([row[name] for name in heading] for row in rows)]


def _result_cells(row: Fields) -> dict[str, str]:
    own = row["codec"] == "tsvq"
    return {
        "Target": row["target"] if own else "",
        "Codec": row["codec"],
        "Pixel ratio": f"{row['ratio']:.2f}",
        "bpp": f"{row['bpp']:.3f}",
        "PSNR": psnr_text(row["psnr"]),
        "Max error": "" if row["max_error"] is None else str(row["max_error"]),
        "Size": size_text(row["projected_bytes"]),
        "vs tsvq": "" if own else f"{row['size_over_tsvq'] - 1:+.0%}",
        "Encode": f"{row['encode_mpixel_s']:.1f}" if row["encode_mpixel_s"] else "",
        "Decode": f"{row['decode_mpixel_s']:.1f}" if row["decode_mpixel_s"] else "",
    }


def results_notes(fields: Fields) -> list[str]:
    notes = [
        "Ratios and sizes are of the pixels alone, against uncompressed pixels.",
        "Speeds are in Mpixel/s on one thread.",
    ]
    if has_peers(fields):
        notes.append("At a ratio, a peer's size is what it needs for the same error as tsvq.")
    return notes


def has_peers(fields: Fields) -> bool:
    return any(row["codec"] != "tsvq" for row in fields["results"])


def psnr_text(psnr: float | None) -> str:
    return "exact" if psnr is None else f"{psnr:.2f}"


_FAR_DRIFT = 0.5  # of the root error in training


def trust_verdict(checks: list[Fields]) -> str:
    """One line on all the trees that were checked."""
    if not checks:
        return "Verdict: none. The sample has too few vectors to judge the model by."
    drifts = [check["drift"] for check in checks if check["drift"]]
    if any(each["distance"] > _FAR_DRIFT * each["training_error"] for each in drifts):
        return "Verdict: these images are unlike those that the model was trained on; train again."
    if any(check["learning_curve"]["more_would_help"] for check in checks):
        return "Verdict: the model would gain from more training images."
    if not drifts:
        return "Verdict: the model had enough training images; drift from them is not known."
    return "Verdict: the model had enough training images, and these show no drift from them."


def tree_heading(check: Fields) -> str:
    return (
        f"Tree {check['tree']}: {check['leaves']:,} leaves, trained on"
        f" {check['training_vectors']:,} vectors, {check['share_of_bits']:.0%} of the bits here"
    )


def tree_findings(check: Fields) -> dict[str, str]:
    curve, stable = check["learning_curve"], check["stability"]
    drift, loss = check["drift"], check["search_loss"]
    trend = f"excess error falls as n^-{curve['exponent']:g}" if curve["scale"] else "flat"
    moved = "not known for a model that 'tsvq prune' made"
    if drift:
        moved = (
            f"at least {drift['distance']:.3g} from the training set; root error"
            f" {drift['new_error']:.3g} here, {drift['training_error']:.3g} in training"
        )
    return {
        "Learning": f"{trend}; four times the images would gain {curve['gain_db']:.2f} dB:"
        f" {'worth it' if curve['more_would_help'] else 'not worth it'}",
        "Stability": f"trees from two halves differ by {stable['gap_db']:.2f} dB;"
        f" {stable['moved']:.0%} of vectors move by more than {stable['epsilon']:.3g}",
        "Drift": moved,
        "Full search": f"{loss['codewords']:,} Lloyd codewords gain {loss['loss_db']:.2f} dB, at"
        f" {loss['lloyd_entropy']:.2f} bits a vector against {loss['tree_entropy']:.2f}",
    }
