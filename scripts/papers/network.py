"""The network's online error on the Mackey-Glass series, beside river's regressors."""

from pathlib import Path

import numpy as np
from river import neighbors, tree

from stream_engine.estimators import ClusterNetworkRegressor

SAMPLES = 5000
DELAY, SUBSTEPS = 17, 10


def mackey_glass(count: int) -> np.ndarray:
    """dx/dt = 0.2·x(t - 17) / (1 + x(t - 17)¹⁰) - 0.1·x(t), by Euler's method, at whole times."""
    x = [1.2] * (DELAY * SUBSTEPS + 1)
    for _ in range((count + 500) * SUBSTEPS):
        delayed = x[-1 - DELAY * SUBSTEPS]
        x.append(x[-1] + (0.2 * delayed / (1 + delayed**10) - 0.1 * x[-1]) / SUBSTEPS)
    return np.array(x[::SUBSTEPS][-count:])


def online_errors(model, series: np.ndarray) -> np.ndarray:
    """Forecasts x(t + 6) from x(t), x(t - 6), x(t - 12) and x(t - 18), learning each once it is known."""
    values = series.tolist()
    features = [{lag: values[t - lag] for lag in (0, 6, 12, 18)} for t in range(18, len(values) - 6)]
    targets, errors = values[24:], []
    for t, x in enumerate(features):
        if t >= 6:
            model.learn_one(features[t - 6], targets[t - 6])
        errors.append(model.predict_one(x) - targets[t])
    return np.array(errors)


def main(data: Path, figures: Path) -> None:
    series = mackey_glass(SAMPLES + 24)
    widths = {
        "fixed width 0.05": {"first_width": 0.05, "last_width": 0.05},
        "fixed width 0.19": {"first_width": 0.19},
        "adaptive width": {"total": SAMPLES},
    }
    models = {
        f"literal, {width}, {deletion}": ClusterNetworkRegressor(
            max_nodes=128, literal=True, deletion_share=share, **settings
        )
        for width, settings in widths.items()
        for deletion, share in (("no deletion", 0.0), ("deletion", 0.002))
    }
    models["default settings"] = ClusterNetworkRegressor()
    models["river's k-NN"] = neighbors.KNNRegressor(engine=neighbors.SWINN(seed=0))
    models["river's Hoeffding tree"] = tree.HoeffdingTreeRegressor()

    print("| Mackey-Glass | RMSE | RMSE, second half | nodes | deleted |\n| --- | --- | --- | --- | --- |")
    for name, model in models.items():
        squares = online_errors(model, series) ** 2
        structure = f"{len(model.widths)} | {model.deletions}" if hasattr(model, "deletions") else " | "
        whole, late = squares.mean() ** 0.5, squares[SAMPLES // 2 :].mean() ** 0.5
        print(f"| {name} | {whole:.4f} | {late:.4f} | {structure} |")
