"""Reading FishBase's parquet tables, which are raw dumps whose columns come and go."""

from pathlib import Path
from typing import Any

import duckdb

from stepwell.errors import StepwellError

Row = dict[str, Any]

# Each table's columns, as (whole numbers, other numbers, text).
COLUMNS = {
    "species": (
        "SpecCode FamCode GenCode",
        "Fresh Brack Saltwater DepthRangeShallow DepthRangeDeep Length LengthFemale CommonLength "
        "Weight WeightFemale LongevityWild LongevityCaptive Vulnerability PD50 GameFish",
        "Genus Species Author FBname DemersPelag AnaCat LTypeMaxM LTypeMaxF LTypeComM Importance "
        "PriceCateg UsedforAquaculture UsedasBait Aquarium Dangerous Comments",
    ),
    "genera": ("GenCode FamCode", "", "GenName Etymology"),
    "families": ("FamCode", "", "Family CommonName Order Class"),
    "stocks": (
        "SpecCode StockCode",
        "TempMin TempMax pHMin pHMax",
        "Level StockDefs IUCN_Code IUCN_DateAssessed CITES_Code CMS EnvTemp Resilience",
    ),
    "ecology": ("SpecCode StockCode", "", "Herbivory2 FeedingType"),
    "estimate": ("SpecCode", "Troph seTroph a b K TempPrefMin TempPrefMax", ""),
    "reproduc": ("SpecCode StockCode", "", "ReproMode Fertilization RepGuild1 AddInfos"),
    "morphdat": (
        "SpecCode StockCode",
        "DorsalSpinesMin DorsalSpinesMax DorsalSoftRaysMin DorsalSoftRaysMax AnalFinSpinesMin "
        "AnalFinSpinesMax Araymin Araymax VertebraeTotalMin VertebraeTotalMax",
        "AddChars BodyShapeI",
    ),
    "comnames": ("SpecCode", "PreferredName Misspelling", "ComName Language UnicodeText"),
    "isscaap": ("SpecCode", "", "DB Scientific English Chinese"),
    "synonyms": ("SpecCode", "", "SynGenus SynSpecies Status"),
    "taxamatch": ("SpecCode", "", "SynGenus SynSpecies Status"),
    "countref": ("", "", "C_Code PAESE GSI_Name ISO2Alpha ISO3Alpha"),
    "country": ("SpecCode", "", "C_Code Status CurrentPresence"),
    "countfao": ("SpecCode", "", "C_Code"),
    "country_status_by_name": ("", "", "country Status Species"),
}
STANDS_IN_FOR = {
    "taxamatch": "synonyms",
    "countfao": "country",
    "country_status_by_name": "country",
}
"""Slimmer tables, read only when the full one is absent."""

_TYPES = ("BIGINT", "DOUBLE", "VARCHAR")


def parquet_files(folder: Path) -> dict[str, Path]:
    """The folder's tables by name, in whatever letter case they were saved."""
    return {file.stem.lower(): file for file in folder.glob("*.[pP][aA][rR][qQ][uU][eE][tT]")}


class Tables:
    """The tables of one folder. `lacked` gathers what was asked for and not there."""

    def __init__(self, folder: Path) -> None:
        self._files = parquet_files(folder)
        self.lacked: list[str] = []

    def read(self, table: str, *needed: str) -> list[Row]:
        """The rows that have every `needed` value. A row has no key for a missing value."""
        if table not in self._files:
            if table not in STANDS_IN_FOR:
                self.lacked.append(table)
            return []
        try:
            rows = self._select(table)
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise StepwellError(f"The table {table} is damaged ({cause}): get it again.") from None
        keys = set(needed)
        return [row for row in rows if keys <= row.keys()]

    def _select(self, table: str) -> list[Row]:
        # DuckDB reads a path as a pattern, and a folder may well be called "fish [2026]".
        path = "".join(f"[{c}]" if c in "[*?" else c for c in str(self._files[table].absolute()))
        source = "read_parquet(?, hive_partitioning = false)"
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
            described = db.execute(f"DESCRIBE SELECT * FROM {source}", [path]).fetchall()
            present = {column[0].lower() for column in described}
            casts = {}
            for kind, columns in zip(_TYPES, COLUMNS[table], strict=True):
                for column in columns.split():
                    if column.lower() in present:
                        casts[column] = _cast(column, kind)
                    else:
                        self.lacked.append(f"{table}.{column}")
            if not casts:
                return []
            query = f"SELECT {', '.join(casts.values())} FROM {source}"
            rows = (zip(casts, row, strict=True) for row in db.execute(query, [path]).fetchall())
        return [{column: value for column, value in row if value is not None} for row in rows]


def _cast(column: str, kind: str) -> str:
    value = f'TRY_CAST("{column}" AS {kind})'
    if kind == "VARCHAR":
        return f"nullif(trim({value}), '')"
    return f"CASE WHEN isfinite({value}::DOUBLE) THEN {value} END"
