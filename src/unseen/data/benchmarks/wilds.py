"""Camelyon17 and FMoW, from the folders that the WILDS package installs."""

from pathlib import Path

import pandas as pd

from unseen.data.readers.listing import Listing
from unseen.support.errors import UserError


def camelyon17(folder: Path) -> Listing:
    """Every patch, by hospital. A patient's patches are one group."""
    rows = _table(folder / "metadata.csv", "patient node x_coord y_coord tumor center")
    slide = "patient_" + rows.patient + "_node_" + rows.node
    files = slide + "/patch_" + slide + "_x_" + rows.x_coord + "_y_" + rows.y_coord + ".png"
    return Listing(
        folder.name,
        paths=[str(folder / "patches" / file) for file in files],
        labels=rows.tumor.replace({"0": "normal", "1": "tumor"}).tolist(),
        domains=("hospital_" + rows.center).tolist(),
        groups=rows.patient.tolist(),
        keeps_order=True,  # on which DomainBed's splits depend
    )


def fmow(folder: Path) -> Listing:
    """Every image but the sequestered ones, by region, numbered as they first appear."""
    rows = _table(folder / "rgb_metadata.csv", "category country_code split")
    countries = _table(folder / "country_code_mapping.csv", "alpha-3 region")
    regions = rows.country_code.map(dict(countries.to_numpy())).fillna("Other")
    rows = rows.assign(region=pd.factorize(regions)[0])[rows.split != "seq"]
    return Listing(
        folder.name,
        paths=[str(folder / "images" / f"rgb_img_{number}.png") for number in rows.index],
        labels=rows.category.tolist(),
        domains=[f"region_{number}" for number in rows.region],
        keeps_order=True,
    )


def _table(path: Path, columns: str) -> pd.DataFrame:
    try:
        return pd.read_csv(path, dtype=str, keep_default_na=False)[columns.split()]
    except (OSError, ValueError, KeyError) as error:
        raise UserError(
            f"Cannot read {path}: {error}. Install the data set with the wilds package."
        ) from error
