"""The chart of refresh time against change size, for the manual."""

from pathlib import Path
from urllib.parse import unquote

from plotly.subplots import make_subplots

from tests.support.browser import opened

# By view, kind of change and share; then by policy.
Seconds = dict[tuple[str, str, float], dict[str, float]]
_KINDS = ("appended", "scattered")
_STYLES = {
    "incremental": {"mode": "lines", "line": {"color": "#0072b2"}},
    "full": {"mode": "lines", "line": {"color": "#d55e00", "dash": "dash"}},
    "auto": {"mode": "markers", "marker": {"color": "black", "size": 8}},
}


def draw(seconds: Seconds, path: Path) -> None:
    views = list(dict.fromkeys(view for view, _, _ in seconds))
    figure = make_subplots(len(_KINDS), len(views), column_titles=views, row_titles=_KINDS, y_title="seconds")
    for row, kind in enumerate(_KINDS, 1):
        for column, view in enumerate(views, 1):
            points = {f"{share * 100:g}%": times for (*of, share), times in seconds.items() if of == [view, kind]}
            for policy, style in _STYLES.items():
                line = {"x": list(points), "y": [round(times[policy], 2) for times in points.values()], **style}
                figure.add_scatter(**line, name=policy, showlegend=row == column == 1, row=row, col=column)
    figure.update_xaxes(type="category").update_yaxes(rangemode="tozero")
    figure.update_layout(template="plotly_white", legend_orientation="h", margin={"t": 40, "b": 20, "l": 70, "r": 30})
    figure.write_html(path.with_suffix(".html"), div_id="chart")
    with opened(path.with_suffix(".html")) as page:
        image = page.evaluate("Plotly.toImage('chart', {format: 'svg', width: 960, height: 480})")
    path.write_text(unquote(image.partition(",")[2]))
