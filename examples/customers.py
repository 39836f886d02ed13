"""Simulates customers.csv: a shop's customers of four kinds, as a sheet would list them."""

import sys

import numpy as np
import pandas as pd


def customers(n: int = 800, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """The sheet, and each row's true kind: occasional, bargain hunter, loyal or business."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(4, n, p=[0.38, 0.27, 0.25, 0.1])

    def by_kind(*values: object) -> np.ndarray:
        return np.array(values)[kind]

    def answer(levels: list[str], *chances: list[float]) -> np.ndarray:
        below = by_kind(*chances).cumsum(axis=1)[:, :-1]
        return np.array(levels)[(below < rng.random((n, 1))).sum(axis=1)]

    age = rng.normal(by_kind(44, 27, 56, 42), by_kind(12, 5, 9, 8)).clip(18, 90).round()
    income = np.exp(rng.normal(by_kind(10.5, 10.1, 10.9, 11.4) + (age - 44) / 150, 0.3))
    spend = np.exp(rng.normal(by_kind(4.2, 5.6, 6.9, 8.3) + np.log(income / 4e4) / 2, 0.4))
    refunded = rng.random(n) < by_kind(0.05, 0.55, 0.15, 0.3)
    on_offer = rng.beta(by_kind(2, 9, 2, 1), by_kind(6, 2.5, 10, 12))
    sheet = pd.DataFrame(
        {
            "customer_id": [f"C{number:05}" for number in 1 + np.arange(n)],
            "joined": np.datetime64("2026-06-30")
            - rng.gamma(3, by_kind(250, 130, 800, 450)).astype("timedelta64[D]"),
            "age": age.astype(int),
            "income": np.where(rng.random(n) < 0.06, -999, income.round(-2)).astype(int),
            "region": rng.choice(["North", "South", "East", "West"], n),
            "channel": answer(
                ["shop", "web", "app", "phone"],
                [0.5, 0.4, 0.08, 0.02],
                [0.05, 0.25, 0.7, 0.0],
                [0.7, 0.2, 0.05, 0.05],
                [0.05, 0.3, 0.0, 0.65],
            ),
            "member": answer(["yes", "no"], [0.1, 0.9], [0.5, 0.5], [0.92, 0.08], [0.6, 0.4]),
            "orders": rng.negative_binomial(12, 12 / (12 + by_kind(1.5, 9, 14, 24))) + 1,
            "spend": spend.round(2),
            "refunds": (refunded * spend * rng.lognormal(-2, 0.5, n)).round(2),
            "share_on_offer": np.where(rng.random(n) < by_kind(0.4, 0, 0.1, 0.6), 0, on_offer),
            "satisfaction": 1 + rng.binomial(4, by_kind(0.55, 0.5, 0.88, 0.7)),
        }
    ).round({"share_on_offer": 2})
    sheet["satisfaction"] = sheet["satisfaction"].astype("Int64").mask(rng.random(n) < 0.15)
    return sheet, kind


if __name__ == "__main__":
    customers()[0].to_csv(sys.stdout, index=False)
