"""Put a batch of files into landing/, as an upstream system would.

python land.py 1     # then 2, then 3
"""

import json
import sys
from importlib.metadata import distribution
from pathlib import Path

DATA = Path(str(distribution("vega_datasets").locate_file("vega_datasets/_data")))
YEARS = {1: (2012, 2013), 2: (2014,), 3: (2015,)}

MADE_UP_BAD_WEATHER = [
    "2016/01/01,-4.0,8.0,2.0,3.0,MADE UP: negative rain",
    "2016/01/02,0.0,1.0,9.0,3.0,MADE UP: high below low",
    "2016/01/03,lots,8.0,2.0,3.0,MADE UP: not a number",
    "someday,0.0,8.0,2.0,3.0,MADE UP: no date",
]
# Change 3 arrives before change 2, and the table comes out the same as if they had been in order.
MADE_UP_AIRPORT_CHANGES = {
    1: [(1, "upsert", "XX1", "MADE UP Field", "Nowhere", "WA")],
    2: [
        # It is sent again.
        (1, "upsert", "XX1", "MADE UP Field", "Nowhere", "WA"),
        (3, "upsert", "XX1", "MADE UP International", "Nowhere", "WA"),
        (2, "upsert", "XX1", "MADE UP Regional", "Nowhere", "WA"),
        (4, "upsert", "XX2", "MADE UP Airstrip", "Elsewhere", "OR"),
        (5, "delete", "XX2", None, None, None),
    ],
}


def batch(number: int) -> dict[str, list[str]]:
    """The lines of each file."""
    header, *days = (DATA / "seattle-weather.csv").read_text().splitlines()
    files = {f"weather/{year}.csv": [header, *(d for d in days if d.startswith(str(year)))] for year in YEARS[number]}
    if number == 1:
        files["airports/airports.csv"] = (DATA / "airports.csv").read_text().splitlines()
    if number == 2:
        files["weather/made_up_bad_rows.csv"] = [header, *MADE_UP_BAD_WEATHER]
    if number in MADE_UP_AIRPORT_CHANGES:
        fields = ("change_number", "operation", "iata", "name", "city", "state")
        changes = [json.dumps(dict(zip(fields, change, strict=True))) for change in MADE_UP_AIRPORT_CHANGES[number]]
        files[f"airport_changes/made_up_{number}.json"] = changes
    return files


def land(number: int, project: Path = Path(__file__).parent) -> list[str]:
    files = batch(number)
    for name, lines in files.items():
        path = project / "landing" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines) + "\n")
    return list(files)


if __name__ == "__main__":
    print("Landed", ", ".join(land(int(sys.argv[1]))))
