"""Spells the typed values of sheets, JSON and Parquet as the text that a CSV file would hold."""

import datetime
import json
import math


def cell_text(value: object) -> str:
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case float() if math.isnan(value):
            return ""
        # Sheets and pandas keep whole numbers as floats. From 10^15 on, digits may have been lost,
        # so the exponent is left to show it.
        case float() if value.is_integer():
            return str(int(value)) if abs(value) < 1e15 else f"{value:.14E}"
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str)
        case _:
            return str(value)
